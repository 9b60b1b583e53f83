"""Takes one case from intake to the executor's last look, and stops short of the claim."""

from collections.abc import Callable
from datetime import datetime

from airlock.cases.script import Script, ScriptedHearing
from airlock.cases.spec import CaseSpec
from airlock.checks.grants import Keyring
from airlock.contract.agent import Agent, Tenant
from airlock.contract.spec import PROPOSAL
from airlock.executor.preparation import prepare
from airlock.facts.reader import Facts
from airlock.flow.flow import Flow
from airlock.flow.message import Channel, Message
from airlock.flow.record import Record
from airlock.flow.status import Stage
from airlock.flow.steps import Done, Forward, Step, Stop, Wait
from airlock.flow.transitions import transition
from airlock.gate.stage import grant_or_refuse
from airlock.intake.envelope import spell
from airlock.intake.stage import arrive
from airlock.proposer import cascade
from airlock.proposer.hearing import Hearing
from airlock.proposer.purse import Interrupted
from airlock.router.stage import route
from airlock.runner.catalog import Case

_KEYRING = Keyring(["no executor knows this key"])


async def rehearse(spec: CaseSpec, tenant: Tenant, agent: Agent, now: datetime) -> Record:
    """Raises Unscripted."""
    envelope = {
        "id": "case",
        "type": spec.type or next(iter(agent.handles), agent.name),
        "data": spec.event,
        PROPOSAL: spec.proposal,
    }
    sent = Message(Channel.EVENTS, tenant.name, "", spell(envelope))
    arrival, script, stage = arrive(tenant, sent, now, to=agent), Script(spec), Stage.INTAKE
    step: Step = Stop(arrival.flow, arrival.refusal) if arrival.refusal else Forward(arrival.flow, Stage.ROUTER)
    if isinstance(step, Forward):
        case = Case(step.flow, tenant, agent)
        stage, step = await up_to_the_grant(case, script, lambda at: ScriptedHearing(at, script, lambda: now), now)
    if isinstance(step, Forward):
        stage, last = step.to, prepare(Case(step.flow, tenant, agent), script, now).step
        step = Done(last, "It would be executed.") if isinstance(last, Flow) else last
    assert not isinstance(step, Forward)
    record = transition(step, stage, now).record
    assert record
    return record


async def up_to_the_grant(
    case: Case, facts: Facts, hearing_of: Callable[[Case], Hearing], now: datetime
) -> tuple[Stage, Step]:
    """The last stage that had the flow, and its step. One that goes forward has a grant that no executor would take."""
    stage = Stage.ROUTER
    while True:
        if stage is Stage.ROUTER:
            step = route(case, facts.scope(case.flow, case.tenant, case.agent), now)
        elif stage is Stage.GATE:
            step = grant_or_refuse(case, None, facts, _KEYRING, now)
        else:
            hearing = hearing_of(case)
            try:
                step = await cascade.hear(hearing)
            except Interrupted as interrupted:
                step = Stop(hearing.flow, interrupted.refusal)
        if isinstance(step, Wait):  # between the steps of an investigation
            step = Forward(step.flow, stage)
        if not isinstance(step, Forward) or step.to is Stage.EXECUTOR:
            return stage, step
        stage, case = step.to, Case(step.flow, case.tenant, case.agent)

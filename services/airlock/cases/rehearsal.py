"""Takes one case from intake to the executor's last look, and stops short of the claim."""

from datetime import datetime

from airlock.cases.script import Script, ScriptedHearing
from airlock.cases.spec import CaseSpec
from airlock.checks.grants import Keyring
from airlock.contract.agent import Agent, Tenant
from airlock.contract.spec import PROPOSAL
from airlock.executor.preparation import prepare
from airlock.flow.flow import Flow
from airlock.flow.message import Channel, Message
from airlock.flow.record import Record
from airlock.flow.status import Stage
from airlock.flow.steps import Done, Forward, Step, Stop
from airlock.flow.transitions import transition
from airlock.gate.stage import grant_or_refuse
from airlock.intake.envelope import spell
from airlock.intake.stage import arrive
from airlock.proposer import cascade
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
    while isinstance(step, Forward):
        stage, step = step.to, await _next(step.to, Case(step.flow, tenant, agent), script, now)
    record = transition(step, stage, now).record
    assert record
    return record


async def _next(stage: Stage, case: Case, script: Script, now: datetime) -> Step:
    match stage:
        case Stage.ROUTER:
            return route(case, script.scope(case.flow, case.tenant, case.agent), now)
        case Stage.PROPOSER:
            return await cascade.hear(ScriptedHearing(case, script, lambda: now))
        case Stage.GATE:
            return grant_or_refuse(case, None, script, _KEYRING, now)
    step = prepare(case, script, now).step
    return Done(step, "It would be executed.") if isinstance(step, Flow) else step

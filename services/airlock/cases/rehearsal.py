"""Takes one case from intake to the executor's last look, and stops short of the claim."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from airlock.cases.script import Script, ScriptedHearing
from airlock.cases.spec import CaseSpec
from airlock.checks.grants import Keyring
from airlock.contract.agent import Agent, Tenant
from airlock.contract.spec import PROPOSAL
from airlock.executor.preparation import prepare
from airlock.facts.reader import Facts
from airlock.flow.courses import as_workflows_have_it, begun, told
from airlock.flow.flow import Flow
from airlock.flow.message import Channel, Message
from airlock.flow.record import Record
from airlock.flow.status import Reason, Refusal, Stage
from airlock.flow.steps import Defer, Done, Forward, Step, Stop, Wait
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


async def rehearse(spec: CaseSpec, tenant: Tenant, agent: Agent, now: datetime) -> list[Record]:
    """The records of a workflow's steps, if it runs one, and last the flow's own. Raises Unscripted."""
    envelope = {
        "id": "case",
        "type": spec.type or next(iter(agent.handles), agent.name),
        "data": spec.event,
        PROPOSAL: spec.proposal,
    }
    sent = Message(Channel.EVENTS, tenant.name, "", spell(envelope))
    arrival = arrive(tenant, sent, now, to=agent)
    if arrival.refusal:
        return [_record(Stop(arrival.flow, arrival.refusal), Stage.INTAKE, now)]
    return await _through(Case(arrival.flow, tenant, agent), Stage.ROUTER, Script(spec), now)


async def _through(case: Case, stage: Stage, script: Script, now: datetime) -> list[Record]:
    stage, step = await up_to_the_grant(case, script, lambda at: ScriptedHearing(at, script, lambda: now), now, stage)
    if isinstance(step, Forward):
        stage, step = step.to, _as_if_run(prepare(replace(case, flow=step.flow), script, now).step, script)
    if isinstance(step, Forward):
        return await _through(replace(case, flow=step.flow), step.to, script, now)
    if not isinstance(step, Wait):
        return [_record(step, stage, now)]
    (of_the_step,) = await _through(replace(case, flow=step.children[0]), Stage.GATE, script, now)
    onward = told(step.flow, of_the_step)
    assert onward
    if isinstance(onward, Stop):
        return [of_the_step, _record(onward, stage, now)]
    return [of_the_step, *await _through(replace(case, flow=onward.flow), Stage.ROUTER, script, now)]


def _as_if_run(last: Flow | Step, script: Script) -> Step:
    if not isinstance(last, Flow):
        return last
    if last.claim and last.claim.workflow:
        return Forward(begun(last).flow, Stage.ROUTER)
    if last.errand and last.proposal and script.fails(last.proposal.action):
        return Stop(last, Refusal(Reason.EXECUTION_FAILED, "The case has it fail."))
    return Done(last, "It would be executed.")


def _record(step: Wait | Defer | Stop | Done, stage: Stage, now: datetime) -> Record:
    record = transition(as_workflows_have_it(step), stage, now).record
    assert record
    return record


async def up_to_the_grant(
    case: Case, facts: Facts, hearing_of: Callable[[Case], Hearing], now: datetime, stage: Stage = Stage.ROUTER
) -> tuple[Stage, Step]:
    """The last stage that had the flow, and its step. One that goes forward has a grant that no executor would take."""
    while True:
        if stage is Stage.ROUTER:
            step = route(case, facts, now)
        elif stage is Stage.GATE:
            step = grant_or_refuse(case, None, facts, _KEYRING, now)
        else:
            hearing = hearing_of(case)
            try:
                step = await cascade.hear(hearing)
            except Interrupted as interrupted:
                step = Stop(hearing.flow, interrupted.refusal)
            step = Forward(step.flow, stage) if isinstance(step, Wait) else step  # on to an investigation's next step
        if not isinstance(step, Forward) or step.to is Stage.EXECUTOR:
            return stage, step
        stage, case = step.to, Case(step.flow, case.tenant, case.agent)

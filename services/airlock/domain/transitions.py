"""What each step makes of a flow: its next state, where it waits, and the record to publish."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from airlock.domain.backoff import HELD_WORK
from airlock.domain.deliberation import Deliberation
from airlock.domain.flow import Entry, Flow, Hold
from airlock.domain.record import Record, record_of
from airlock.domain.status import Decider, Reason, Reviewer, Stage, Status
from airlock.domain.steps import Defer, Done, Forward, Queue, Stop, Wait

_KEPT_IN = {Status.ESCALATED: Queue.REVIEW, Status.DEAD: Queue.DEAD}


class Transition(Struct, frozen=True, gc=False):
    flow: Flow
    record: Record | None = None
    queue: Queue | None = None
    due: datetime | None = None


def transition(step: Wait | Defer | Stop | Done, stage: Stage | Reviewer, now: datetime) -> Transition:
    made = _transition(step, stage, now)
    if made.record and made.record.cost_usd and made.flow.job:
        return replace(made, flow=replace(made.flow, recorded_usd=made.record.cost_usd))
    return made


def _transition(step: Wait | Defer | Stop | Done, stage: Stage | Reviewer, now: datetime) -> Transition:
    flow = step.flow
    match step:
        case Done():
            entry = Entry(stage, now, step.detail)
            flow = flow.noting(entry, status=step.status, reason=None, version=flow.version + 1, seq=flow.seq + 1)
            return Transition(flow, record_of(flow, now, step.detail, step.result, step.children))
        case Wait():
            return Transition(replace(flow, version=flow.version + 1), queue=step.queue, due=step.until)
        case Defer():
            again = _again(replace(flow, claim=None), step.to or _resume_at(flow, stage), now)
            return replace(again, due=now) if step.at_once else again
        case Stop():
            return _stop(step, stage, now)


def _stop(step: Stop, stage: Stage | Reviewer, now: datetime) -> Transition:
    flow, reason, detail = step.flow, step.refusal.reason, step.refusal.detail
    if not step.keeps_claim:
        flow = replace(flow, claim=None, grant=None)
    resume_at = _resume_at(flow, stage)
    if step.refusal.is_for_lack_of_time:
        return replace(_again(flow, resume_at, now), due=now)
    awaits_reset = reason is Reason.BREAKER_OPEN and not flow.claim
    if awaits_reset:
        resume_at = Stage.GATE if flow.decided_by is Decider.PERSON and not flow.is_running_a_workflow else Stage.ROUTER
    elif _is_no_news(step, resume_at):
        return _again(flow, resume_at, now, step.until)
    is_held = reason.status is Status.HELD
    flow = flow.noting(
        Entry(stage, now, f"{reason.status} {reason}: {detail}"),
        status=reason.status,
        reason=reason,
        version=flow.version + 1,
        seq=flow.seq + 1,
        rule=step.rule or flow.rule,
        hold=Hold(now, resume_at, 1, len(flow.trail) + 1, step.refusal.group) if is_held else None,
    )
    record = record_of(flow, now, detail)
    if awaits_reset:
        return Transition(flow, record, Queue.BREAKER)
    if reason is Reason.STEP_WAITING:
        return Transition(flow, record, Queue.STEP)
    if is_held:
        return Transition(flow, record, _retried_in(flow), max(now + _delay(1), step.until or now))
    return Transition(flow, record, _KEPT_IN.get(reason.status))


def _again(flow: Flow, resume_at: Stage, now: datetime, until: datetime | None = None) -> Transition:
    """Wait for another try, with no new status: an outage costs each flow one record, however long it lasts."""
    earlier = flow.hold if flow.hold and flow.hold.resume_at is resume_at else None
    count, length = (earlier.count, earlier.trail_length) if earlier else (0, len(flow.trail))
    hold = Hold(now, resume_at, count + 1, length)
    if flow.claim:  # it will not be judged again, so the gate's entry and the executor's after it must stay
        length = max([length, *(n + 2 for n, entry in enumerate(flow.trail) if entry.stage == Stage.GATE)])
    flow = replace(flow, version=flow.version + 1, hold=hold, trail=flow.trail[:length])
    return Transition(flow, queue=_retried_in(flow), due=max(now + _delay(count), until or now))


def _is_no_news(step: Stop, resume_at: Stage) -> bool:
    hold = step.flow.hold if step.flow.hold and step.flow.hold.resume_at is resume_at else None
    is_held_for_it = hold is not None and step.flow.status is Status.HELD and step.refusal.reason is step.flow.reason
    return is_held_for_it or (hold.count if hold else 0) < step.quiet_tries


def _retried_in(flow: Flow) -> Queue:
    if flow.claim is None:
        return Queue.HELD
    return Queue.ACTION if flow.claim.target and not flow.claim.acted else Queue.CLAIM


def _resume_at(flow: Flow, stage: Stage | Reviewer) -> Stage:
    """A flow that was past the gate goes back to it, since a new grant must rest on the facts of that time."""
    if flow.is_running_a_workflow:
        return Stage.ROUTER
    if stage is Stage.ROUTER or stage is Stage.INTAKE or (stage is Stage.PROPOSER and not flow.deliberation.inquiry):
        return stage
    return Stage.GATE


def _delay(failures: int) -> timedelta:
    return timedelta(seconds=HELD_WORK.delay(failures))


def resume(flow: Flow, now: datetime) -> Forward:
    """Send a held flow on its way again."""
    assert flow.hold, "only held flows are resumed"
    proposal, resume_at = flow.proposal, flow.hold.resume_at
    if resume_at is Stage.GATE and proposal:
        proposal = replace(proposal, at=proposal.at + (now - flow.hold.since))
    elif not flow.is_running_a_workflow:
        proposal, flow = None, replace(flow, rule=None)
    flow = replace(flow, deliberation=replace(flow.deliberation, inquiry=None))
    if flow.reason is Reason.BREAKER_OPEN and resume_at is Stage.ROUTER:
        flow = afresh(flow)
    return Forward(replace(flow, proposal=proposal, grant=None), resume_at)


def afresh(flow: Flow) -> Flow:
    """Discard what models have said. Its cost still counts, and a cooling-off that has begun continues."""
    so_far = flow.deliberation
    # Start a new round number, so that no earlier sample can be reused.
    fresh = so_far.rounds + bool(so_far.samples)
    anew = Deliberation(
        rounds=fresh, forgiven=fresh, calls=so_far.calls, samples=so_far.samples, cooling=so_far.cooling
    )
    return replace(flow, deliberation=anew)

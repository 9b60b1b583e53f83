"""How a workflow begins, how its flows end wherever that happens, and how a parent hears of its step."""

from msgspec.structs import replace

from airlock.flow.flow import Course, Entry, Flow
from airlock.flow.record import Record
from airlock.flow.status import FINAL, Reason, Refusal, Stage, Status
from airlock.flow.steps import Defer, Done, Stop, Wait

_Change = Wait | Defer | Stop | Done
_WITHOUT_EFFECT = (
    *(Reason.EXECUTION_FAILED, Reason.FACT_VIOLATION, Reason.CONTRACT_VIOLATION),
    *(Reason.STALE_CONTEXT, Reason.INVALID_EVENT),
)
"""A workflow may try another way after these. Doubt, and an unknown outcome, are a person's as they always are."""


def begun(flow: Flow) -> Defer:
    """A flow whose action is a workflow, and has been claimed. The router takes its steps.

    It goes by way of the store, since on the embedded bus the router is still waiting for the executor.
    """
    assert flow.proposal
    assert flow.claim
    assert flow.claim.workflow
    course = Course(*flow.claim.workflow, flow.proposal, flow.claim, first=len(flow.steps))
    return Defer(replace(flow, course=course, claim=None, grant=None, hold=None), at_once=True, to=Stage.ROUTER)


def as_workflows_have_it(step: _Change) -> _Change:
    flow = step.flow
    is_the_workflows = flow.errand and not flow.reviews  # once a person has had it, it stays theirs
    if is_the_workflows and isinstance(step, Stop) and step.refusal.reason in _WITHOUT_EFFECT and not step.keeps_claim:
        return replace(step, refusal=Refusal(Reason.STEP_FAILED, f"{step.refusal.reason}: {step.refusal.detail}"))
    if not (course := flow.course) or isinstance(step, Wait | Defer):
        return step
    if isinstance(step, Stop) and step.refusal.reason.status is Status.HELD:
        return replace(step, flow=replace(flow, proposal=course.proposal))
    flow = replace(flow, course=None, proposal=course.proposal, claim=course.claim)
    if isinstance(step, Done):
        return replace(step, flow=flow)
    if not flow.has_taken_a_step:
        return replace(step, flow=flow, gives_back=True)
    done = ", ".join(each.call for each in flow.steps if each.may_have_acted)
    detail = f"Workflow {course.workflow} stopped after it had run {done}. {step.refusal.detail}"
    return Stop(flow, Refusal(Reason.VERIFICATION_FAILED, detail), keeps_claim=True)


def told(parent: Flow, child: Record) -> Defer | Stop | None:
    """The parent's next step, now that its child has this record. None if it goes on waiting as it is."""
    waited = parent.steps[-1]
    if child.status not in FINAL:
        detail = f"Its step {waited.step} is {child.status} ({child.reason}), as {child.dfid}."
        return None if parent.hold else Stop(parent, Refusal(Reason.STEP_WAITING, detail))
    ended = replace(
        waited,
        call=child.action or waited.call,
        params=child.params or {},
        outcome="rejected",
        reason=child.reason,
        detail=child.detail,
        verdict=child.reviews[-1].verdict if child.reviews else None,
    )
    if child.status is Status.EXECUTED or child.reason is Reason.ALREADY_DONE:
        ended = replace(ended, outcome="done", result=child.result)
    elif child.reason is Reason.STEP_FAILED:
        ended = replace(ended, outcome="failed", reason=Reason(child.detail.partition(":")[0]))
    entry = Entry(Stage.ROUTER, child.at, f"Step {waited.step}: {ended.call} is {ended.outcome}. {child.detail}")
    return Defer(parent.noting(entry, steps=(*parent.steps[:-1], ended), hold=None), at_once=True, to=Stage.ROUTER)

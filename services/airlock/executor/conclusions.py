"""What the result of one try at a slow action means for its flow."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from airlock.executor.targets.results import NotTaken, Refused, Result, Taken, Unclear
from airlock.flow.flow import Flow
from airlock.flow.status import Reason, Refusal
from airlock.flow.steps import Done, Step, Stop

MAX_UNCLEAR = 8
_QUIET_TRIES = 2
_QUIET_PAUSE = 10


def conclude(flow: Flow, result: Result, now: datetime, *, may_have_acted: bool) -> Step:
    """`may_have_acted` is about earlier tries. After one of those, nothing short of success is proof."""
    claim, action = flow.claim, _action(flow)
    assert claim
    assert claim.target
    match result:
        case Taken():
            return Done(flow, f"Ran {action}: {result.how}.", result.result)
        case Refused() if not may_have_acted:
            return Stop(flow, Refusal(Reason.EXECUTION_FAILED, f"{action} failed: {result.cause}"), gives_back=True)
        case NotTaken():
            return _later(flow, result, now, keeps_claim=may_have_acted)
        case Unclear() if claim.target.idempotent and claim.unclear + 1 < MAX_UNCLEAR:
            flow = replace(flow, claim=replace(claim, unclear=claim.unclear + 1))
            return _later(flow, result, now, keeps_claim=True)
        case Refused():
            return unknown_outcome(flow, f"an earlier try had no clear result, and now {result.cause}")
    return unknown_outcome(flow, result.cause)


def unknown_outcome(flow: Flow, cause: str) -> Stop:
    detail = f"{_action(flow)} may or may not have taken effect: {cause}. Look at its target, then settle it."
    return Stop(flow, Refusal(Reason.OUTCOME_UNKNOWN, detail), keeps_claim=True)


def unavailable(flow: Flow, cause: str, seconds: float, now: datetime) -> Stop:
    """For a flow that was not tried this time."""
    refusal = Refusal(Reason.TARGET_UNAVAILABLE, f"{_action(flow)} has to wait: {cause}.")
    return Stop(flow, refusal, keeps_claim=flow.claim is not None, until=now + timedelta(seconds=seconds))


def _later(flow: Flow, result: NotTaken | Unclear, now: datetime, *, keeps_claim: bool) -> Stop:
    """A try that gives its claim back passes the gate again, so a retry is as well checked as the first."""
    pause = result.retry_after or 0
    stop = unavailable(flow, result.cause, pause, now)
    quiet_tries = _QUIET_TRIES if pause <= _QUIET_PAUSE else 0
    return replace(stop, keeps_claim=keeps_claim, gives_back=not keeps_claim, quiet_tries=quiet_tries)


def _action(flow: Flow) -> str:
    assert flow.proposal
    return flow.proposal.action

"""Reasons, answers and outcomes in the words that the pages use."""

from airlock.domain.codec import encode
from airlock.domain.flow import Json, Verdict
from airlock.domain.record import Record
from airlock.domain.status import Reason, Status
from airlock.operations.decisions import Progress
from airlock.operations.review.verdicts import Answer

_REASONS: dict[str, str] = {
    Reason.UNROUTED: "No rule or model has an action for it",
    Reason.DISAGREEMENT: "The model is in doubt",
    Reason.MODEL_REFUSED: "The model gave no usable answer",
    Reason.REASONING_EXHAUSTION: "The model ran out of attempts",
    Reason.BUDGET_EXHAUSTED: "Its budget for models ran out",
    Reason.RULE_ERROR: "A rule could not be evaluated",
    Reason.CONTRACT_VIOLATION: "It is outside the contract",
    Reason.FACT_VIOLATION: "The facts do not allow it",
    Reason.APPROVAL_REQUIRED: "It needs approval",
    Reason.EVIDENCE_CONFLICT: "Other evidence is against it",
    Reason.COMPRESSION_DRIFT: "The proposal does not answer the message",
    Reason.EVIDENCE_UNKNOWN: "A check could not be evaluated",
    Reason.STALE_CONTEXT: "Something changed before it could run",
    Reason.EXPIRED: "It waited too long",
    Reason.EXECUTION_FAILED: "The action failed, and had no effect",
    Reason.OUTCOME_UNKNOWN: "The action may have taken effect",
    Reason.VERIFICATION_FAILED: "The action ran, but its result is not as expected",
    Reason.BREAKER_OPEN: "It is held until the breaker is reset",
    Reason.MONITOR_UNAVAILABLE: "It is held until the monitors work again",
    Reason.CAP_REACHED: "It is held until its cap has room",
    Reason.ORDER_WAITING: "It is held behind an earlier flow",
    Reason.COOLING_OFF: "It is held for a cooling-off period",
    Reason.STEP_WAITING: "It is held until its steps or children have ended",
    Reason.TENANT_BUDGET: "It is held until there is budget for models",
    Reason.MODEL_UNAVAILABLE: "It is held until the model answers again",
    Reason.FACTS_UNAVAILABLE: "It is held until its facts can be read",
    Reason.TARGET_UNAVAILABLE: "It is held until the action's target answers again",
    Reason.INTERNAL_ERROR: "It is held after an error in Airlock",
    Reason.ALREADY_DONE: "It was skipped, as it had been done already",
    Reason.SHADOW: "Nothing was run, as the agent is in shadow mode",
    Reason.STEP_FAILED: "The step failed, and its workflow goes on without it",
    Reason.CANCELLED: "It was skipped, as its job was cancelled",
    Reason.INVALID_EVENT: "The event does not fit its contract",
    Reason.UNKNOWN_TYPE: "No agent handles its type",
    Reason.TOO_LARGE: "The event is too large",
    Reason.ID_REUSED: "Its id was already used for other data",
}
_VERDICTS = {
    "reject": "You rejected the last one",
    "acted": "You said that it took effect",
    "not-acted": "You said that it had no effect",
}


def reason(code: str) -> str:
    return _REASONS[code]


def action(name: str) -> str:
    """`refund_fee` is "Refund fee"."""
    return name[:1].upper() + name[1:].replace("_", " ").replace("-", " ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def values(params: Json) -> str:
    return ", ".join(f"{name} = {encode(value).decode():.60}" for name, value in params.items())


def answer_given(verdict: Verdict, given: Answer, record: Record | None) -> str:
    if verdict in _VERDICTS:
        return _VERDICTS[verdict]
    chosen = record if verdict == "approve" and record else given
    what = f"{chosen.action} ({values(chosen.params)})" if chosen.params else chosen.action
    return f"You approved {what}" if verdict == "approve" else f"You changed the last one to {what}"


def outcome(progress: Progress | None) -> str:
    if progress is None:
        return "Your answer is stored, and on its way."
    if progress.reason == Reason.APPROVAL_REQUIRED:
        return "It waits for another person's approval."
    if progress.reason:
        return f"{reason(progress.reason)}."
    return "It was executed." if progress.status == Status.EXECUTED else ""

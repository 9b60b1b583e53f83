"""How one try ended. Only what is provable is called a success or a non-effect."""

from dataclasses import dataclass
from typing import Any

from airlock.flow.flow import Flow, Json
from airlock.flow.identity import canonical
from airlock.flow.values import UnsafeValue, guarded

MAX_RESULT_BYTES = 64 * 1024


@dataclass(frozen=True)
class Taken:
    how: str
    result: Json | None = None


@dataclass(frozen=True)
class Refused:
    """It had no effect, and the same again would have none."""

    cause: str


@dataclass(frozen=True)
class NotTaken:
    """It had no effect, and may work later."""

    cause: str
    retry_after: float | None = None
    is_the_targets: bool = True
    """Any other flow would fare the same now. Otherwise only other flows can tell whose fault it is."""


@dataclass(frozen=True)
class Unclear:
    cause: str
    retry_after: float | None = None


Result = Taken | Refused | NotTaken | Unclear


def body_of(flow: Flow) -> bytes:
    """What a webhook, a topic and a function are given. It is the same to the byte on every try."""
    assert flow.proposal
    event = flow.event
    return canonical(
        {
            "dfid": flow.dfid,
            "tenant": flow.tenant,
            "agent": flow.agent,
            "action": flow.proposal.action,
            "params": flow.proposal.params,
            "event": event.data,
            "event_id": event.id,
            "event_type": event.type,
        }
    )


def as_result(value: Any) -> Json | None:
    """JSON data as a record's `result`, or None if no record and no expression could hold it."""
    try:
        result = guarded(value if isinstance(value, dict) else {"body": value}, "result")
    except UnsafeValue:
        return None
    return result if len(canonical(result)) <= MAX_RESULT_BYTES else None

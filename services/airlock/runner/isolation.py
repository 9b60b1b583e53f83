"""Keeps one message that a stage cannot handle from stopping its partition, or harming its neighbours."""

from collections.abc import Callable

import msgspec
import structlog

from airlock.flow.errors import Unavailable, UnknownTenant, first_line, without_data
from airlock.flow.message import Channel, Message
from airlock.flow.status import Reason, Refusal, Stage
from airlock.flow.steps import Stop
from airlock.runner.service import Handle
from airlock.store.journal import Result

log = structlog.get_logger()


def isolating(stage: Stage, handle: Handle, messages: list[Message], count: Callable[[], None]) -> list[Result]:
    """Handle a batch, halving it until each message that raises stands alone. An outage is not such a fault."""
    try:
        return [handle(messages)]
    except Unavailable:
        raise
    except Exception as error:
        if len(messages) == 1:
            count()
            return [give_up(stage, messages[0], error)]
    halves = messages[: len(messages) // 2], messages[len(messages) // 2 :]
    return [result for half in halves for result in isolating(stage, handle, half, count)]


def give_up(stage: Stage, message: Message, error: Exception) -> Result:
    cause = f"{type(error).__name__}: {first_line(error)}"
    try:
        flow = None if message.channel in (Channel.EVENTS, Channel.DECISIONS) else message.flow()
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        flow = None
    # An unknown tenant has no topic on which a dead letter could be published.
    if flow is None or isinstance(error, UnknownTenant):
        log.error("message.unreadable", stage=stage, error=without_data(error))
        return Result(unreadable=[message])
    log.error("flow.failed", stage=stage, dfid=flow.dfid, exc_info=error)
    reason = Reason.OUTCOME_UNKNOWN if flow.claim else Reason.INVALID_EVENT
    return Result(
        [Stop(flow, Refusal(reason, f"The {stage} failed on this flow with {cause}."), keeps_claim=bool(flow.claim))]
    )

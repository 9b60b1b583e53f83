"""Messages between stages, and their form on the wire."""

from enum import StrEnum
from typing import TypeVar

import msgspec
from msgspec import Struct

from airlock.flow.errors import Unavailable
from airlock.flow.flow import FORMAT, Flow, Origin
from airlock.flow.record import Record
from airlock.flow.status import Stage


class Channel(StrEnum):
    """Where a message goes. Events and decisions have one topic for each tenant."""

    EVENTS = "events"
    ROUTER = "router"
    PROPOSER = "proposer"
    GATE = "gate"
    EXECUTOR = "executor"
    DECISIONS = "decisions"
    ALERTS = "alerts"


INBOX = {
    Stage.INTAKE: Channel.EVENTS,
    Stage.ROUTER: Channel.ROUTER,
    Stage.PROPOSER: Channel.PROPOSER,
    Stage.GATE: Channel.GATE,
    Stage.EXECUTOR: Channel.EXECUTOR,
    Stage.MONITOR: Channel.DECISIONS,
}


class Message(Struct, frozen=True, gc=False):
    channel: Channel
    tenant: str
    key: str
    """The DFID, wherever there is one."""
    body: Flow | bytes | None
    """A flow is not serialised until it leaves the process. None is a tombstone."""
    timestamp: int | None = None
    """A Kafka record's, in milliseconds."""
    traceparent: str | None = None
    origin: Origin | None = None
    native: bytes | None = None
    """A record that has an origin, once it has been put into Airlock's own format."""
    decoded: Record | None = None
    """The decision record that `body` spells, while it has not left the process that made it."""

    def payload(self) -> bytes:
        return encode(self.body) if isinstance(self.body, Flow) else self.body or b""

    def flow(self) -> Flow:
        return self.body if isinstance(self.body, Flow) else _decode(_FLOW, self.payload())

    def record(self) -> Record:
        return self.decoded or _decode(_RECORD, self.payload())


class _Versioned(Struct):
    v: int


_Readable = TypeVar("_Readable", Flow, Record)
_FLOW = msgspec.json.Decoder(Flow)
_RECORD = msgspec.json.Decoder(Record)
encode = msgspec.json.Encoder().encode


def _decode(decoder: msgspec.json.Decoder[_Readable], payload: bytes) -> _Readable:
    try:
        message = decoder.decode(payload)
    except msgspec.ValidationError:
        _refuse_newer(msgspec.json.decode(payload, type=_Versioned).v)
        raise
    _refuse_newer(message.v)
    return message


def _refuse_newer(version: int) -> None:
    """A message from a later release is not junk: it stays on its topic until this service is upgraded."""
    if version > FORMAT:
        raise Unavailable(f"a message has format {version} and this release reads up to {FORMAT}; upgrade it")

"""Reads one native event: `{"id", "type", "data"}`, with an optional `source`."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from airlock.contract.agent import Agent
from airlock.contract.spec import PROPOSAL
from airlock.flow.flow import Event, Moment
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Reason, Refusal
from airlock.flow.tracing import TRACEPARENT, traceparent_in
from airlock.flow.values import MAX_DEPTH, UnsafeValue, guarded, read_json, repeats_a_key

MAX_EVENT_BYTES = 256 * 1024
MAX_ATTRIBUTE = 512

FAULT = "airlockfault"
"""An attribute by which the reader of a file or a source hands on a record that it could not read, with the cause."""


def read_event(raw: bytes, agent_for: Callable[[str], Agent | None] = lambda _: None) -> tuple[Event, Refusal | None]:
    """Never raises. A refused record still gives what could be read of it, so that its sender can find it."""
    attributes = {"id": "", "type": "", "source": ""}
    detail = None
    try:
        envelope = _envelope(raw)
        for name in attributes:
            if envelope.get(name) is not None or FAULT not in envelope:
                attributes[name] = _attribute(envelope, name)
        data = _data(envelope)
        agent = agent_for(attributes["type"])
        time = _time(envelope) if agent and agent.needs_time else None
        if agent and agent.takes_proposals:
            data = _with_proposal(data, envelope)
        spelled = canonical(data)
        if max(len(raw), len(spelled)) <= MAX_EVENT_BYTES:
            trace = traceparent_in(envelope.get(TRACEPARENT))
            return Event(data=data, digest=digest(spelled), time=time, traceparent=trace, **attributes), None
    except UnsafeValue as fault:
        detail = f"The event cannot be read: {fault}."
    if detail and len(raw) <= MAX_EVENT_BYTES:
        refusal = Refusal(Reason.INVALID_EVENT, detail)
    else:
        refusal = Refusal(Reason.TOO_LARGE, f"The event is larger than the limit of {MAX_EVENT_BYTES // 1024} KiB.")
    return Event(data={}, digest=digest(raw), time=None, **attributes), refusal


def parse(raw: bytes) -> Any:
    if raw[:1] == b"\0":
        raise UnsafeValue(
            "it starts with a zero byte, so it is not JSON; if it is Confluent-framed, name its source's registry"
        )
    try:
        return read_json(raw.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError as error:
        raise UnsafeValue(f"it is not UTF-8 text (byte {error.start})") from None
    except RecursionError:
        raise UnsafeValue(f"it is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise UnsafeValue(f"it is not JSON ({error})") from None


def _envelope(raw: bytes) -> dict[str, Any]:
    envelope = parse(raw)
    if not isinstance(envelope, dict):
        raise UnsafeValue('it is not a JSON object with "id", "type" and "data"')
    return envelope


def _attribute(envelope: dict[str, Any], name: str) -> str:
    value = envelope.get(name)
    if name == "id" and type(value) is int:
        value = str(value)
    if value is None or value == "":
        if name == "source":
            return ""
        raise UnsafeValue(f"it has no {name}")
    if not isinstance(value, str) or len(value) > MAX_ATTRIBUTE:
        raise UnsafeValue(f"its {name} is not text of up to {MAX_ATTRIBUTE} characters")
    guarded(value, f"its {name}")
    return value


def _data(envelope: dict[str, Any]) -> dict[str, Any]:
    if repeats_a_key(envelope):
        raise UnsafeValue("it has one of its keys twice")
    if FAULT in envelope:
        raise UnsafeValue(guarded(str(envelope[FAULT])[:300], FAULT))
    if not isinstance(envelope.get("data"), dict):
        raise UnsafeValue("its data is missing, or is not a JSON object")
    data: dict[str, Any] = guarded(envelope["data"], "data")
    return data


def _time(envelope: dict[str, Any]) -> datetime | None:
    if envelope.get("time") is None:
        return None
    try:
        time: datetime = msgspec.convert(envelope["time"], Moment)
        return time.astimezone(UTC)
    except (ValueError, OverflowError, msgspec.ValidationError):
        raise UnsafeValue("its time is not like 2026-01-31T09:30:00Z, offset included") from None


def _with_proposal(data: dict[str, Any], envelope: dict[str, Any]) -> dict[str, Any]:
    """A proposal beside the data joins it, so that the event's digest and its record cover it too."""
    proposal = guarded(envelope.get(PROPOSAL), PROPOSAL, depth=1)
    if proposal is not None and data.get(PROPOSAL) not in (None, proposal):
        raise UnsafeValue(f"it has one {PROPOSAL} in its data and another beside it")
    return data if proposal is None else data | {PROPOSAL: proposal}


def spell(record: Any) -> bytes:
    """One line of JSON that keeps whatever was wrong with the record, NaN and half characters included."""
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace")

"""A record that an upstream system wrote, as a message for intake."""

from aiokafka import ConsumerRecord

from airlock.flow.flow import Origin
from airlock.flow.message import Channel, Message
from airlock.flow.tracing import TRACEPARENT, traceparent_in


def event_in(record: ConsumerRecord, tenant: str, source: str = "", header: str | None = None) -> Message:
    """Of its headers, only CloudEvents' attributes and the one that is named go with it."""
    kept = {
        name: value.decode(errors="backslashreplace")
        for name, value in record.headers
        if value is not None and (name.startswith("ce_") or name == header)
    }
    trace = traceparent_in(dict(record.headers).get(TRACEPARENT))
    origin = Origin(source, kept) if source or kept else None
    return Message(Channel.EVENTS, tenant, "", record.value, record.timestamp, trace, origin)

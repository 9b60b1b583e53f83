"""Puts records from elsewhere into Airlock's own format, and passes over those that their source does not want."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from airlock.bus.base import Feed
from airlock.contract.agent import Tenant
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.fields import ANYTHING, Field
from airlock.contract.upstream import Upstream
from airlock.flow.errors import Unavailable
from airlock.flow.flow import Json, Origin
from airlock.flow.identity import canonical, digest
from airlock.flow.message import Message
from airlock.flow.values import MAX_DEPTH, UnsafeValue, guarded
from airlock.intake.envelope import FAULT, MAX_EVENT_BYTES, parse, spell
from airlock.intake.formats import cloudevents, debezium, plain
from airlock.intake.formats.registry import Registries
from airlock.runner.catalog import Catalog

_LARGEST_RECORD = 4 * MAX_EVENT_BYTES
"""A change event has its row twice, and may have its schema too."""


@dataclass(frozen=True)
class Translator:
    catalog: Catalog
    registries: Registries

    def of_a_feed(self, feed: Feed, records: list[Message]) -> list[Message]:
        """Those that are wanted, all by one revision. Raises Unavailable."""
        tenant = self.catalog.tenant(feed.tenant)
        source = tenant.sources.get(feed.name)
        if source is None or (source.spec.topic, source.spec.tenant_header) != (feed.topic, feed.header):
            raise Unavailable("its source has changed, and another reader will take over")
        own = (r for r in records if not feed.header or (r.origin and r.origin.headers.get(feed.header) == tenant.name))
        undated = "it has no timestamp, so it may be from before its source's start" if feed.start else None
        return list(
            filter(None, (self.translated(r, tenant, undated if (r.timestamp or 0) < 0 else None) for r in own))
        )

    def translated(self, record: Message, tenant: Tenant | None = None, fault: str | None = None) -> Message | None:
        """None if it is to be passed over. Raises Unavailable, and nothing else that would stall a topic."""
        if record.origin is None or record.native is not None or record.body is None:
            return record
        tenant = tenant or self.catalog.tenant(record.tenant)
        try:
            event = {FAULT: fault} if fault else self._event(record.payload(), record.origin, tenant)
            return None if event is None else _with(record, event)
        except Unavailable:
            raise
        except RecursionError:
            return _with(record, {FAULT: f"it is nested more than {MAX_DEPTH} levels deep"})
        except Exception as error:
            return _with(
                record,
                {
                    FAULT: str(error)
                    if isinstance(error, UnsafeValue)
                    else f"reading it failed ({type(error).__name__})"
                },
            )

    def _event(self, raw: bytes, origin: Origin, tenant: Tenant) -> Json | None:
        source = tenant.sources.get(origin.source)
        if origin.source and source is None:
            raise UnsafeValue(f"the contracts no longer have its source, {origin.source}")
        if len(raw) > _LARGEST_RECORD:
            raise UnsafeValue(f"it is larger than the limit of {_LARGEST_RECORD // 1024} KiB")
        if source is None:
            return cloudevents.event_of(parse(raw), origin.headers)
        spec = source.spec
        value = self.registries.value_of(raw, tenant.connections[spec.registry]) if spec.registry else parse(raw)
        event: Json | None
        if spec.format == "json":
            event = plain.event_of(value, spec)
        elif spec.format == "debezium":
            event = debezium.event_of(value, spec, lambda event_type: _fields(tenant, event_type))
        else:
            event = cloudevents.event_of(value, origin.headers if spec.format == "cloudevents" else {})
        return event and _wanted(event, source)


def _with(record: Message, event: Json) -> Message:
    if FAULT in event or not event.get("id"):  # two such records must not be taken for one
        event = event | {"airlockrecord": digest(record.payload() + canonical(record.origin))}
    return replace(record, native=spell(event))


def _fields(tenant: Tenant, event_type: str) -> Mapping[str, Field]:
    return tenant.handlers[event_type].event.fields if event_type in tenant.handlers else {}


def _wanted(event: Json, source: Upstream) -> Json | None:
    """A filter that cannot be evaluated makes a dead letter. It never counts as a record that was not wanted."""
    if source.spec.types and isinstance(event.get("type"), str) and event["type"] not in source.spec.types:
        return None
    if source.when is None or not isinstance(event.get("data"), dict):
        return event
    try:
        is_wanted = source.when.holds(Scope("", ANYTHING.view(guarded(event["data"], "data")), {}, lambda *_: None))
    except (Unknown, UnsafeValue) as failure:
        return {FAULT: f"its source's when cannot be evaluated: {failure}"} | event
    return event if is_wanted else None

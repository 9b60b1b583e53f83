"""Puts records from elsewhere into Airlock's own format, and passes over those that their source does not want."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from airlock.adapters.bus.base import Source
from airlock.contract.agent import Agent
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.fields import ANYTHING, Field, object_of
from airlock.contract.hand_overs import declares
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.sources import Upstream
from airlock.domain.codec import canonical
from airlock.domain.errors import Unavailable, UnreadableMessage
from airlock.domain.flow import Json, Origin
from airlock.domain.identity import digest
from airlock.domain.message import Message
from airlock.domain.values import MAX_DEPTH, UnsafeValue, guarded
from airlock.pipeline.intake.envelope import FAULT, MAX_EVENT_BYTES, parse, spell
from airlock.pipeline.intake.formats import cloudevents, debezium, plain
from airlock.pipeline.intake.formats.reading import Path, Reading
from airlock.pipeline.intake.formats.registry import Registries
from airlock.runtime.contract_cache import ContractCache

_LARGEST_RECORD = 4 * MAX_EVENT_BYTES
"""A change event has its row twice, and may have its schema too."""


@dataclass(frozen=True)
class Translator:
    contract_cache: ContractCache
    registries: Registries

    def of_a_source(self, source: Source, records: list[Message]) -> list[Message]:
        """Translate and filter a source's records, all by the same revision. Raises Unavailable."""
        tenant = self.contract_cache.tenant(source.tenant)
        current = tenant.sources.get(source.name)
        if current is None or (current.spec.topic, current.spec.tenant_header) != (source.topic, source.header):
            raise Unavailable("its source has changed, and another reader will take over")
        own = (r for r in records if r.fault or not source.header or _header(r, source.header) == tenant.name)
        undated = "it has no timestamp, so it may be from before its source's start" if source.start else None
        dated = (replace(r, fault=r.fault or undated) if (r.timestamp or 0) < 0 else r for r in own)
        return list(filter(None, (self._early(record, tenant) for record in dated)))

    def _early(self, record: Message, tenant: Tenant) -> Message | None:
        """Translating here lets a registry's outage stall only this source. Intake meets any other error again."""
        try:
            return self.translated(record, tenant)
        except Unavailable:
            raise
        except Exception:
            return record

    def translated(self, record: Message, tenant: Tenant | None = None) -> Message | None:
        """None if it is to be passed over. Only a fault that a format declares makes a dead letter."""
        if not (record.origin or record.fault) or record.native is not None or record.body is None:
            return record
        tenant, origin = tenant or self.contract_cache.tenant(record.tenant), record.origin or Origin()
        header = tenant.sources[origin.source].spec.tenant_header if origin.source in tenant.sources else None
        if record.fault and header and _header(record, header) != tenant.name:
            raise UnreadableMessage("a batch on a shared topic cannot be read, and may hold other tenants' records")
        try:
            reading = Reading({FAULT: record.fault}) if record.fault else self._read(record, origin, tenant)
            return reading and _with(record, reading.event, reading.digest)
        except RecursionError:
            return _with(record, {FAULT: f"it is nested more than {MAX_DEPTH} levels deep"})
        except UnsafeValue as fault:
            return _with(record, {FAULT: str(fault)})

    def _read(self, record: Message, origin: Origin, tenant: Tenant) -> Reading | None:
        raw, source = record.payload(), tenant.sources.get(origin.source)
        if origin.source and source is None:
            raise UnsafeValue(f"the contracts no longer have its source, {origin.source}")
        if len(raw) > _LARGEST_RECORD:
            raise UnsafeValue(f"it is larger than the limit of {_LARGEST_RECORD // 1024} KiB")
        if source is None:
            return Reading(cloudevents.event_of(parse(raw), origin.headers))
        spec = source.spec
        registry = tenant.connections[spec.registry] if spec.registry else None
        value, schema = self.registries.read(raw, registry) if registry else (parse(raw), None)
        reading: Reading | None
        if spec.format == "json":
            reading = debezium.without_placeholders(plain.event_of(value, spec))
        elif spec.format == "debezium":
            reading = debezium.read(value, schema, record.key, spec, lambda event_type: _fields(tenant, event_type))
        else:
            reading = Reading(cloudevents.event_of(value, origin.headers if spec.format == "cloudevents" else {}))
        if reading is None or (event := _wanted(reading, source)) is None:
            return None
        return reading._replace(event=_needs_unknown(event, reading.unknown, tenant) | event)


def _header(record: Message, name: str) -> str | None:
    return record.origin.headers.get(name) if record.origin else None


def _with(record: Message, event: Json, known_by: str | None = None) -> Message:
    if FAULT in event or not event.get("id"):  # or two such records would share a DFID
        event = event | {"airlockrecord": digest(record.payload() + canonical(record.origin))}
    return replace(record, native=spell(event), digest=known_by)


def _readers(tenant: Tenant, event_type: object) -> Iterator[Agent]:
    """The agent that handles the type, and then those that it may hand the event to."""
    agents = [tenant.handlers[event_type]] if isinstance(event_type, str) and event_type in tenant.handlers else []
    for agent in agents:
        yield agent
        children = {run.agent for run in agent.hand_overs.values()} - {each.name for each in agents}
        agents.extend(tenant.agents[name] for name in sorted(children))


def _fields(tenant: Tenant, event_type: str) -> Mapping[str, Field]:
    agents = reversed(list(_readers(tenant, event_type)))
    return {name: field for agent in agents for name, field in agent.event.fields.items()}


def _needs_unknown(event: Json, unknown: Mapping[Path, str], tenant: Tenant) -> Json:
    """A fault, if an agent declares a value that is unknown.

    It cannot go on as absent, since an absent field has its default, fails has(), and says none of a check's phrases.
    """
    for agent in _readers(tenant, event.get("type")) if unknown else ():
        shape = object_of(agent.event.fields)
        for path, why in unknown.items():
            if declares(shape, path):
                return {FAULT: f"{'.'.join(path)} {why}"}
    return {}


def _wanted(reading: Reading, source: Upstream) -> Json | None:
    """A filter that cannot be evaluated makes a dead letter. It never counts as a record that was not wanted."""
    event = reading.event
    if source.spec.types and isinstance(event.get("type"), str) and event["type"] not in source.spec.types:
        return None
    if source.when is None or not isinstance(event.get("data"), dict):
        return event
    try:
        for path, why in reading.unknown.items():
            if _takes_for_absent(source.when, ("event", *path)):
                raise Unknown(f"{'.'.join(path)} {why}")
        is_wanted = source.when.holds(Scope("", ANYTHING.view(guarded(event["data"], "data")), {}, lambda *_: None))
    except (Unknown, UnsafeValue) as failure:
        return {FAULT: f"its source's when cannot be evaluated: {failure}"} | event
    return event if is_wanted else None


def _takes_for_absent(expression: Expression, path: Path) -> bool:
    """Reading a missing value is an error, but has() and `in` would answer that there is none."""
    return path in expression.guards or any(path[:length] in expression.wholes for length in range(1, len(path)))

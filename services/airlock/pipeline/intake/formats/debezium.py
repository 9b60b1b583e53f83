"""Debezium's change events. The row is the data, and the type is the table's name with what happened.

An event's id and digest are made from the row as it was sent, with only its decimals unpacked. Stored rows depend on
them, so they do not follow how other values are decoded.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from airlock.contract.fields import ANYTHING, Field
from airlock.contract.tenant_keys.sources import UpstreamSpec
from airlock.domain.clock import from_micros
from airlock.domain.flow import Json
from airlock.domain.identity import digest, event_digest
from airlock.domain.numbers import with_long_numbers
from airlock.domain.values import UnsafeValue, guarded, repeats_a_key
from airlock.pipeline.intake.envelope import FAULT, parse, spell
from airlock.pipeline.intake.formats import connect_types, extended_json, unsent
from airlock.pipeline.intake.formats.connect_types import Column, fields_in, scale_in
from airlock.pipeline.intake.formats.plain import at, id_in
from airlock.pipeline.intake.formats.reading import Path, Reading

_HAPPENED = {"c": "created", "r": "created", "u": "updated", "d": "deleted"}
_PASSED_OVER = ("t", "m")
# A change's id comes from its place in the database's log, which stays the same when a connector resends it.
_TABLE = ("db", "schema", "table")
_POSITION = ("ts_ms", "lsn", "txId", "file", "pos", "row", "scn", "change_lsn", "event_serial_no", "ord", "vgtid")
_LATEST_MILLIS = 4 * 10**12
_SEND_WHOLE_ROWS = ("mysql", "mariadb", "sqlserver", "db2")
_NO_CHANGE = "it is no Debezium change, with op, before and after; for unwrapped rows use the format json"

FieldsOf = Callable[[str], Mapping[str, Field]]


def read(record: Any, schema: Json | None, key: str, spec: UpstreamSpec, fields_of: FieldsOf) -> Reading | None:
    """None for a record that changes no row: a truncation, a message, or a snapshot that is not wanted.

    `schema` is the registry's, if the record came with one, and `key` is the digest of its Kafka key.
    """
    has_schema = isinstance(record, dict) and record.keys() == {"schema", "payload"}
    change, schema = (record["payload"], record["schema"]) if has_schema else (record, schema)
    operation = at(change, "op")
    if change is None or operation in _PASSED_OVER or (operation == "r" and not spec.snapshots):
        return None
    if not isinstance(operation, str) or operation not in _HAPPENED:
        raise UnsafeValue(_NO_CHANGE)
    collection = at(change, "source.collection")
    event: Json = {"type": f"{spec.type or collection or at(change, 'source.table')}.{_HAPPENED[operation]}"}
    if type(millis := at(change, "source.ts_ms")) is int and 0 < millis < _LATEST_MILLIS:
        event["time"] = from_micros(1_000 * millis).isoformat()
    if collection:
        return _of_document(change, event, spec)
    parts = fields_in(schema)
    schemas = fields_in(parts.get("before")) | fields_in(parts.get("after"))
    return _of_row(change, event, key, _Table(spec, schemas, fields_of(event["type"])))


@dataclass(frozen=True)
class _Table:
    spec: UpstreamSpec
    schemas: Mapping[str, Json]
    fields: Mapping[str, Field]

    def column(self, path: Path) -> Column:
        """A column of `before` is declared there, or else like the column itself."""
        name, decimals = path[-1], self.spec.decimals
        earlier = self.fields.get("before", ANYTHING).properties if len(path) > 1 else None
        declared, schema = (earlier or {}).get(name) or self.fields.get(name, ANYTHING), self.schemas.get(name)
        scale = decimals[name] if isinstance(decimals, dict) and name in decimals else scale_in(schema)
        return Column(schema, declared, scale, decimals == "string")

    def as_sent(self, row: Json) -> Json:
        sent = dict(row)
        for name, value in row.items():
            if isinstance(value, str | dict):
                with suppress(UnsafeValue):
                    number = connect_types.decimal_in(value, self.column((name,)))
                    sent[name] = value if number is None else number
        return sent


def _of_row(change: Json, event: Json, key: str, table: _Table) -> Reading:
    operation, before = change["op"], change.get("before")
    if not isinstance(row := before if operation == "d" else change.get("after"), dict):
        raise UnsafeValue(_NO_CHANGE)
    where = _TABLE if operation == "r" else _TABLE + _POSITION  # a restarted snapshot has another position
    identity = [[at(change, f"source.{name}") for name in where], operation, before, row]
    rows = _rows(operation, row, before)
    unknown = _not_sent(change, rows, key, table)
    data = _data(rows, unknown, lambda path, value: connect_types.decoded(value, table.column(path)))
    event |= {"data": data} | (id_in(row, table.spec.id) if table.spec.id else {"id": _digest_of(identity)})
    for path in table.spec.id:
        if why := unknown.get((path,)):
            event[FAULT] = f"its {path}, which makes its id, {why}"
    sent = table.as_sent(row) | {path[0]: table.as_sent(each) for path, each in rows.items() if path}
    try:
        return Reading(event, unknown, event_digest(sent))
    except UnsafeValue:
        return Reading(event, unknown, _digest_of(sent))


def _not_sent(change: Json, rows: Mapping[Path, Json], key: str, table: _Table) -> dict[Path, str]:
    operation, connector, identity = change["op"], at(change, "source.connector"), table.spec.replica_identity
    placeholders = unsent.placeholders(table.spec.placeholder)
    # With the old row at hand, the connector takes unchanged large values from there.
    may_be_null = connector == "postgresql" and operation == "u" and change.get("before") is None
    unknown: dict[Path, str] = {}
    for place, row in rows.items():
        sent: Collection[str] = row.keys()
        if (place or operation == "d") and isinstance(identity, list):
            sent = identity
        elif operation == "d" and identity != "full" and connector not in _SEND_WHOLE_ROWS:
            sent = unsent.sent_in_delete(row, table.schemas, key)
        for name, value in row.items():
            if name not in sent:
                unknown[*place, name] = unsent.FILLED
            elif placeholders.has(value):
                unknown[*place, name] = unsent.LEFT_OUT
            elif value is None and may_be_null and unsent.has_no_placeholder(table.column((name,))):
                unknown[*place, name] = unsent.MAYBE_LEFT_OUT
    return unknown


def _of_document(change: Json, event: Json, spec: UpstreamSpec) -> Reading:
    """MongoDB's connector sends each document as text."""
    operation = change["op"]
    document, before = (_document(change.get(name)) for name in ("before" if operation == "d" else "after", "before"))
    if document is None:
        mode = "change_streams_update_full" + "_with_pre_image" * (operation == "d")
        return Reading(event | {FAULT: f"it has no document; set the connector's capture.mode to {mode}"})
    unknown: dict[Path, str] = {}
    data = _data(_rows(operation, document, before), unknown, lambda _, value: extended_json.decoded(value))
    where = ("db", "collection") if operation == "r" else ("db", "collection", "ts_ms", "ord", "lsid", "txnNumber")
    # The connector may look the document up after an update, so a change that is sent again can have a later one.
    what = _digest_of([data.get("_id"), change.get("before"), change.get("updateDescription") or data])
    identity = [[at(change, f"source.{name}") for name in where], operation, what]
    event |= {"data": data} | (id_in(data, spec.id) if spec.id else {"id": _digest_of(identity)})
    return Reading(event, unknown, what)


def _document(text: Any) -> Json | None:
    document = parse(text.encode(errors="surrogatepass")) if isinstance(text, str) else text
    if document is not None and not isinstance(document, dict):
        raise UnsafeValue(_NO_CHANGE)
    return document


def _rows(operation: str, row: Json, before: Any) -> dict[Path, Json]:
    """Each row, by its place in the data."""
    has_before = operation == "u" and isinstance(before, dict) and "before" not in row
    if repeats_a_key(row) or repeats_a_key(before):
        raise UnsafeValue("it has one of its columns twice")
    return {(): row, ("before",): before} if has_before else {(): row}


def _data(rows: Mapping[Path, Json], unknown: dict[Path, str], decode: Callable[[Path, Any], Any]) -> Json:
    """The columns that are known. Those that cannot be read are added to `unknown`."""
    data: Json = {}
    for place, row in rows.items():
        into = data.setdefault(place[0], {}) if place else data
        for name, value in row.items():
            if (path := (*place, name)) not in unknown:
                try:
                    into[name] = guarded(decode(path, value), "cannot be read: it", len(path))
                except UnsafeValue as fault:
                    unknown[path] = str(fault)
    return data


def _digest_of(value: Any) -> str:
    return digest(spell(with_long_numbers(value, float)))


def without_placeholders(event: Json) -> Reading:
    """For plain JSON, which may be a row that a transformation has unwrapped."""
    data, placeholders = event["data"], unsent.placeholders()
    if not isinstance(data, dict) or not any(map(placeholders.has, data.values())):
        return Reading(event)
    unknown: dict[Path, str] = {(name,): unsent.LEFT_OUT for name, value in data.items() if placeholders.has(value)}
    known = {name: value for name, value in data.items() if (name,) not in unknown}
    return Reading(event | {"data": known}, unknown, event_digest(data))

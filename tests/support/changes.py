"""Made-up tables, and changes to them, for the real Debezium connector."""

import base64
import io
import json
from decimal import Decimal

import fastavro

# A column's type, a value as PostgreSQL writes it, and the value that Airlock is to see.
KINDS = {
    "day": ("date", "2026-04-30", "2026-04-30"),
    "old_day": ("date", "1969-12-31", "1969-12-31"),
    "no_end": ("date", "infinity", "infinity"),
    "no_start": ("date", "-infinity", "-infinity"),
    "time3": ("time(3)", "09:30:01.25", "09:30:01.250000"),
    "time6": ("time", "09:30:01.123456", "09:30:01.123456"),
    "zoned_time": ("timetz", "09:30:01+02", "07:30:01Z"),
    "stamp3": ("timestamp(3)", "2026-04-30 09:30:01.25", "2026-04-30T09:30:01.250000+00:00"),
    "stamp6": ("timestamp", "2026-04-30 09:30:01.123456", "2026-04-30T09:30:01.123456+00:00"),
    "old_stamp": ("timestamp", "1969-12-31 23:59:59.5", "1969-12-31T23:59:59.500000+00:00"),
    "never": ("timestamp", "infinity", "infinity"),
    "always": ("timestamp", "-infinity", "-infinity"),
    "zoned": ("timestamptz", "2026-04-30 09:30:01.123456+02", "2026-04-30T07:30:01.123456Z"),
    "zoned_never": ("timestamptz", "infinity", "infinity"),
    "span": ("interval", "1 day 02:00:03.5", "PT93603.5S"),
    "back_span": ("interval", "-1 year -2 months 3 days -00:00:01.5", "-PT36558001.5S"),
    "amount": ("numeric(12,2)", "149.90", 149.9),
    "debt": ("numeric(12,2)", "-149.90", -149.9),
    "free": ("numeric", "12345678901234567890.123456789", Decimal("12345678901234567890.123456789")),
    "cash": ("money", "12.34", 12.34),
    "amounts": ("numeric(12,2)[]", "{1.50,NULL,-2.25}", [1.5, None, -2.25]),
    "frees": ("numeric[]", "{1.5,2.125}", [1.5, 2.125]),
    "days": ("date[]", "{2026-04-30}", ["2026-04-30"]),
    "times": ("time[]", "{09:30:01}", ["09:30:01"]),
    "stamps": ("timestamp[]", "{2026-04-30 09:30:01}", ["2026-04-30T09:30:01+00:00"]),
    "zoneds": ("timestamptz[]", "{2026-04-30 09:30:01+02}", ["2026-04-30T07:30:01.000000Z"]),
    "doc": ("json", '{"a": [1, 0.1]}', {"a": [1, 0.1]}),
    "docb": ("jsonb", '{"a": {"b": null}}', {"a": {"b": None}}),
    "docs": ("jsonb[]", '{"{\\"a\\": 1}"}', [{"a": 1}]),
    "pairs": ("hstore", "a=>1", {"a": "1"}),
    "uid": ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    "flag": ("bit(1)", "1", True),
    "bits": ("bit(10)", "0100000011", "0100000011"),
    "varbits": ("varbit", "0101", "101"),
    "mood": ("mood", "glad", "glad"),
    "moods": ("mood[]", "{glad}", ["glad"]),
    "blob": ("bytea", "\\x00ff", "AP8="),
    "page": ("xml", "<a/>", "<a/>"),
    "path": ("ltree", "a.b", "a.b"),
    "words": ("tsvector", "cat", "'cat'"),
    "spot": ("point", "(1,2.5)", {"x": 1, "y": 2.5, "wkb": "AQEAAAAAAAAAAADwPwAAAAAAAARA", "srid": None}),
    "big": ("bigint", "9007199254740993", 9007199254740993),
    "ratio": ("float8", "0.1", 0.1),
    "small_ratio": ("float4", "0.1", 0.1),
    "range": ("int4range", "[1,5)", "[1,5)"),
}
_TEXT = "repeat('lawyer ', 50)"
_MANY = "ARRAY(SELECT {} FROM generate_series(1, 200) n)"
# Values that PostgreSQL keeps outside the row, and leaves out of an update that does not change them.
LARGE = {
    "text": ("text", _TEXT),
    "blob": ("bytea", f"{_TEXT}::bytea"),
    "doc": ("jsonb", f"jsonb_build_object('a', {_TEXT})"),
    "page": ("xml", f"{_TEXT}::xml"),
    "pairs": ("hstore", f"hstore('a', {_TEXT})"),
    "texts": ("text[]", f"ARRAY[{_TEXT}]"),
    "blobs": ("bytea[]", f"ARRAY[{_TEXT}::bytea]"),
    "docs": ("jsonb[]", f"ARRAY[jsonb_build_object('a', {_TEXT})]"),
    "ints": ("int[]", _MANY.format("n")),
    "shorts": ("smallint[]", _MANY.format("n")),
    "bigs": ("bigint[]", _MANY.format("n")),
    "uids": ("uuid[]", _MANY.format("md5(n::text)::uuid")),
    "days": ("date[]", _MANY.format("date '2026-01-01' + n")),
    "stamps": ("timestamp[]", _MANY.format("date '2026-01-01' + n")),
    "amounts": ("numeric(12,2)[]", _MANY.format("n")),
    "frees": ("numeric[]", _MANY.format("n")),
    "ratios": ("float8[]", _MANY.format("n")),
    "flags": ("bool[]", "array_fill(true, '{200}')"),
    "bits": ("varbit", "repeat('01', 1200)::varbit"),
    "words": ("tsvector", f"array_to_tsvector({_MANY.format('n::text')})"),
}
_ORDER = """(id int PRIMARY KEY, amount numeric(12,2) NOT NULL, cents int NOT NULL, note text NOT NULL,
    paid bool NOT NULL, day date NOT NULL, at timestamptz NOT NULL, stamp timestamp NOT NULL, uid uuid NOT NULL,
    doc jsonb NOT NULL, tags text[] NOT NULL, free numeric NOT NULL, status text NOT NULL DEFAULT 'new',
    credit int DEFAULT 50, remark text, fee numeric(4,2) DEFAULT 1.5, rate real DEFAULT 0.1,
    made timestamptz DEFAULT now(), ref uuid DEFAULT gen_random_uuid())"""
_AN_ORDER = f"""VALUES (7, 149.90, 14990, 'late', true, '2026-04-30', '2026-04-30 09:30Z', '2026-04-30 09:30',
    '{KINDS["uid"][1]}', '{{"a": 1}}', '{{a}}', 1.5, 'sent', 0, 'call')"""

TABLES = f"""
    CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE kinds (id int PRIMARY KEY, {", ".join(f"{name} {kind}" for name, (kind, *_) in KINDS.items())});
    CREATE TABLE tickets (id int PRIMARY KEY, status text,
        {", ".join(f"{name} {kind}" for name, (kind, _) in LARGE.items())});
    ALTER TABLE tickets {", ".join(f"ALTER {name} SET STORAGE EXTERNAL" for name in LARGE)};
    ALTER TABLE tickets SET (toast_tuple_target = 128);
    CREATE TABLE full_tickets (LIKE tickets INCLUDING ALL) WITH (toast_tuple_target = 128);
    ALTER TABLE full_tickets REPLICA IDENTITY FULL;
    CREATE TABLE orders {_ORDER};
    CREATE TABLE full_orders {_ORDER};
    ALTER TABLE full_orders REPLICA IDENTITY FULL
"""
STATEMENTS = [
    "INSERT INTO kinds VALUES (1, {})".format(", ".join(f"'{written}'" for _, written, _ in KINDS.values())),
    "INSERT INTO tickets VALUES (1, 'open', {})".format(", ".join(value for _, value in LARGE.values())),
    "INSERT INTO full_tickets SELECT * FROM tickets",
    "UPDATE tickets SET status = 'closed'",
    "UPDATE full_tickets SET status = 'closed'",
    *(
        statement
        for table in ("orders", "full_orders")
        for statement in (
            f"INSERT INTO {table} {_AN_ORDER}",
            f"UPDATE {table} SET paid = false",
            f"DELETE FROM {table}",
        )
    ),
]
_FEW = {"table.include.list": "public.(kinds|tickets|finished)"}
CONNECTORS = {
    "usual": {},
    "connect": _FEW | {"time.precision.mode": "connect", "hstore.handling.mode": "map"},
    "isostring": {
        "time.precision.mode": "isostring",
        "decimal.handling.mode": "string",
        "interval.handling.mode": "string",
    },
    "microseconds": _FEW | {"time.precision.mode": "microseconds", "unavailable.value.placeholder": "(not sent)"},
    "nanoseconds": _FEW | {"time.precision.mode": "nanoseconds", "unavailable.value.placeholder": "hex:ff00fe"},
    "structured": _FEW | {"time.precision.mode": "structured"},
}

_AVRO_TYPES = {"int16": "int", "int32": "int", "int64": "long", "struct": "record"}


def as_avro(with_schema):
    """A change's Avro schema and bytes, laid out as Confluent's AvroConverter does. That is not on Maven Central."""
    record = json.loads(with_schema)
    schema = _avro_schema(record["schema"], set())
    fastavro.schemaless_writer(body := io.BytesIO(), schema, _avro_value(record["payload"], record["schema"]))
    return schema, body.getvalue()


def _avro_schema(connect, named):
    kind = connect["type"]
    avro = {"type": _AVRO_TYPES.get(kind, kind)}
    avro |= {f"connect.{key}": connect[key] for key in ("name", "parameters") if key in connect}
    if kind == "int16":
        avro["connect.type"] = kind
    elif connect.get("name", "").endswith("data.Decimal"):
        avro |= {"logicalType": "decimal", "precision": 64, "scale": int(connect["parameters"]["scale"])}
    elif kind == "array":
        avro["items"] = _avro_schema(connect["items"], named)
    elif kind == "struct" and connect["name"] in named:
        avro = connect["name"]
    elif kind == "struct":
        named.add(connect["name"])
        avro |= {"name": connect["name"], "fields": [_avro_field(each, named) for each in connect["fields"]]}
    return ([avro, "null"] if "default" in connect else ["null", avro]) if connect["optional"] else avro


def _avro_field(connect, named):
    field = {"name": connect["field"], "type": _avro_schema(connect, named)}
    if "default" in connect:
        default = _avro_value(connect["default"], connect)
        field["default"] = default.decode("latin-1") if isinstance(default, bytes) else default
    return field


def _avro_value(value, connect):
    if isinstance(value, list):
        return [_avro_value(item, connect["items"]) for item in value]
    if isinstance(value, dict):
        return {each["field"]: _avro_value(value[each["field"]], each) for each in connect["fields"]}
    return base64.b64decode(value) if value is not None and connect["type"] == "bytes" else value

"""Avro values as JSON, and what their schemas say of Kafka Connect's types."""

import base64
import io
import json
import struct
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from airlock.domain.flow import Json
from airlock.domain.numbers import plain_number_of
from airlock.domain.values import MAX_DEPTH, UnsafeValue

_CONNECT_TYPES = {"int": "int32", "long": "int64", "record": "struct"}
_COLUMN_DEPTH = 4
"""An envelope, its row, a column, and the items of one that is an array."""


class Avro:
    def __init__(self, number: int, texts: Sequence[str]) -> None:
        """`texts` are the schemas that it refers to, each after those that it needs, and then the schema itself."""
        from fastavro.schema import SchemaParseException, UnknownType, parse_schema

        self._number = number
        named: dict[str, Any] = {}
        try:
            for text in texts:
                self._schema = parse_schema(json.loads(text), named)
            self.connect_schema: Json | None = _described(self._schema, named, _COLUMN_DEPTH)
        except (SchemaParseException, UnknownType, ValueError, LookupError, TypeError, AttributeError):
            raise UnsafeValue("the registry's schema for it is not valid Avro") from None

    def value_of(self, raw: bytes) -> Any:
        import fastavro

        try:
            value = fastavro.schemaless_reader(body := io.BytesIO(raw), self._schema, None)
        except Exception:  # bad bytes raise whatever the reader was doing at the time
            raise UnsafeValue(f"it is not Avro of schema {self._number}") from None
        if body.read(1):
            raise UnsafeValue(f"it is longer than Avro of schema {self._number}")
        return _as_json(value)


def _described(schema: Any, named: Mapping[str, Any], levels: int) -> Json:
    """The schema as Kafka Connect's JSON converter would write it."""
    branches = [each for each in schema if each != "null"] if isinstance(schema, list) else [schema]
    if len(branches) != 1 or not levels:
        return {}
    inner = named.get(branches[0], {"type": branches[0]}) if isinstance(branches[0], str) else branches[0]
    described = {
        "type": inner.get("connect.type") or _CONNECT_TYPES.get(inner["type"], inner["type"]),
        "optional": isinstance(schema, list) and "null" in schema,
        "name": inner.get("connect.name"),
        "parameters": inner.get("connect.parameters"),
    }
    if "items" in inner:
        described["items"] = _described(inner["items"], named, levels - 1)
    if "fields" in inner:
        described["fields"] = [
            _described(each["type"], named, levels - 1) | {"field": each["name"], "default": _default(each)}
            for each in inner["fields"]
        ]
    return described


def _default(field: Json) -> Any:
    """As `value_of` would give it. A default is of a union's first type, and writes bytes as Latin-1."""
    from fastavro.read import LOGICAL_READERS

    schema = field["type"][0] if isinstance(field["type"], list) else field["type"]
    schema = schema if isinstance(schema, dict) else {"type": schema}
    if (default := field.get("default")) is None:
        return None
    try:
        if schema["type"] == "bytes":
            default = default.encode("latin-1")
        elif schema["type"] == "float":
            (default,) = struct.unpack("f", struct.pack("f", default))
        elif str(schema.get("name", schema["type"])).endswith(".VariableScaleDecimal"):
            default = default | {"value": default["value"].encode("latin-1")}
        if read := LOGICAL_READERS.get(f"{schema['type']}-{schema.get('logicalType')}"):
            default = read(default, schema, None)
    except (ValueError, ArithmeticError, LookupError, TypeError, AttributeError, struct.error):
        return None
    return _as_json(default)


def _as_json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, dict | list) and depth == MAX_DEPTH:
        raise UnsafeValue(f"it is nested more than {MAX_DEPTH} levels deep")
    match value:
        case dict():
            return {key: _as_json(part, depth + 1) for key, part in value.items()}
        case list():
            return [_as_json(part, depth + 1) for part in value]
        case Decimal():
            return plain_number_of(value)
        case date() | time():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
    return str(value) if isinstance(value, UUID) else value

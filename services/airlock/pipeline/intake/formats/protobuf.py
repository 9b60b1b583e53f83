"""Protobuf messages as JSON, by the schema that their writer registered."""

import base64
import math
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from airlock.domain.numbers import plain_number_of
from airlock.domain.values import MAX_DEPTH, UnsafeValue
from airlock.pipeline.intake.formats import scalars
from airlock.pipeline.intake.formats.proto_files import compiled
from airlock.pipeline.intake.formats.scalars import NANOS

_WRAPPERS = "google/protobuf/wrappers.proto"
_LONGEST_VARINT = 5


class Protobuf:
    def __init__(self, number: int, schema: str, references: Mapping[str, str]) -> None:
        self._number = number
        self._file, self._pool = compiled(schema, references)

    def value_of(self, raw: bytes) -> Any:
        """The bytes start with the indexes that lead to one of the schema's messages."""
        try:
            indexes, start = _indexes(raw)
            names, choices = [self._file.package], self._file.message_type
            for index in indexes:
                names.append(choices[index].name)
                choices = choices[index].nested_type
        except (IndexError, ValueError):
            raise UnsafeValue(f"it does not name a message of its schema {self._number}") from None
        name = ".".join(filter(None, names))
        try:
            message = GetMessageClass(self._pool.FindMessageTypeByName(name)).FromString(raw[start:])
        except DecodeError:
            raise UnsafeValue(f"it is not Protobuf of {name} in schema {self._number}") from None
        return _message(message, 0)


def _indexes(raw: bytes) -> tuple[list[int], int]:
    """Their count comes first, and a count of zero stands for the first message. Also gives where they end."""
    count, end = _varint(raw, 0)
    indexes = []
    for _ in range(count):
        index, end = _varint(raw, end)
        indexes.append(index)
    return indexes or [0], end


def _varint(raw: bytes, start: int) -> tuple[int, int]:
    """In zigzag form, where an odd number stands for a negative one, which no index is."""
    value = 0
    for place, byte in enumerate(raw[start : start + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80 and value % 2 == 0:
            return value // 2, start + place + 1
    raise ValueError("it is no index")


def _message(message: Any, depth: int) -> Any:
    kind = message.DESCRIPTOR
    if depth > 2 * MAX_DEPTH:  # a Struct takes two messages for each level of JSON
        raise UnsafeValue(f"it is nested more than {MAX_DEPTH} levels deep")
    # The parser sets aside a value that does not fit its field, and the field would then read as zero.
    strays: Any = UnknownFieldSet(message)
    for stray in strays:
        if field := kind.fields_by_number.get(stray.field_number):
            raise UnsafeValue(f"its {field.full_name} is not of the type that its schema gives")
    if read := _WELL_KNOWN.get(kind.full_name):
        try:
            return read(message)
        except (ValueError, OverflowError):
            raise UnsafeValue(f"it has a {kind.full_name} that is not valid") from None
    # A field with no presence is left off the wire when it is zero, so zero is what its writer had.
    sent = (field for field in kind.fields if not field.has_presence or message.HasField(field.name))
    parts = {field.name: _field(field, getattr(message, field.name), depth + 1) for field in sent}
    if kind.file.name in (_WRAPPERS, "google/protobuf/struct.proto"):
        return next(iter(parts.values()), None)
    return {name: part for name, part in parts.items() if part is not None}


def _field(field: Any, value: Any, depth: int) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        inner = field.message_type.fields_by_name["value"]
        return {_key(key): _one(inner, value[key], depth) for key in sorted(value)}
    return [_one(field, item, depth) for item in value] if field.is_repeated else _one(field, value, depth)


def _key(key: str | int) -> str:
    return str(key).lower() if type(key) is bool else str(key)


def _one(field: Any, value: Any, depth: int) -> Any:
    if field.message_type:
        return _message(value, depth)
    if field.enum_type:
        if (named := field.enum_type.values_by_number.get(value)) is None:
            return value
        # By convention an enum's zero stands for a value that was never set.
        is_unset = value == 0 and (named.name.endswith("UNSPECIFIED") or named.name == "NULL_VALUE")
        return None if is_unset else named.name
    if field.type == FieldDescriptor.TYPE_FLOAT and math.isfinite(value):
        return _shortest(value)
    if isinstance(value, bytes) and field.type == FieldDescriptor.TYPE_STRING:
        raise UnsafeValue(f"its {field.full_name} is not UTF-8 text")
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def _shortest(single: float) -> float:
    """A float has 32 bits. Its 0.1 is to be read as 0.1, and not as 0.10000000149."""
    with suppress(OverflowError):
        for digits in range(6, 10):
            if struct.pack("<f", near := float(f"{single:.{digits}g}")) == struct.pack("<f", single):
                return near
    return single


def _money(money: Any) -> Any:
    amount = plain_number_of(f"{money.units * NANOS + money.nanos}e-9")
    return {"currency_code": money.currency_code, "amount": amount}


_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda at: scalars.instant_text(at.seconds * NANOS + at.nanos),
    "google.protobuf.Duration": lambda span: scalars.duration_text(span.seconds * NANOS + span.nanos),
    "google.type.Date": lambda day: date(day.year, day.month, day.day).isoformat() if day.year and day.day else None,
    "google.type.TimeOfDay": lambda at: scalars.time_text(
        ((60 * at.hours + at.minutes) * 60 + at.seconds) * NANOS + at.nanos
    ),
    "google.type.Decimal": lambda number: plain_number_of(number.value) if number.value else None,
    "google.type.Money": _money,
    "confluent.type.Decimal": lambda number: scalars.decimal_of(number.value, number.scale) if number.value else None,
}

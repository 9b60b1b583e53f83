"""The logical types of Kafka Connect and Debezium, as JSON values that mean what the column's value meant."""

import base64
import re
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from airlock.contract.fields import ANYTHING, Field
from airlock.domain.flow import Json
from airlock.domain.numbers import Number, plain_number_of
from airlock.domain.values import UnsafeValue, read_json
from airlock.pipeline.intake.formats import scalars
from airlock.pipeline.intake.formats.plain import at
from airlock.pipeline.intake.formats.scalars import NANOS

_NUMERIC = ("integer", "number")
_DIGITS = re.compile(r"-?[0-9]{1,99}(\.[0-9]{1,99})?")
_TIME_FORMATS = ("date", "time", "date-time", "duration")
# PostgreSQL's infinity comes as a count near the end of its integer's range, or as a year of seven digits or more.
_ENDLESS_DAYS = 2_146_000_000
_ENDLESS_COUNT = 9_223_372_036_000_000_000
_ENDLESS_YEAR = re.compile(r"[+-][0-9]{7}")
_SPECIAL = {"POSITIVE_INFINITY": "infinity", "NEGATIVE_INFINITY": "-infinity"}
_MOST_BITS = 2**18
_CLOCK = ("hour", "minute", "second", "nanos")


class Column(NamedTuple):
    """All that is known of what a value means."""

    schema: Json | None
    """As Kafka Connect's JSON converter writes it."""
    declared: Field
    scale: int | None
    """A decimal's, from the source or the schema."""
    has_digits: bool
    """The source says that decimals come as text."""


def scale_in(schema: Any) -> int | None:
    scale = str(at(schema, "parameters.scale"))
    return int(scale) if re.fullmatch(r"-?[0-9]{1,3}", scale) else None


def fields_in(schema: Any) -> dict[str, Json]:
    fields = at(schema, "fields")
    return {str(at(each, "field")): each for each in fields if type(each) is dict} if type(fields) is list else {}


def logical_type(schema: Json | None) -> str:
    """Connect's Date, Time and Timestamp count as Debezium's do, so the package is left off."""
    name = str(at(schema, "name"))
    return name.rpartition(".")[2] if name.startswith(("io.debezium.", "org.apache.kafka.connect.data.")) else ""


def decoded(value: Any, column: Column) -> Any:
    """Raises UnsafeValue, with the rest of a sentence that starts with the column's name."""
    schema, declared = column.schema, column.declared
    if isinstance(value, list):
        items = items if type(items := at(schema, "items")) is dict else None
        scale = scale_in(items) if column.scale is None else column.scale
        item = Column(items, declared.items or ANYTHING, scale, column.has_digits)
        return [decoded(each, item) for each in value]
    if value is None:
        return None
    if (number := decimal_in(value, column)) is not None:
        return number
    kind = logical_type(schema) or _implied(value, column)
    read = partial(_bits, schema) if kind == "Bits" else _READERS.get((kind, type(value)))
    if not read or _is_wanted_as_sent(value, kind, declared):
        return value
    try:
        return read(value)
    except (ValueError, OverflowError, LookupError, TypeError, RecursionError):
        raise UnsafeValue(f"is no valid {kind}, or is out of range") from None


def decimal_in(value: Any, column: Column) -> Number | None:
    """None if the value is not a decimal that needs decoding."""
    if isinstance(value, dict) and value.keys() == {"scale", "value"} and type(value["scale"]) is int:
        return _unpacked(value["value"], value["scale"])
    if not isinstance(value, str):
        return None
    if column.scale is not None:
        return _unpacked(value, column.scale)
    if column.declared.type not in _NUMERIC or logical_type(column.schema) not in ("", "Decimal"):
        return None
    # 1234 could be digits or base64, so the schema or the source has to say.
    if not (column.has_digits or at(column.schema, "type") == "string"):
        raise UnsafeValue(
            "is a decimal with no scale; give it under the source's decimals, "
            "or set the connector's decimal.handling.mode to string and write decimals: string"
        )
    if not _DIGITS.fullmatch(value):
        raise UnsafeValue("is not a number in digits; see the connector's decimal.handling.mode")
    return plain_number_of(value)


def _unpacked(packed: Any, scale: int) -> Number:
    try:
        return scalars.decimal_of(base64.b64decode(packed, validate=True), scale)
    except (ValueError, TypeError):
        raise UnsafeValue("is not a decimal in base64; see the connector's decimal.handling.mode") from None


def _is_wanted_as_sent(value: Any, kind: str, declared: Field) -> bool:
    """A field that is declared as the count, the parts or the text gets just that."""
    if type(value) is not str:
        return declared.type in (_NUMERIC if type(value) is int else ("object",))
    return kind != "Bits" and declared.type == "string" and declared.format not in _TIME_FORMATS


def _implied(value: Any, column: Column) -> str:
    """The logical type that the declared field leaves no doubt of."""
    declared = column.declared
    if type(value) is str:
        return "Json" if declared.type in ("object", "array") else "IsoDate" if declared.format == "date" else ""
    if column.schema or declared.type != "string":
        return ""
    if type(value) is dict:
        return "StructuredDuration" if "years" in value else "StructuredTimestamp"
    if type(value) is not int:
        return ""
    if declared.format == "date":  # days in every mode, while the unit of a time depends on the mode and the column
        return "Date"
    raise UnsafeValue(
        "is an integer, and no schema says whether it counts days, ms, µs or ns; set the connector's "
        "value.converter.schemas.enable to true, or its time.precision.mode to isostring "
        "(for an interval, interval.handling.mode to string)"
    )


def _endless(count: int) -> str:
    return "infinity" if count > 0 else "-infinity"


def _date(days: int) -> str:
    return _endless(days) if abs(days) > _ENDLESS_DAYS else scalars.date_text(days)


def _timestamp(unit: int, count: int) -> str:
    return _endless(count) if abs(count) > _ENDLESS_COUNT else scalars.instant_text(unit * count)


def _iso_timestamp(text: str) -> str:
    return _endless(int(text[:8])) if _ENDLESS_YEAR.match(text) else text


def _structured(parts: Json) -> str:
    if special := parts.get("specialValue"):
        return _SPECIAL[special]
    texts = [date(parts["year"], parts["month"], parts["day"]).isoformat()] if "year" in parts else []
    if "hour" in parts:
        hour, minute, second, nanos = (int(parts[name]) for name in _CLOCK)
        offset = scalars.offset_text(parts.get("offsetSeconds") or 0) if texts or "offsetSeconds" in parts else ""
        texts.append(scalars.time_text(((60 * hour + minute) * 60 + second) * NANOS + nanos) + offset)
    if not texts:
        raise ValueError("it has neither a date nor a time")
    return "T".join(texts)


def _structured_duration(parts: Json) -> str:
    """As the connector writes an Interval."""
    whole = (int(parts[name]) for name in ("years", "months", "days", "hours", "minutes"))
    return "P{}Y{}M{}DT{}H{}M{}S".format(*whole, scalars.seconds_text(int(parts["seconds"]) * NANOS + parts["nanos"]))


def _bits(schema: Json | None, packed: str) -> str:
    """The lowest byte comes first. Leading zeros are not sent, so only a fixed length can bring them back."""
    length = int(at(schema, "parameters.length") or 0)
    bits = format(int.from_bytes(base64.b64decode(packed, validate=True), "little"), "b")
    return bits.zfill(length) if length <= _MOST_BITS else bits


def _counted(text_of: Callable[[int], str], unit: int, count: int) -> str:
    return text_of(unit * count)


_UNITS = {"": 10**6, "Micro": 10**3, "Nano": 1}
_STRUCTURED = ("Date", "Time", "Timestamp", "ZonedTime", "ZonedTimestamp")
# Types that are not here, such as Uuid, Enum, Xml, ZonedTimestamp and the geometries, need no decoding.
_READERS: dict[tuple[str, type], Callable[[Any], Any]] = {
    ("Date", int): _date,
    **{(f"{name}Time", int): partial(_counted, scalars.time_text, unit) for name, unit in _UNITS.items()},
    **{(f"{name}Timestamp", int): partial(_timestamp, unit) for name, unit in _UNITS.items()},
    **{(f"{name}Duration", int): partial(_counted, scalars.duration_text, unit) for name, unit in _UNITS.items()},
    ("IsoDate", str): lambda text: _iso_timestamp(text).removesuffix("Z"),
    ("IsoTime", str): lambda text: text.removesuffix("Z"),
    ("IsoTimestamp", str): _iso_timestamp,
    **{(f"Structured{name}", dict): _structured for name in _STRUCTURED},
    ("StructuredDuration", dict): _structured_duration,
    ("Json", str): read_json,
    ("EnumSet", str): lambda text: text.split(",") if text else [],
}

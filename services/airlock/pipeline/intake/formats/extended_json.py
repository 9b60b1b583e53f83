"""MongoDB's Extended JSON, in its strict, relaxed and canonical modes, as plain JSON."""

import base64
from collections.abc import Callable
from typing import Any
from uuid import UUID

from airlock.domain.instants import instant_of
from airlock.domain.numbers import Number, plain_number_of
from airlock.domain.values import UnsafeValue
from airlock.pipeline.intake.formats import scalars

_UUID_SUBTYPE = 4


def decoded(value: Any) -> Any:
    """Raises UnsafeValue, with the rest of a sentence that starts with the field's name."""
    if isinstance(value, list):
        return list(map(decoded, value))
    if not isinstance(value, dict):
        return value
    kind = next(iter(value), "")
    try:
        if kind == "$binary":
            return _binary(value)
        if kind in _READERS and len(value) == 1:
            return _READERS[kind](value[kind])
    except (ValueError, OverflowError, LookupError, TypeError):
        raise UnsafeValue(f"holds a {kind} that is not valid, or is out of range") from None
    return {name: decoded(part) for name, part in value.items()}


def _number(text: Any) -> Number:
    return plain_number_of(str(text))


def _date(written: Any) -> str:
    nanos = 10**6 * millis if type(millis := decoded(written)) is int else instant_of(written)
    if nanos is None:
        raise ValueError("it is no date")
    return scalars.instant_text(nanos)


def _binary(value: Any) -> str:
    inner = value["$binary"]
    packed, subtype = (inner, value["$type"]) if isinstance(inner, str) else (inner["base64"], inner["subType"])
    return str(UUID(bytes=base64.b64decode(packed)) if int(subtype, 16) == _UUID_SUBTYPE else packed)


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("$oid", "$symbol", "$uuid"), str),
    **dict.fromkeys(("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"), _number),
    "$date": _date,
    "$undefined": lambda _: None,
}

"""The functions that an expression may call. A leading dot marks a method; its receiver is the first argument."""

from typing import NamedTuple

from airlock.contract.fields import Kind


class Signature(NamedTuple):
    takes: tuple[tuple[Kind, ...], ...]
    """The kinds allowed for each argument. No kinds means any."""
    gives: Kind | None
    optional: int = 0
    """How many arguments may be left off the end."""


_ANY: tuple[Kind, ...] = ()
_TEXT: tuple[Kind, ...] = ("string",)
_WHOLE: tuple[Kind, ...] = ("integer",)
_NUMBER: tuple[Kind, ...] = ("integer", "number")
_SIZED: tuple[Kind, ...] = ("string", "array", "object")
_CALENDAR = (
    "FullYear",
    "Month",
    "Date",
    "DayOfMonth",
    "DayOfWeek",
    "DayOfYear",
    "Hours",
    "Minutes",
    "Seconds",
)

FUNCTIONS: dict[str, Signature] = {
    **dict.fromkeys(("size", ".size"), Signature((_SIZED,), "integer")),
    **dict.fromkeys((".contains", ".startsWith", ".endsWith"), Signature((_TEXT, _TEXT), "boolean")),
    **dict.fromkeys(("matches", ".matches"), Signature((_TEXT, _TEXT), "boolean")),
    **dict.fromkeys((".lowerAscii", ".upperAscii", ".trim"), Signature((_TEXT,), "string")),
    ".indexOf": Signature((_TEXT, _TEXT, _WHOLE), "integer", optional=1),
    ".substring": Signature((_TEXT, _WHOLE, _WHOLE), "string", optional=1),
    ".replace": Signature((_TEXT, _TEXT, _TEXT), "string"),
    ".split": Signature((_TEXT, _TEXT), "array"),
    ".join": Signature((("array",), _TEXT), "string", optional=1),
    "int": Signature((_NUMBER + _TEXT,), "integer"),
    "double": Signature((_NUMBER + _TEXT,), "number"),
    "string": Signature(((*_NUMBER, "string", "boolean"),), "string"),
    "timestamp": Signature((_TEXT + _WHOLE,), None),
    "duration": Signature((_TEXT,), None),
    **{f".get{part}": Signature((_ANY, _TEXT), "integer", optional=1) for part in _CALENDAR},
    # The parser turns math.least and math.greatest into these.
    **dict.fromkeys(("math.@min", "math.@max"), Signature(((*_NUMBER, "array"), _NUMBER), None, optional=1)),
    **dict.fromkeys(("math.ceil", "math.floor", "math.round"), Signature((("number",),), "number")),
    "math.abs": Signature((_NUMBER,), None),
    "@not_strictly_false": Signature((_ANY,), "boolean"),
}

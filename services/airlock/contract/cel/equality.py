"""`==`, `!=` and `in` for values whose type is not known at load, such as facts.

CEL's own call values of different kinds unequal, so `blocked != true` would pass on SQLite's 1, and
`grade != 5` on the text "5". These raise instead, which the engine turns into an error.
"""

from typing import Any

STRICT = {"_==_": "@equal", "_!=_": "@unequal", "@in": "@among"}


def equal(one: Any, other: Any) -> bool:
    kinds = {type(one), type(other)}
    if kinds == {list}:
        return len(one) == len(other) and all(map(equal, one, other))
    # SQLite has no booleans: it keeps them as 0 and 1.
    is_flag = kinds == {bool, int} and {one, other} <= {0, 1}
    if type(None) in kinds or not (len(kinds) == 1 or kinds == {int, float} or is_flag):
        raise TypeError(f"{one!r:.40} cannot be compared with {other!r:.40}")
    return bool(one == other)


def among(value: Any, choices: Any) -> bool:
    if not isinstance(choices, list | dict):
        raise TypeError(f"{choices!r:.40} is not a list")
    return any(equal(value, choice) for choice in choices)

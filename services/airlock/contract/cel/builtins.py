"""The functions that Airlock adds to the engine. No contract can spell their names; the checker puts them in."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote

from cel_expr_python import cel

from airlock.contract.cel import arithmetic, equality


def _segment(value: Any) -> str:
    # No escaping keeps a server from reading a dot as "here" and two as "up", or nothing as the whole collection.
    if type(value) not in (str, int) or value in ("", ".", ".."):
        raise ValueError(f"{value!r:.40} cannot be part of a path")
    return quote(str(value), safe="")


_BUILTINS: dict[str, Callable[..., Any]] = {
    "@equal": equality.equal,
    "@unequal": lambda one, other: not equality.equal(one, other),
    "@among": equality.among,
    "@add": partial(arithmetic.exactly, operator.add),
    "@subtract": partial(arithmetic.exactly, operator.sub),
    "@multiply": partial(arithmetic.exactly, operator.mul),
    "@divide": partial(arithmetic.exactly, operator.truediv),
    "@sum": arithmetic.total,
    "@segment": _segment,
}


def declarations() -> list[Any]:
    """Each takes its operands in a list, since the engine cannot dispatch on "any type"."""
    return [
        cel.FunctionDecl(name, [cel.Overload(name, cel.Type.DYN, [cel.Type.LIST], impl=partial(_spread, function))])
        for name, function in _BUILTINS.items()
    ]


def _spread(function: Callable[..., Any], operands: list[Any]) -> Any:
    return function(*operands)

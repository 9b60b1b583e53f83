"""Arithmetic on decimal numbers as they are written, so that 3 * 19.99 is 59.97.

CEL's own is binary, which gives 59.96999999999999 and would fail an invoice that does add up.
"""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import Any

EXACT = {"+": "@add", "-": "@subtract", "*": "@multiply", "/": "@divide"}


def exactly(operate: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    kinds = {type(one), type(other)}
    if not kinds <= {int, float}:
        if operate is operator.add and kinds in ({str}, {list}):
            return one + other
        raise TypeError(f"{one!r:.40} cannot be combined with {other!r:.40}")
    if operate is operator.truediv and not other:
        raise ValueError("division by zero")
    exact = operate(Decimal(repr(one)), Decimal(repr(other)))
    result = int(exact) if kinds == {int} else float(exact)
    if not (abs(result) < 2**63 if kinds == {int} else math.isfinite(result)):
        raise ValueError("the result is too large")
    return result


def total(numbers: Any) -> Any:
    if not isinstance(numbers, list):
        raise TypeError(f"{numbers!r:.40} is not a list")
    return reduce(lambda so_far, number: exactly(operator.add, so_far, number), numbers, 0)

"""What an action does, and the limits on how often."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from airlock.contract.cel.expression import Expression
from airlock.flow.claim import Target

METHODS = ("POST", "PUT", "PATCH", "DELETE", "GET")
MAX_CHILDREN = 1_000


@dataclass(frozen=True)
class Sql:
    database: str
    text: str
    bind: Mapping[str, Expression]


@dataclass(frozen=True)
class HttpCall:
    method: Expression
    path: Expression
    body: Any
    """An expression, or lists and mappings of them."""


@dataclass(frozen=True)
class Send:
    """A slow action. All but `http` send the flow itself."""

    target: Target
    call: HttpCall | None = None


@dataclass(frozen=True)
class HandOver:
    agent: str
    for_each: Expression | None


@dataclass(frozen=True)
class Conduct:
    workflow: str


Run = Sql | Send | HandOver | Conduct


@dataclass(frozen=True)
class Cap:
    name: str
    sum: str | None
    at_most: Decimal
    per: timedelta
    by: tuple[Expression, ...]

    def share_of(self, params: Mapping[str, Any]) -> Decimal | None:
        """A negative amount makes no room for others."""
        amount = 1 if self.sum is None else params.get(self.sum)
        return None if amount is None else Decimal(repr(max(amount, 0)))


def expressions_of(part: object) -> list[Expression]:
    """Every expression in a run."""
    match part:
        case Expression():
            return [part]
        case Sql():
            return list(part.bind.values())
        case Send(call=HttpCall() as call):
            return expressions_of([call.method, call.path, call.body])
        case HandOver():
            return expressions_of(part.for_each)
        case list() | dict():
            return [
                found for each in (part.values() if isinstance(part, dict) else part) for found in expressions_of(each)
            ]
    return []


def in_short(run: Run | None) -> str:
    """For people. A webhook's URL may hold a secret."""
    match run:
        case Sql():
            return f"sql on {run.database}"
        case Send(target=Target(kind="webhook")):
            return "webhook"
        case Send():
            return f"{run.target.kind} {run.target.address}"
        case HandOver():
            return f"agent {run.agent}" + (f", for each of {run.for_each.text}" if run.for_each else "")
        case Conduct():
            return f"workflow {run.workflow}"
    return "publish"

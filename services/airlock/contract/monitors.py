"""A monitor, compiled: what it measures, which decisions count, and what is too much."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

from airlock.contract.cel.expression import Expression
from airlock.flow.clock import format_duration
from airlock.flow.identity import canonical, digest
from airlock.flow.record import Record
from airlock.flow.status import Reason, Status

_DECIDED = frozenset({Status.EXECUTED, Status.ESCALATED, Status.SKIPPED})
"""A rejected flow counts by its escalation. Cancelling an old backlog must not water a share down."""


@dataclass(frozen=True)
class Average:
    param: str


@dataclass(frozen=True)
class Total:
    """Of a parameter or, with none, the number of decisions."""

    param: str | None


@dataclass(frozen=True)
class Quantile:
    param: str
    level: float


@dataclass(frozen=True)
class Share:
    column: Literal["action", "status", "reason"]
    names: tuple[str, ...]


@dataclass(frozen=True)
class Overridden:
    """The share of proposals that people changed or rejected, among those that they answered."""


@dataclass(frozen=True)
class Cost:
    pass


@dataclass(frozen=True)
class MixShift:
    earlier: timedelta


@dataclass(frozen=True)
class Query:
    sql: str


Measure = Average | Total | Quantile | Share | Overridden | Cost | MixShift | Query


@dataclass(frozen=True)
class Monitor:
    name: str
    measure: Measure
    actions: tuple[str, ...] | None
    """None also takes in the flows that have no action."""
    where: Expression | None
    by: tuple[Expression, ...]
    above: float | None
    below: float | None
    window: timedelta
    min_decisions: int
    trips: bool

    @cached_property
    def statuses(self) -> frozenset[Status]:
        """Of the records that count."""
        match self.measure:
            case Query():
                return frozenset(Status)
            case Share("status", names):
                return _DECIDED | {Status(name) for name in names}
            case Share("reason", names):
                return _DECIDED | {Reason[name].status for name in names}
            case Overridden():
                return _DECIDED | {Status.REJECTED}
            case Cost():
                return _DECIDED
        return frozenset({Status.EXECUTED})

    @cached_property
    def selection(self) -> str | None:
        """A name for its `where` and `by`, under which the log keeps what they made of each record."""
        texts = [self.where and self.where.text, *(each.text for each in self.by)]
        return digest(canonical(texts))[:12] if self.where or self.by else None

    @property
    def facts(self) -> set[str]:
        return {name for expression in filter(None, (self.where, *self.by)) for name in expression.facts}

    @property
    def minds_silence(self) -> bool:
        """A total can fall below its threshold with no new decision at all."""
        return isinstance(self.measure, Total) and self.below is not None

    def counts(self, record: Record) -> bool:
        return record.status in self.statuses and (self.actions is None or record.action in self.actions)

    def crossed_by(self, value: float) -> tuple[Literal["above", "below"], float] | None:
        if self.above is not None and value > self.above:
            return "above", self.above
        if self.below is not None and value < self.below:
            return "below", self.below
        return None

    def found(self, value: float) -> str:
        """What a value of this measure means, in words."""
        match self.measure:
            case Average(param):
                return f"{param} averaging {value:,.10g}"
            case Total(param):
                return f"{param} adding up to {value:,.12g}" if param else f"a count of {value:,.0f}"
            case Quantile(param, level):
                return f"the {level:g} quantile of {param} at {value:,.10g}"
            case Share(_, names):
                return f"the share of {' or '.join(names)} at {value:g}"
            case Overridden():
                return f"the share that people overrode at {value:g}"
            case Cost():
                return f"a decision costing ${value:g}"
            case MixShift(earlier):
                return f"the mix of actions shifted by {value:g} from the {format_duration(earlier)} before"
            case Query():
                return f"its query giving {value:,.10g}"

"""The keys of a monitor, as they are written."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveInt, model_validator

from airlock.contract.keys import Cel, Duration, Keys, Label, OneOrMore

MEASURES = ("average", "sum", "count", "quantile", "share", "cost_per_decision", "mix_shift", "sql")

_Names = Annotated[OneOrMore, pydantic.Field(min_length=1)]


class QuantileSpec(Keys):
    of: str
    at: float = pydantic.Field(ge=0, le=1)


class ShareSpec(Keys):
    of: _Names | None = None
    action: _Names | None = None
    status: _Names | None = None
    reason: _Names | None = None

    short_forms = ("string", "array")

    @model_validator(mode="before")
    @classmethod
    def _bare_names(cls, written: Any) -> Any:
        return {"of": written} if isinstance(written, str | list) else written

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        self.one_of("action", "status", "reason", "of")
        return self


class MonitorSpec(Keys):
    name: Label
    actions: Annotated[list[str], pydantic.Field(min_length=1)] | None = None
    average: str | None = None
    sum: str | None = None
    count: Literal[True] | None = None
    quantile: QuantileSpec | None = None
    share: ShareSpec | None = None
    cost_per_decision: Literal[True] | None = None
    mix_shift: Duration | None = None
    sql: str | None = None
    above: float | None = None
    below: float | None = None
    window: Duration
    min_decisions: PositiveInt = 1
    where: Cel | None = None
    by: OneOrMore = []
    then: Literal["trip", "warn"] = "trip"

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        self.one_of(*MEASURES)
        if self.sql is not None and self.by:
            raise ValueError("a sql monitor groups for itself: select further columns beside its value, in place of by")
        if self.above is None and self.below is None:
            raise ValueError("give it above or below")
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError("below is not less than above, so every value would trip it")
        if (self.share or self.mix_shift) and not _can_be_crossed_by_a_share(self.above, self.below):
            raise ValueError("its value is a share from 0 to 1; write 20% as 0.2")
        return self


def _can_be_crossed_by_a_share(above: float | None, below: float | None) -> bool:
    return (above is None or 0 <= above < 1) and (below is None or 0 < below <= 1)

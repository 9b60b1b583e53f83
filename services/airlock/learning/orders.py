"""The requests that mine rules or change their state, and the result of mining."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from airlock.adapters.store.rules import Candidate, Precision
from airlock.domain.flow import Moment

Move = Literal["shadow", "approve", "retire"]


class Mining(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    min_precision: Precision = 0.98
    max_rules: Annotated[int, Meta(ge=1, le=5_000)] = 300
    since: Moment | None = None
    """By default, 90 days ago."""


class Mined(Struct, frozen=True):
    rules: Annotated[list[Candidate], Meta(max_length=5_000)]
    decisions: int
    """How many of the past decisions no current rule would take."""
    covered: int
    precision: float | None
    """The precision of the whole set, by cross-validation."""
    unknown_share: float = 0
    """The share of traffic on topics that no example shows, for which the precision holds."""


class Choice(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    names: list[str] = []
    all: bool = False
    by: str = ""
    note: str = ""

"""Which of a tenant's decisions an operator means."""

from datetime import datetime
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from airlock.domain.flow import Digest, Moment
from airlock.domain.status import Reason, Status


class Selection(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """All that are given must hold of a flow's current record."""

    agent: str | None = None
    status: Status | None = None
    reason: Reason | None = None
    action: str | None = None
    rule: str | None = None
    model: str | None = None
    job: str | None = None
    text: str | None = None
    """The event's id, or whole words in its data's values, in any order. A search also takes the start of a DFID."""
    where: str | None = None
    """An expression over `event`, `params` and `result`. A record on which it cannot be evaluated is not selected."""
    since: Moment | None = None
    until: Moment | None = None
    trip: Digest | None = None
    """The id of a trip: the flows that were held while it lasted."""
    dfids: Annotated[list[Digest], Meta(max_length=2_000)] = []

    @property
    def equalities(self) -> dict[str, str]:
        """Field of the record -> its value."""
        names = ("agent", "status", "reason", "action", "rule", "model", "job")
        return {name: str(value) for name in names if (value := getattr(self, name)) is not None}


class TripPeriod(NamedTuple):
    """From one trip of an agent until its next."""

    agent: str
    since: datetime
    until: datetime

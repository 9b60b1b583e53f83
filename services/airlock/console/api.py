"""What the command line can ask for, in process or over HTTP."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from airlock.contract.bundle import Bundle
from airlock.control.bulk import Deed, Order, Tally
from airlock.control.revisions import Comparison
from airlock.flow.errors import UsageError
from airlock.flow.flow import Verdict
from airlock.flow.record import Record
from airlock.flow.selection import Selection
from airlock.intake.cells import EventTypes
from airlock.intake.stage import Receipt
from airlock.log.search import Found
from airlock.review.desk import Answered, Page
from airlock.review.verdicts import Answer
from airlock.store.alerts import AlertPage
from airlock.store.breakers import Breaker
from airlock.store.registry import Applied, Revision

MAX_EVENTS = 2_000
"""Events, or DFIDs, in one call."""

PAGE = 200

MAX_BODY_BYTES = 16 * 1024 * 1024


class Setup(Struct, frozen=True):
    embedded: bool
    tenants: list[str]


class Progress(Struct, frozen=True, gc=False):
    """Where a flow stands in the store. The log has the whole record, a moment later."""

    status: str | None
    reason: str | None
    decided_by: str | None


class Api(Protocol):
    async def setup(self) -> Setup: ...

    async def apply(self, bundles: Sequence[Bundle], by: str | None = None) -> list[Applied]:
        """Store a revision for each tenant whose files have changed: all of them, or none."""

    async def revisions(self, tenant: str, before: int | None = None) -> list[Revision]:
        """A page of them, the newest first."""

    async def compare(self, tenant: str, old: int | None, new: int | None) -> Comparison: ...

    async def roll_back(self, tenant: str, to: int, by: str, reason: str) -> Applied: ...

    async def event_types(self, tenant: str) -> EventTypes: ...

    async def submit(self, tenant: str, events: Sequence[bytes]) -> list[Receipt]:
        """Returning promises that none of them can be lost."""

    async def progress(self, tenant: str, dfids: Sequence[str]) -> list[Progress]: ...

    async def decisions(self, tenant: str, dfids: Sequence[str]) -> list[Record | None]:
        """Each flow's current record, or None while the log does not have it."""

    async def history(self, tenant: str | None, dfid: str) -> list[Record]:
        """Every record of one flow, oldest first."""

    async def search(self, tenant: str, selection: Selection, after: str | None = None, limit: int = PAGE) -> Found:
        """Current records, the newest first."""

    async def in_bulk(self, tenant: str, deed: Deed, order: Order) -> Tally: ...

    async def reviews(self, tenant: str | None, agent: str | None, after: int = 0) -> Page:
        """The flows that wait for a person."""

    async def answer(self, tenant: str | None, dfid: str, verdict: Verdict, answer: Answer) -> Answered:
        """Returning promises that this answer is the flow's, and cannot be lost. The gate may still refuse it."""

    async def breakers(self, tenant: str | None) -> list[Breaker]: ...

    async def set_breaker(
        self, tenant: str, agent: str, *, is_open: bool, by: str, reason: str, to_review: bool = False
    ) -> Breaker: ...

    async def alerts(self, tenant: str | None, since: datetime, after: int = 0) -> AlertPage: ...

    async def carry(self) -> None:
        """With no server running, take waiting flows as far as they can go. A server does that by itself."""


async def sole_tenant(api: Api, how_to_name: str) -> str:
    """The tenant that is meant when none is named."""
    tenants = (await api.setup()).tenants
    if not tenants:
        raise UsageError("no contracts have been applied; name a folder with --contracts, or run `airlock apply`")
    if len(tenants) > 1:
        raise UsageError(f"there are several tenants ({', '.join(tenants[:10])}); name one with {how_to_name}")
    return tenants[0]

"""Reverses a selection of executed decisions, a page at a time. Each page is one audited transaction."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from airlock.adapters.store import audit, spot_checks
from airlock.adapters.store.journal import Dispatch
from airlock.domain.errors import UsageError
from airlock.domain.grouping import grouped
from airlock.domain.numbers import UNROUNDED, as_decimal, is_number
from airlock.domain.record import Record
from airlock.domain.selection import Selection
from airlock.domain.status import Status
from airlock.domain.values import signed
from airlock.operations.api import Api, LocalApi
from airlock.operations.decisions import find
from airlock.operations.operation import operation
from airlock.operations.review import reversals
from airlock.operations.review.answers import after_verdict
from airlock.operations.review.obstacles import Obstacle
from airlock.operations.review.reversals import Request, Reversal
from airlock.operations.roles import OPERATORS
from airlock.operations.selecting import require_a_filter

AT_ONCE = 500


class ReversalRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    selection: Selection
    by: str = ""
    note: str = ""
    release: bool = False
    """The next flow with a decision's `once_per` key needs no approval."""
    dry_run: bool = False
    after: str | None = None
    """The `next` of the page before."""


class Total(Struct, frozen=True):
    agent: str
    action: str
    count: int
    sums: dict[str, Decimal]
    """Of each numeric parameter."""

    @property
    def written_sums(self) -> str:
        return "; ".join(f"{name} {amount.normalize(UNROUNDED):,f}" for name, amount in self.sums.items())


class PassedOver(Struct, frozen=True, gc=False):
    dfid: str
    why: str
    detail: str
    reversal: str | None = None
    """The flow that was to reverse it, if there is one."""


class ReversalPage(Struct, frozen=True):
    dry_run: bool
    reversals: dict[str, str]
    """A decision's DFID -> that of the reversal which was started for it, or would be. The gate may still refuse it."""
    totals: list[Total]
    """Of those decisions."""
    passed_over: list[PassedOver]
    unknown: int
    """On how many decisions `where` could not be evaluated. They are not selected."""
    next: str | None


@operation("POST /decisions/reverse", OPERATORS, releases_flows=True)
async def reverse_in_bulk(api: LocalApi, tenant: str, body: ReversalRequest) -> ReversalPage:
    """Reverse the next 500 executed decisions that are selected, the newest first. None is reversed twice."""
    page, dispatch = await asyncio.to_thread(_reverse_page, api, tenant, body)
    if dispatch:
        await after_verdict(api, tenant, None, dispatch)
    return page


async def reversal_pages(api: Api, tenant: str, request: ReversalRequest) -> AsyncIterator[ReversalPage]:
    while True:
        yield (page := await reverse_in_bulk(api, tenant, request))
        if page.next is None:
            return
        request = replace(request, after=page.next)


def by_dfids(request: ReversalRequest, dfids: list[str]) -> Iterator[ReversalRequest]:
    """Requests for the decisions that a dry run has found, so that none is reversed that was not counted."""
    asked = request.selection
    for start in range(0, len(dfids), AT_ONCE):
        # The agent and the times only limit how much of the log is read.
        selection = Selection(
            dfids=dfids[start : start + AT_ONCE], agent=asked.agent, since=asked.since, until=asked.until
        )
        yield replace(request, selection=selection)


def added_up(totals: Iterable[Total]) -> list[Total]:
    """One total for each agent's action."""
    added = []
    for (agent, action), parts in sorted(grouped(totals, lambda each: (each.agent, each.action)).items()):
        sums: dict[str, Decimal] = {}
        for name, amount in (pair for part in parts for pair in part.sums.items()):
            sums[name] = UNROUNDED.add(sums.get(name, 0), amount)
        added.append(Total(agent, action, sum(part.count for part in parts), sums))
    return added


def _reverse_page(api: LocalApi, tenant: str, body: ReversalRequest) -> tuple[ReversalPage, Dispatch | None]:
    by = api.author(body.by or (api.caller.name if body.dry_run else ""))
    request = Request(by, body.note.strip() and signed("note", body.note), api.clock(), body.release)
    selection = _executed(body.selection)
    found = find(api, tenant, selection, body.after, AT_ONCE, with_reversals=bool(selection.dfids))
    prepared, dispatch = reversals.prepare(api, tenant, found.records, request), None
    ready = {dfid: each for dfid, each in prepared.items() if isinstance(each, Reversal)}
    obstacles = {dfid: each for dfid, each in prepared.items() if isinstance(each, Obstacle)}
    if ready and not body.dry_run:
        with api.journal.transaction() as transaction:
            lost, dispatch = reversals.start(api, transaction, list(ready.values()))
            obstacles |= lost
            if ready := {dfid: each for dfid, each in ready.items() if dfid not in lost}:
                entry = {"by": by.name, "key": by.key, "detail": request.note, "release": body.release or None}
                audit.note(transaction, tenant, "decisions.reverse", request.at, entry | {"dfids": list(ready)})
                spot_checks.count_verdicts(transaction, tenant, ready, request.at)
    page = ReversalPage(
        body.dry_run,
        {dfid: each.flow.dfid for dfid, each in ready.items()},
        added_up(_total_of(record) for record in found.records if record.dfid in ready),
        [PassedOver(dfid, each.kind, str(each), each.reversal) for dfid, each in obstacles.items()],
        found.unknown,
        found.next,
    )
    return page, dispatch


def _executed(selection: Selection) -> Selection:
    """A decision that is named by its DFID stays selected whatever it is, so that the answer says what is wrong."""
    require_a_filter(selection, "reverse")
    if selection.status not in (None, Status.EXECUTED) or selection.reason:
        raise UsageError(f"only executed decisions can be reversed, and none is {selection.reason or selection.status}")
    return selection if selection.dfids else replace(selection, status=Status.EXECUTED)


def _total_of(record: Record) -> Total:
    amounts = {name: as_decimal(value) for name, value in (record.params or {}).items() if is_number(value)}
    return Total(record.agent or "", record.action or "", 1, amounts)

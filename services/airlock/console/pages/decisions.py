"""Search, its export, and the reversal of what it has found."""

import asyncio
import time
from collections import Counter

from fastapi import Response
from msgspec.structs import replace

from airlock.adapters.decision_log.search import Count, Found
from airlock.console.pages.downloads import download
from airlock.console.pages.filters import filters_of
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, ByReviewer, Visit
from airlock.console.pages.words import counted
from airlock.console.spreadsheet import HEADING, rows_of
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.errors import AirlockError, Conflict, Unavailable, UsageError
from airlock.domain.selection import Selection
from airlock.domain.status import Reason, Status
from airlock.operations import decisions
from airlock.operations.bulk_reversal import ReversalPage, ReversalRequest, added_up, by_dfids, reversal_pages
from airlock.operations.decisions import DFID
from airlock.operations.operation import Cursor
from airlock.operations.selecting import require_a_filter

router = pages("/t/{tenant}")

_ROWS = 50
_MOST = 10_000
"""To export or to reverse."""
_SECONDS_FOR_ROWS, _SECONDS_WITH_A_TOTAL, _SECONDS_ON_REQUEST = 0.3, 0.7, 30
_LEAST_SECONDS = 0.05


async def _selection(visit: Visit) -> Selection:
    return await asyncio.to_thread(decisions.with_dfids, visit.api, visit.tenant, filters_of(visit, Selection))


def _query(visit: Visit) -> dict[str, str]:
    names = (*Selection.__struct_fields__, "only_decided")
    return {name: value for name, value in visit.request.query_params.items() if name in names}


@router.get("/decisions")
async def search_page(
    visit: ByReviewer, text: str = "", after: str | None = None, only_decided: bool = False, count: bool = False
) -> Response:
    api, tenant, as_of, began = visit.api, visit.tenant, visit.api.clock(), time.monotonic()
    selection, found, total = Selection(), Found([], None), None
    try:
        selection = await _selection(visit)
        found = await asyncio.to_thread(
            decisions.find, api, tenant, selection, after, _ROWS, only_decided=only_decided, seconds=_SECONDS_FOR_ROWS
        )
        total = Count(len(found.records), is_exact=not (after or found.next))
        seconds = (_SECONDS_ON_REQUEST if count else _SECONDS_WITH_A_TOTAL) - (time.monotonic() - began)
        if not total.is_exact and seconds > _LEAST_SECONDS:
            total = await asyncio.to_thread(decisions.count, api, tenant, selection, only_decided, seconds)
    except (UsageError, Unavailable) as error:
        visit = visit.refused(visit.error or error)
    if not visit.error and len(found.records) <= 1 and DFID.fullmatch(dfid := text.strip().lower()):
        return go_to(visit.url(f"decisions/{dfid}"))
    return visit.show(
        "search.html",
        found=found,
        total=total,
        query=_query(visit),
        may_reverse=selection != Selection() and any(each.status is Status.EXECUTED for each in found.records),
        as_of=to_micros(as_of),
        statuses=Status,
        reasons=Reason,
    )


@router.get("/decisions.csv")
async def export(visit: ByReviewer, only_decided: bool = False) -> Response:
    parts, count = [HEADING], 0
    try:
        selection = await _selection(visit)
        async for found in decisions.pages_of(visit.api, visit.tenant, selection, only_decided=only_decided):
            if (count := count + len(found.records)) > _MOST:
                raise UsageError(f"more than {_MOST:,} fit; narrow the search, or use `airlock decisions list --csv`")
            parts.append(rows_of(found.records))
    except UsageError as error:
        return await search_page(visit.refused(error), only_decided=only_decided)
    return download(b"".join(parts), "decisions.csv", "text/csv")


@router.post("/decisions/reverse")
async def reverse(visit: ByOperator, as_of: Cursor = 0) -> Response:
    """`as_of` is when they searched. What was decided since is left alone."""
    api, tenant, form, now = visit.api, visit.tenant, visit.form, visit.api.clock()
    try:
        require_a_filter(selection := await _selection(visit), "reverse")
        until = min(filter(None, (selection.until, as_of and from_micros(min(as_of, to_micros(now))), now)))
        request = ReversalRequest(
            selection=replace(selection, until=until),
            by=visit.session.name,
            note=form.get("note", ""),
            release="release" in form,
        )
        planned = await _planned(visit, request)
        if not (dfids := [dfid for page in planned for dfid in page.reversals]):
            raise Conflict(f"none of these can be reversed. {_passed_over(planned)}".strip())
        question, undone = f"Reverse {counted(len(dfids), 'decision')}?", _totals(planned)
        if asked := visit.ask_first(question, f"{undone} {_passed_over(planned)}", "Reverse them", len(dfids)):
            return asked
        done = [page for part in by_dfids(request, dfids) async for page in reversal_pages(api, tenant, part)]
    except AirlockError as error:
        return await search_page(visit.refused(error))
    await api.carry()
    started, rest = sum(len(page.reversals) for page in done), _passed_over(done)
    notice = f"You asked for {counted(started, 'reversal')}. Each passes the gate, and may need a review. {rest}"
    latest = visit.url("decisions", since=f"{now:%Y-%m-%dT%H:%M}")
    return go_to(visit.url("decisions", **_query(visit)), notice.strip(), latest, is_a_warning=bool(rest))


async def _planned(visit: Visit, request: ReversalRequest) -> list[ReversalPage]:
    planned = []
    async for page in reversal_pages(visit.api, visit.tenant, replace(request, dry_run=True)):
        planned.append(page)
        if sum(len(each.reversals) + len(each.passed_over) for each in planned) > _MOST:
            raise UsageError(f"more than {_MOST:,} fit; narrow the search, or use `airlock decisions reverse`")
    return planned


def _totals(planned: list[ReversalPage]) -> str:
    totals = added_up(total for page in planned for total in page.totals)
    parts = (f"{t.count:,} × {t.action} of {t.agent}" + (f" ({t.written_sums})" if t.sums else "") for t in totals)
    return f"This undoes, for good: {'; '.join(parts)}."


def _passed_over(listed: list[ReversalPage]) -> str:
    counts = Counter(each.why for page in listed for each in page.passed_over)
    return " ".join(f"Passed over {counted(number, 'decision')}: {why}." for why, number in counts.items())

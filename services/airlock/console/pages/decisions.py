"""Search, and dead letters."""

from fastapi import Response
from fastapi.datastructures import QueryParams

from airlock.adapters.decision_log.search import Found
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByReviewer, Visit
from airlock.console.requests import struct_in
from airlock.console.spreadsheet import HEADING, rows_of
from airlock.domain.errors import UsageError
from airlock.domain.selection import Selection
from airlock.domain.status import Reason, Status
from airlock.operations.decisions import DFID, pages_of, search

router = pages("/t/{tenant}")

_ROWS = 50
_MOST_EXPORTED = 10_000


def _selection(visit: Visit) -> Selection:
    """A browser sends a time with neither seconds nor an offset, and the form says that it is in UTC."""
    query = {name: value.strip() for name, value in visit.request.query_params.items()}
    query |= {name: f"{query[name]}:00Z" for name in ("since", "until") if query.get(name)}
    return struct_in(QueryParams(query), Selection, ignoring=("tenant", "after", "limit"))


@router.get("/decisions")
async def search_page(visit: ByReviewer, text: str = "", after: str | None = None) -> Response:
    try:
        found = await search(visit.api, visit.tenant, _selection(visit), after, _ROWS)
    except UsageError as error:
        visit, found = visit.refused(error), Found([], None)
    if not found.records and DFID.fullmatch(dfid := text.strip().lower()):
        return go_to(visit.url(f"decisions/{dfid}"))
    known = {name: value for name, value in visit.request.query_params.items() if name in Selection.__struct_fields__}
    return visit.show("search.html", found=found, query=known, statuses=Status, reasons=Reason)


@router.get("/decisions.csv")
async def export(visit: ByReviewer) -> Response:
    parts, count = [HEADING], 0
    async for found in pages_of(visit.api, visit.tenant, _selection(visit)):
        if (count := count + len(found.records)) > _MOST_EXPORTED:
            raise UsageError(
                f"more than {_MOST_EXPORTED:,} fit; narrow the search, or use `airlock decisions list --csv`"
            )
        parts.append(rows_of(found.records))
    headers = {"Content-Disposition": 'attachment; filename="decisions.csv"', "Cache-Control": "no-store"}
    return Response(b"".join(parts), headers=headers, media_type="text/csv")


@router.get("/dead")
async def dead_letters(visit: ByReviewer, job: str = "", after: str | None = None) -> Response:
    selection = Selection(status=Status.DEAD, job=job.strip() or None)
    found = await search(visit.api, visit.tenant, selection, after, _ROWS)
    return visit.show("dead.html", found=found, job=selection.job)

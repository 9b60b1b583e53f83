"""Search, dead letters, and a decision's timeline."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.datastructures import QueryParams

from airlock.console.api import pages_of
from airlock.console.operations.finding import DFID
from airlock.console.pages.forms import answer_in
from airlock.console.pages.visit import ByReviewer, Visit, go_to
from airlock.console.requests import selection_in
from airlock.console.spreadsheet import HEADING, rows_of
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.selection import Selection
from airlock.flow.status import Reason, Status
from airlock.log.search import Found
from airlock.review.hindsight import Look

router = APIRouter(prefix="/t/{tenant}")

_ROWS = 50
_MOST_EXPORTED = 10_000
_SECONDS_FOR_A_REVERSAL = 5


def _selection(visit: Visit) -> Selection:
    """A browser sends a time with neither seconds nor an offset, and the form says that it is in UTC."""
    query = {name: value.strip() for name, value in visit.request.query_params.items()}
    return selection_in(QueryParams(query | {n: f"{query[n]}:00Z" for n in ("since", "until") if query.get(n)}))


@router.get("/decisions")
async def search(visit: ByReviewer, text: str = "", after: str | None = None) -> Response:
    try:
        found = await visit.api.search(visit.tenant, _selection(visit), after, _ROWS)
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
async def dead_letters(visit: ByReviewer, after: str | None = None) -> Response:
    return visit.show(
        "dead.html", found=await visit.api.search(visit.tenant, Selection(status=Status.DEAD), after, _ROWS)
    )


@router.get("/decisions/{dfid}")
async def decision(visit: ByReviewer, dfid: str, answered: int = 0, owner: str = "") -> Response:
    history, said = await asyncio.gather(visit.api.history(visit.tenant, dfid), visit.api.verdicts(visit.tenant, dfid))
    record, later = history[-1], [each for each in said if each.occasion != "escalation"]
    agent = visit.agent_of(record)
    return visit.show("decision.html", record=record, agent=agent, later=later, answered=answered, owner=owner)


@router.post("/decisions/{dfid}/{look}")
async def look_back(visit: ByReviewer, dfid: str, look: Look) -> Response:
    api = visit.api
    agent = visit.agent_of((await api.history(visit.tenant, dfid))[-1])
    try:
        said = await api.look_back(
            visit.tenant, dfid, look, answer_in(visit.form, visit.session.name, agent, api.clock())
        )
    except AirlockError as error:
        return await decision(visit.refused(error), dfid)
    if said.reversal and (await api.awaited(visit.tenant, [said.reversal], _SECONDS_FOR_A_REVERSAL))[0]:
        return go_to(visit.url(f"decisions/{said.reversal}"))
    return go_to(visit.url("reviews" if said.occasion == "spot check" else f"decisions/{dfid}"))

"""Dead letters: reading them, and redriving or dropping one, some or all."""

import asyncio
from typing import Any, Literal

from fastapi import Response

from airlock.adapters.store.dead_letters import Chosen
from airlock.console.pages.downloads import download
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, ByReviewer, Visit
from airlock.console.pages.words import counted
from airlock.domain.errors import AirlockError, Conflict, NotFound, UsageError
from airlock.domain.record import waiting_record
from airlock.domain.status import Reason
from airlock.operations import dead
from airlock.operations.dead import Drop, Redrive, Redriven
from airlock.operations.decisions import DFID
from airlock.operations.operation import MAX_EVENTS, Cursor

router = pages("/t/{tenant}/dead")

_ROWS = 50
_CONSEQUENCES = {
    "redrive": "Those that fit the applied contracts now are decided, and may act. The others stay.",
    "drop": "What is dropped is never decided, and cannot be redriven.",
}


@router.get("")
async def dead_letters(visit: ByReviewer, reason: Reason | None = None, job: str = "", after: Cursor = 0) -> Response:
    api, tenant, of_job = visit.api, visit.tenant, job.strip() or None
    page = await dead.list_dead(api, tenant, reason, after, of_job, _ROWS)
    count = await asyncio.to_thread(dead.count_dead, api, Chosen(tenant, job=of_job))
    total = count.by_reason.get(reason, 0) if reason else sum(count.by_reason.values())
    return visit.show("dead.html", page=page, count=count, total=total, reason=reason, job=of_job)


@router.get("/{dfid}")
async def letter(visit: ByReviewer, dfid: str) -> Response:
    if not (row := await asyncio.to_thread(dead.letter, visit.api, visit.tenant, dfid)):
        if visit.error:
            raise visit.error
        return go_to(visit.url(f"decisions/{dfid}"))
    return visit.show("dead_letter.html", record=waiting_record(row.flow, row.since), size=len(row.flow.raw or b""))


@router.get("/{dfid}/bytes")
async def its_bytes(visit: ByReviewer, dfid: str) -> Response:
    if not (row := await asyncio.to_thread(dead.letter, visit.api, visit.tenant, dfid)) or row.flow.raw is None:
        raise NotFound(f"no dead letter has the DFID {dfid} and bytes of its own")
    return download(row.flow.raw, f"{dfid}.bin", "application/octet-stream")


@router.post("/{ending}")
async def end(
    visit: ByOperator,
    ending: Literal["redrive", "drop"],
    reason: Reason | None = None,
    job: str = "",
    up_to: Cursor | None = None,
    one: str = "",
) -> Response:
    """It takes `one`, or all that were listed `up_to` a place, or else those that are ticked."""
    api, tenant = visit.api, visit.tenant
    try:
        dfids = [] if up_to is not None else _named(visit, one)
        chosen = Chosen(tenant, reason, job or None, dfids, up_to)
        count = sum((await asyncio.to_thread(dead.count_dead, api, chosen)).by_reason.values())
        if count < max(1, len(dfids)):
            raise Conflict("nothing was done, since someone has just redriven or dropped what you chose, or some of it")
        verb, letters = ending.capitalize(), counted(count, "dead letter")
        if question := visit.ask_first(f"{verb} {letters}?", _CONSEQUENCES[ending], f"{verb} {letters}", count):
            return question
        order: dict[str, Any] = {"reason": reason, "job": chosen.job, "dfids": dfids, "up_to": up_to}
        order["by"] = visit.session.name
        if ending == "drop":
            dropped = await dead.drop(api, tenant, Drop(**order, all=True, note=visit.form.get("note", "")))
            notice, is_a_warning = f"Dropped {counted(dropped.dropped, 'dead letter')}.", False
        else:
            result = await dead.redrive(api, tenant, Redrive(**order))
            notice, is_a_warning = _outcome(result), bool(result.still_dead)
    except AirlockError as error:
        refused = visit.refused(error)
        return await (letter(refused, one) if one else dead_letters(refused, reason, job))
    await api.carry()
    return go_to(visit.url("dead", reason=reason, job=job), notice, is_a_warning=is_a_warning)


def _named(visit: Visit, one: str) -> list[str]:
    dfids = [one] if one else [name.removeprefix("letter.") for name in visit.form if name.startswith("letter.")]
    if not (0 < len(dfids) <= MAX_EVENTS and all(map(DFID.fullmatch, dfids))):
        raise UsageError("tick the dead letters that you mean")
    return dfids


def _outcome(result: Redriven) -> str:
    return " ".join([f"Redrove {counted(result.redriven, 'dead letter')}.", *result.remarks()])

"""Reading decisions."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from airlock.adapters.decision_log import search as log_search
from airlock.adapters.decision_log.search import SECONDS_FOR_A_PAGE, Count, Found
from airlock.adapters.decision_log.summary import Summary, summarise
from airlock.adapters.store import flows
from airlock.adapters.store.flows import FlowRow
from airlock.domain.errors import NotFound, Unavailable
from airlock.domain.record import Record
from airlock.domain.selection import Selection
from airlock.operations.api import Api, LocalApi
from airlock.operations.operation import MAX_EVENTS, PAGE, Limit, operation
from airlock.operations.retention import expired_record
from airlock.operations.roles import EVERYONE, VIEWERS
from airlock.operations.selecting import ContentFilter, trip_period

DFID = re.compile(r"[0-9a-f]{32}")
_START_OF_A_DFID = re.compile(r"[0-9a-f]{4,32}")
_UNLIKELY_BY_CHANCE = 8


class Dfids(Struct, frozen=True, forbid_unknown_fields=True):
    dfids: Annotated[list[str], Meta(max_length=MAX_EVENTS)]


class Progress(Struct, frozen=True, gc=False):
    """A flow's status in the store. The log has the whole record, a moment later."""

    status: str | None
    reason: str | None
    decided_by: str | None


@operation("GET /decisions/{dfid}", EVERYONE)
async def decision(api: LocalApi, tenant: str | None, dfid: str) -> Record:
    """A flow's current record."""
    return (await history(api, tenant, dfid))[-1]


@operation("GET /decisions/{dfid}/history", EVERYONE)
async def history(api: LocalApi, tenant: str | None, dfid: str) -> list[Record]:
    """Every record of a flow, the oldest first."""
    require_dfid(dfid)
    if records := await asyncio.to_thread(api.log.history, dfid, tenant):
        return records
    if flow_row := (await asyncio.to_thread(_flow_rows, api, tenant, [dfid])).get(dfid):
        if record := (await list_records(api, flow_row.tenant, Dfids([dfid])))[0]:
            return [record]
        raise NotFound(f"{dfid} was accepted and is still on its way; it has no record yet")
    raise NotFound(f"no decision has the DFID {dfid}")


@operation("POST /decisions/records", EVERYONE)
def list_records(api: LocalApi, tenant: str, body: Dfids) -> list[Record | None]:
    """The current record of each of these flows, or null while it has none."""
    return list(map(current_records(api, tenant, _flow_rows(api, tenant, body.dfids)).get, body.dfids))


def current_records(api: LocalApi, tenant: str, known: Mapping[str, FlowRow]) -> dict[str, Record]:
    """Of those flows whose latest record the log has, or has dropped for its age."""
    times = {dfid: row.at for dfid, row in known.items() if row.at is not None}
    logged = latest_records(api, tenant, times)
    current = {dfid: record for dfid, record in logged.items() if record.seq >= known[dfid].seq}
    if missing := times.keys() - current.keys():
        kept_for = api.contract_cache.tenant(tenant).retention.log
        current |= {d: r for d in missing if (r := expired_record(d, known[d], kept_for, api.clock()))}
    return current


@operation("POST /decisions/progress", EVERYONE)
def list_progress(api: LocalApi, tenant: str, body: Dfids) -> list[Progress]:
    """Just their statuses, which need no log."""
    rows = map(_flow_rows(api, tenant, body.dfids).get, body.dfids)
    return [Progress(r.status, r.reason, r.decided_by) if r else Progress(None, None, None) for r in rows]


@operation("GET /decisions", VIEWERS)
def search(
    api: LocalApi,
    tenant: str,
    selection: Selection,
    after: str | None = None,
    limit: Limit = PAGE,
    only_decided: bool = False,
) -> Found:
    """Current records, the newest first. `only_decided` leaves out jobs' rows that were cancelled or are repeats."""
    return find(api, tenant, with_dfids(api, tenant, selection), after, min(limit, PAGE), only_decided=only_decided)


@operation("GET /summary", VIEWERS)
def summary(api: LocalApi, tenant: str, agent: str | None = None) -> Summary:
    """Outcomes, judgment surface and cost, by week and by day."""
    trip_period(api, tenant, Selection(agent=agent))
    return summarise(api.log, tenant, agent, api.clock().date())


def find(
    api: LocalApi,
    tenant: str,
    selection: Selection,
    after: str | None,
    limit: int,
    *,
    with_reversals: bool = True,
    only_decided: bool = False,
    seconds: float = SECONDS_FOR_A_PAGE,
) -> Found:
    """One page of a search."""
    period, content = trip_period(api, tenant, selection), ContentFilter(api, tenant, selection)

    def accepts(record: Record) -> bool:
        return (with_reversals or not (record.reverses or record.is_of_a_reversal)) and content.accepts(record)

    found = log_search.search(
        api.log, tenant, selection, period, after, limit, accepts, only_decided=only_decided, seconds=seconds
    )
    return replace(found, unknown=content.unknown)


def with_dfids(api: LocalApi, tenant: str, selection: Selection) -> Selection:
    """Take its text for the start of a DFID, if it is one. A short one may be an amount, so as a word it goes first.

    Commands that act in bulk do not do this, since nothing may be changed for a likeness by chance.
    """
    start = (selection.text or "").strip().lower()
    if selection.dfids or not _START_OF_A_DFID.fullmatch(start):
        return selection
    dfids = log_search.dfids_starting(api.log, tenant, start, MAX_EVENTS)
    if not dfids or (len(start) < _UNLIKELY_BY_CHANCE and find(api, tenant, selection, None, 1).records):
        return selection
    return replace(selection, text=None, dfids=dfids)


def count(api: LocalApi, tenant: str, selection: Selection, only_decided: bool, seconds: float) -> Count:
    """How many a search has in all, as far as can be told in this time."""
    if selection.where is None:
        period = trip_period(api, tenant, selection)
        return log_search.count(api.log, tenant, selection, period, only_decided, seconds)
    number, after, deadline = 0, None, time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        found = find(api, tenant, selection, after, PAGE, only_decided=only_decided, seconds=left)
        number += len(found.records)
        if (after := found.next) is None:
            return Count(number, is_exact=True)
    return Count(number, is_exact=False)


async def pages_of(
    api: Api, tenant: str, selection: Selection, limit: int = 0, *, only_decided: bool = False
) -> AsyncIterator[Found]:
    """The pages of a search, up to `limit` records or, with 0, to its end. There is always a first page."""
    count, after = 0, None
    while True:
        size = min(limit - count, PAGE) if limit else PAGE
        yield (found := await search(api, tenant, selection, after, size, only_decided))
        count, after = count + len(found.records), found.next
        if after is None or 0 < limit <= count:
            return


async def wait_for_records(
    api: LocalApi, tenant: str, dfids: list[str], seconds: float, past: int = 0
) -> list[Record | None]:
    """Wait until each flow has a record with a `seq` above `past`. If the log is slow or down, some stay None."""
    records: list[Record | None] = [None] * len(dfids)
    with suppress(TimeoutError, Unavailable):
        async with asyncio.timeout(seconds):
            while True:
                records = await list_records(api, tenant, Dfids(dfids))
                if all(record and record.seq > past for record in records):
                    break
                await asyncio.sleep(0.1)
    return records


async def progress_after(api: LocalApi, dfid: str, seq: int, seconds: float) -> Progress | None:
    """Wait until the flow has moved on from this record. It asks only the store, so it works while the log is down."""
    with suppress(TimeoutError, Unavailable):
        async with asyncio.timeout(seconds):
            while True:
                if (row := (await asyncio.to_thread(_flow_rows, api, None, [dfid]))[dfid]).seq > seq:
                    return Progress(row.status, row.reason, row.decided_by)
                await asyncio.sleep(0.05)
    return None


def latest_records(api: LocalApi, tenant: str, times: dict[str, int]) -> dict[str, Record]:
    """`times` has when each flow took its status, which limits how much of the log is read."""
    return api.log.latest(tenant, times, (min(times.values()), max(times.values()))) if times else {}


def require_dfid(dfid: str) -> None:
    if not DFID.fullmatch(dfid):
        raise NotFound(f"{dfid!r:.80} is not a DFID; one is 32 hexadecimal digits, as `run --json` prints")


def _flow_rows(api: LocalApi, tenant: str | None, dfids: Sequence[str]) -> dict[str, FlowRow]:
    with api.store.reading() as transaction:
        rows = flows.look_up(transaction, filter(DFID.fullmatch, dfids))
    return {dfid: row for dfid, row in rows.items() if tenant in (None, row.tenant)}

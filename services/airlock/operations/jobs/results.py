"""What became of each row of a job, in the order of its input."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from msgspec import Struct
from pydantic import Field

from airlock.adapters.store import flows, job_inputs
from airlock.adapters.store.job_inputs import Row
from airlock.domain.codec import decode
from airlock.domain.errors import NotFound, Unavailable
from airlock.domain.flow import Json
from airlock.domain.job import MAX_ROWS
from airlock.domain.record import Record
from airlock.domain.values import UnsafeValue, guarded
from airlock.operations.api import Api, LocalApi
from airlock.operations.decisions import current_records
from airlock.operations.jobs.viewing import require_job
from airlock.operations.operation import MAX_EVENTS, operation
from airlock.operations.roles import EVERYONE

_PAGE_BYTES = 4 * 1024 * 1024
_WAIT_FOR_THE_LOG, _ASK_EVERY = 120, 0.25


class RowResult(Struct, frozen=True, gc=False):
    row: int
    id: str | None
    input: Json | None
    """The row's own columns. None if they cannot be read, or have been erased."""
    status: str | None
    """None while it is pending."""
    record: Record | None
    """For a moment after its status has changed, the log does not have the record yet."""


class ResultPage(Struct, frozen=True):
    rows: list[RowResult]
    columns: list[str]
    """Those of the whole input. Only the first page has them."""
    next: int | None
    """What to give as `after` for the next page."""


@operation("GET /jobs/{name}/results", EVERYONE)
def job_results(
    api: LocalApi, tenant: str, name: str, after: Annotated[int, Field(ge=0, le=MAX_ROWS)] = 0
) -> ResultPage:
    """The rows that follow row number `after`, each with its current record."""
    with api.reading(tenant) as transaction:
        job = require_job(api, transaction, tenant, name)
        if not job.input:
            raise NotFound(
                f"the rows of {name} are no longer kept; `airlock decisions list --job {name}` has its records"
            )
        rows = job_inputs.rows_from(transaction, tenant, job.input, after + 1, MAX_EVENTS, _PAGE_BYTES)
        known = flows.of_rows(transaction, tenant, name, after + 1, last := after + len(rows))
        columns = [] if after else job_inputs.columns_of(transaction, tenant, job.input)
    records = current_records(api, tenant, {flow.dfid: flow for flow in known.values()})
    found = ((row, known.get(row.number)) for row in rows)
    results = [_result(row, flow and flow.status, flow and records.get(flow.dfid)) for row, flow in found]
    return ResultPage(results, columns, last if last < job.total else None)


async def result_pages(api: Api, tenant: str, name: str) -> AsyncIterator[ResultPage]:
    """All the pages. Each row that has a status has its record."""
    after: int | None = 0
    while after is not None:
        for _ in range(int(_WAIT_FOR_THE_LOG / _ASK_EVERY)):
            page = await job_results(api, tenant, name, after)
            if all(each.record or not each.status for each in page.rows):
                break
            await api.carry()
            await asyncio.sleep(_ASK_EVERY)
        else:
            raise Unavailable(f"the log lacks records of rows after {after:,}; is the monitor running?")
        yield page
        after = page.next


def _result(row: Row, status: str | None, record: Record | None) -> RowResult:
    event: Any
    try:
        event = guarded(decode(row.event), "the row")
    except (msgspec.DecodeError, ValueError, RecursionError, UnsafeValue):
        event = None
    own_id, data = (event.get("id"), event.get("data")) if isinstance(event, dict) else (None, None)
    own_id = str(own_id) if isinstance(own_id, str | int) else None
    return RowResult(row.number, own_id, data if isinstance(data, dict) else None, status, record)

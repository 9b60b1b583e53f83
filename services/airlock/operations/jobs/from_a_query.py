"""Starts a job on a query's rows. They are first copied to a file, so that the database is soon let go."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from sqlalchemy import URL

from airlock.adapters.facts.exports import Export
from airlock.contract.problems import unknown
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.databases import database_url
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.job import MAX_ROWS
from airlock.domain.repeats import OnRepeats
from airlock.domain.values import UnsafeValue, guarded
from airlock.operations.api import LocalApi
from airlock.operations.jobs.from_a_file import check, start_from
from airlock.operations.jobs.starting import Start
from airlock.operations.jobs.steering import Limits
from airlock.operations.jobs.viewing import JobView
from airlock.operations.operation import operation
from airlock.operations.roles import OPERATORS
from airlock.pipeline.intake.cells import event_types
from airlock.pipeline.intake.files import EventFile, misnamed
from airlock.pipeline.intake.query_rows import QueryRows

_INPUT = "the query"


class Query(Limits, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    """The job's."""
    sql: str
    database: str
    """One of the tenant's `databases`. Its `read` URL is used."""
    type: str | None = None
    """The type of the events, if the tenant handles more than one."""
    id_column: str | None = None
    repeats: OnRepeats | None = None
    again: bool = False
    """Start it even though a job of another name had the same input."""


class Queried(Struct, frozen=True):
    job: JobView
    warnings: list[str]


@operation("POST /job-queries", OPERATORS)
async def start_job_from_query(api: LocalApi, tenant: str, body: Query) -> Queried:
    """Run one SELECT and start a job on its rows. With the name and the rows of a job that exists, resume that."""
    limits = {name: getattr(body, name) for name in Limits.__struct_fields__}
    check(start := Start(name=body.name, again=body.again, **limits))
    contracts = await asyncio.to_thread(api.contract_cache.tenant, tenant)
    types = event_types(contracts)
    rows = QueryRows(types, body.type, body.id_column)
    export = Export(body.database, _read_url(contracts, body.database), _checked(body.sql))
    with TemporaryDirectory(prefix="airlock-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "rows.jsonl")
        try:
            await asyncio.to_thread(_copy, export, rows, path)
        except asyncio.CancelledError:  # or the process could not end before the query has
            await asyncio.to_thread(export.cancel)
            raise
        file = await asyncio.to_thread(EventFile, path, types, rows.type, body.id_column, _INPUT)
        job = await start_from(api, tenant, file, start, body.repeats)
    return Queried(job, misnamed(_INPUT, rows.absent, rows.unread))


def _checked(sql: str) -> str:
    try:
        guarded(sql, _INPUT)  # a driver would cut it at a NUL
    except UnsafeValue as unsafe:
        raise UsageError(str(unsafe)) from None
    if not sql.strip():
        raise UsageError(f"{_INPUT} is empty")
    return sql


def _read_url(tenant: Tenant, database: str) -> URL:
    if not (address := tenant.readable.get(database)):
        if database in tenant.writable:
            raise UsageError(f"database {database} has no `read` URL in tenant.yaml, and a query uses no other")
        raise UsageError(f"--database: {unknown('database', database, tenant.readable)}")
    try:
        written = address.resolve()
    except UsageError as error:
        where = "of the process that runs the query: the console if there is a server, and otherwise this command"
        raise UsageError(f"database {database}: {error} {where}") from None
    return database_url(written, address.folder)


def _copy(export: Export, rows: QueryRows, path: Path) -> None:
    try:
        with path.open("wb") as file, export.opened() as (columns, found):
            rows.match(columns)
            for number, row in enumerate(found, 1):
                if number > MAX_ROWS:
                    raise UsageError(f"{_INPUT} gives more than the {MAX_ROWS:,} rows that a job may have; split it")
                file.write(rows.event(row) + b"\n")
    except OSError as error:
        raise AirlockError(f"the query's rows cannot be copied into {path.parent}: {error.strerror}") from None

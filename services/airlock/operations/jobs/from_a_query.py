"""Starts a job on a query's rows. They are first copied to a file, so that the database is soon let go."""

import asyncio
from collections.abc import Generator
from functools import partial

from msgspec import Struct
from sqlalchemy import URL

from airlock.adapters.facts.exports import Export
from airlock.contract.problems import unknown
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.databases import database_url
from airlock.domain.errors import UsageError
from airlock.domain.job import MAX_ROWS
from airlock.domain.values import UnsafeValue, guarded
from airlock.operations.api import LocalApi
from airlock.operations.jobs.from_records import Reading, start_on_a_copy
from airlock.operations.jobs.viewing import JobView
from airlock.operations.operation import operation
from airlock.operations.roles import OPERATORS
from airlock.pipeline.intake.cells import event_types
from airlock.pipeline.intake.files import misnamed
from airlock.pipeline.intake.query_rows import QueryRows

_INPUT = "the query"


class Query(Reading, frozen=True, kw_only=True, forbid_unknown_fields=True):
    sql: str
    database: str
    """One of the tenant's `databases`. Its `read` URL is used."""


class Queried(Struct, frozen=True):
    job: JobView
    warnings: list[str]


@operation("POST /job-queries", OPERATORS)
async def start_job_from_query(api: LocalApi, tenant: str, body: Query) -> Queried:
    """Run one SELECT and start a job on its rows. With the name and the rows of a job that exists, resume that."""
    contracts = await asyncio.to_thread(api.contract_cache.tenant, tenant)
    rows = QueryRows(event_types(contracts), body.type, body.id_column)
    export = Export(body.database, _read_url(contracts, body.database), _checked(body.sql))
    try:
        job = await start_on_a_copy(api, tenant, body, _INPUT, partial(_events, export, rows))
    except asyncio.CancelledError:  # or the process could not end before the query has
        await asyncio.to_thread(export.cancel)
        raise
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


def _events(export: Export, rows: QueryRows) -> Generator[bytes]:
    with export.opened() as (columns, found):
        rows.match(columns)
        for number, row in enumerate(found, 1):
            if number > MAX_ROWS:
                raise UsageError(f"{_INPUT} gives more than the {MAX_ROWS:,} rows that a job may have; split it")
            yield rows.event(row)

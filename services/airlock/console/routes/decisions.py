"""Routes that read decisions."""

from fastapi import Request

from airlock.console.api import PAGE, Progress
from airlock.console.requests import selection_in
from airlock.console.roles import EVERYONE, REVIEWERS
from airlock.console.routes.declaring import AnyTenant, Caller, Limit, Routes, Tenant
from airlock.console.wire import Dfids
from airlock.flow.record import Record
from airlock.flow.selection import Selection
from airlock.log.search import Found
from airlock.log.summary import Summary

route = Routes()


@route("GET /decisions/{dfid}", EVERYONE)
async def decision(api: Caller, tenant: AnyTenant, dfid: str) -> Record:
    """A flow's current record."""
    return (await api.history(tenant, dfid))[-1]


@route("GET /decisions/{dfid}/history", EVERYONE)
async def history(api: Caller, tenant: AnyTenant, dfid: str) -> list[Record]:
    """Every record of a flow, the oldest first."""
    return await api.history(tenant, dfid)


@route("POST /decisions/records", EVERYONE)
async def records(api: Caller, tenant: Tenant, body: Dfids) -> list[Record | None]:
    """The current record of each of these flows, or null while it has none."""
    return await api.decisions(tenant, body.dfids)


@route("POST /decisions/progress", EVERYONE)
async def progress(api: Caller, tenant: Tenant, body: Dfids) -> list[Progress]:
    """Just their statuses, which need no log."""
    return await api.progress(tenant, body.dfids)


@route("GET /decisions", REVIEWERS, query=Selection)
async def search(request: Request, api: Caller, tenant: Tenant, after: str | None = None, limit: Limit = PAGE) -> Found:
    """Current records, the newest first."""
    return await api.search(tenant, selection_in(request.query_params), after, limit)


@route("GET /summary", REVIEWERS)
async def summary(api: Caller, tenant: Tenant, agent: str | None = None) -> Summary:
    """Outcomes, judgment surface and cost, by week and by day."""
    return await api.summary(tenant, agent or None)

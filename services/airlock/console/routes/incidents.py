"""Routes for breakers, alerts, and waiting flows in bulk."""

from typing import Literal

from msgspec.structs import astuple
from pydantic import AwareDatetime

from airlock.console.roles import OPERATORS, REVIEWERS
from airlock.console.routes.declaring import AnyTenant, Caller, Cursor, Routes, Tenant
from airlock.console.wire import Reset
from airlock.control.breakers import Course
from airlock.control.bulk import Deed, Order, Tally
from airlock.store.alerts import AlertPage
from airlock.store.breakers import Breaker

route = Routes()


@route("POST /decisions/{deed}", OPERATORS)
async def in_bulk(api: Caller, tenant: Tenant, deed: Deed, body: Order) -> Tally:
    """Retry or cancel the waiting flows that are selected."""
    tally = await api.in_bulk(tenant, deed, body)
    await api.carry()
    return tally


@route("GET /breakers", REVIEWERS)
async def breakers(api: Caller, tenant: AnyTenant) -> list[Breaker]:
    """Each agent's breaker."""
    return await api.breakers(tenant)


@route("GET /breakers/curves", REVIEWERS)
async def curves(api: Caller, tenant: Tenant) -> dict[str, list[Course]]:
    """For each agent, the values that its monitors have had."""
    return await api.courses(tenant)


@route("POST /breakers/{agent}/{change}", OPERATORS)
async def set_breaker(
    api: Caller, tenant: Tenant, agent: str, change: Literal["trip", "reset"], body: Reset
) -> Breaker:
    """Stop an agent, or let it go on."""
    by, reason, to_review = astuple(body)
    breaker = await api.set_breaker(tenant, agent, is_open=change == "trip", by=by, reason=reason, to_review=to_review)
    await api.carry()
    return breaker


@route("GET /alerts", REVIEWERS)
async def alerts(api: Caller, tenant: AnyTenant, since: AwareDatetime, after: Cursor = 0) -> AlertPage:
    """The oldest first."""
    return await api.alerts(tenant, since, after)

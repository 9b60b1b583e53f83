"""Routes for publishers."""

import asyncio
from datetime import timedelta

from fastapi import Request

from airlock.console.api import Setup
from airlock.console.requests import body_of, events_in
from airlock.console.roles import EVERYONE, OPERATORS, PUBLISHERS, REVIEWERS
from airlock.console.routes.declaring import Caller, Cursor, Routes, Tenant
from airlock.console.wire import Accepted
from airlock.control.dead import DeadPage, Redrive, Redriven
from airlock.flow.clock import parse_duration
from airlock.flow.errors import UsageError
from airlock.flow.flow import Json
from airlock.flow.status import Reason
from airlock.flow.tracing import TRACEPARENT, traceparent_in
from airlock.intake.cells import EventTypes
from airlock.intake.formats import cloudevents

route = Routes()

_LONGEST_WAIT = timedelta(minutes=1)


@route("POST /events", PUBLISHERS, 202, body=Json | list[Json])
async def submit(request: Request, api: Caller, tenant: Tenant, wait: str | None = None) -> Accepted:
    """One event, an array, JSON Lines, or CloudEvents in any mode. Once this has answered, none can be lost.

    `wait=5s` adds the decisions.
    """
    patience = _patience(wait)
    await api.require_room(tenant)
    body, origin = await body_of(request), cloudevents.of_http(request.headers.items())
    events = [body] if origin else await asyncio.to_thread(events_in, body, request.headers.get("content-type", ""))
    receipts = await api.submit(tenant, events, traceparent_in(request.headers.get(TRACEPARENT)), origin)
    dfids = [receipt.dfid for receipt in receipts]
    decisions = await api.awaited(tenant, dfids, patience.total_seconds()) if patience else None
    return Accepted(dfids, [receipt.repeat for receipt in receipts], receipts, decisions)


@route("GET /dead", REVIEWERS)
async def dead(api: Caller, tenant: Tenant, reason: Reason | None = None, after: Cursor = 0) -> DeadPage:
    """The dead letters that have not been redriven, the oldest first."""
    return await api.dead(tenant, reason, after)


@route("POST /dead/redrive", OPERATORS)
async def redrive(api: Caller, tenant: Tenant, body: Redrive) -> Redriven:
    """Offer dead letters to intake again. Those that still do not fit stay as they are."""
    return await api.redrive(tenant, body)


@route("GET /setup", EVERYONE)
async def setup(api: Caller) -> Setup:
    """The tenants that this key may name."""
    return await api.setup()


@route("GET /event-types", EVERYONE)
async def event_types(api: Caller, tenant: Tenant) -> EventTypes:
    """Each type that the tenant handles, with its fields."""
    return await api.event_types(tenant)


def _patience(wait: str | None) -> timedelta | None:
    try:
        return min(parse_duration(wait), _LONGEST_WAIT) if wait else None
    except ValueError as error:
        raise UsageError(f"wait: {error}") from None

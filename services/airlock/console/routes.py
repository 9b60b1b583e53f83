"""The routes under /v1. Every one needs a key."""

import asyncio
import hmac
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from msgspec.structs import astuple
from pydantic import AwareDatetime

from airlock.console.api import PAGE, sole_tenant
from airlock.console.operations import Operations
from airlock.console.requests import answer, body_of, events_in, parsed, selection_in
from airlock.console.wire import Accepted, Dfids, Reset, Signature, Unauthorized
from airlock.contract.bundle import Bundle
from airlock.control.bulk import Deed, Order
from airlock.flow.clock import parse_duration
from airlock.flow.errors import NotFound, Unavailable, UsageError
from airlock.flow.flow import Verdict
from airlock.flow.record import Record
from airlock.flow.tracing import TRACEPARENT, traceparent_in
from airlock.review.verdicts import Answer

Cursor = Annotated[int, Query(ge=0, lt=2**63)]

Number = Annotated[int | None, Query(ge=0, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=PAGE)]

_LONGEST_WAIT = timedelta(minutes=1)


def routes(operations: Operations, keys: Mapping[str, str], default_tenant: str | None) -> APIRouter:
    """`keys` has each key under its name."""

    async def authorise(request: Request) -> str:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        names = [name for name, key in keys.items() if hmac.compare_digest(given.strip().encode(), key.encode())]
        if scheme.lower() != "bearer" or not names:
            raise Unauthorized("send `Authorization: Bearer KEY`, with the key in the server's operator.key")
        return names[0]

    async def named_tenant(tenant: str | None = None) -> str:
        """From the query or the server's settings. Never from an event."""
        return tenant or default_tenant or await sole_tenant(operations, "?tenant=")

    router = APIRouter(prefix="/v1", dependencies=[Depends(authorise)])
    Tenant = Annotated[str, Depends(named_tenant)]  # noqa: N806

    async def under_the_key(request: Request) -> Operations:
        return replace(operations, key=await authorise(request))

    Audited = Annotated[Operations, Depends(under_the_key)]  # noqa: N806

    @router.post("/events", status_code=202)
    async def submit(request: Request, tenant: Tenant, wait: str | None = None) -> Response:
        patience = _patience(wait)
        await operations.require_room(tenant)
        events = await asyncio.to_thread(events_in, await body_of(request), request.headers.get("content-type", ""))
        receipts = await operations.submit(tenant, events, traceparent_in(request.headers.get(TRACEPARENT)))
        dfids = [receipt.dfid for receipt in receipts]
        decisions = await _decided(operations, tenant, dfids, patience) if patience else None
        return answer(Accepted(dfids, [receipt.repeat for receipt in receipts], decisions), 202)

    @router.get("/decisions/{dfid}")
    async def decision(dfid: str, tenant: str | None = None) -> Response:
        return answer((await operations.history(tenant, dfid))[-1])

    @router.get("/decisions/{dfid}/history")
    async def history(dfid: str, tenant: str | None = None) -> Response:
        return answer(await operations.history(tenant, dfid))

    @router.post("/decisions/records")
    async def decisions(request: Request, tenant: Tenant) -> Response:
        return answer(await operations.decisions(tenant, (await parsed(request, Dfids)).dfids))

    @router.post("/decisions/progress")
    async def progress(request: Request, tenant: Tenant) -> Response:
        return answer(await operations.progress(tenant, (await parsed(request, Dfids)).dfids))

    @router.get("/decisions")
    async def search(request: Request, tenant: Tenant, after: str | None = None, limit: Limit = PAGE) -> Response:
        return answer(await operations.search(tenant, selection_in(request), after, limit))

    @router.post("/decisions/{deed}")
    async def in_bulk(request: Request, audited: Audited, tenant: Tenant, deed: Deed) -> Response:
        tally = await audited.in_bulk(tenant, deed, await parsed(request, Order))
        await operations.carry()
        return answer(tally)

    @router.get("/reviews")
    async def reviews(tenant: str | None = None, agent: str | None = None, after: Cursor = 0) -> Response:
        return answer(await operations.reviews(tenant, agent, after))

    @router.post("/reviews/{dfid}/{verdict}", status_code=202)
    async def review(
        request: Request, audited: Audited, dfid: str, verdict: Verdict, tenant: str | None = None
    ) -> Response:
        return answer(await audited.answer(tenant, dfid, verdict, await parsed(request, Answer)), 202)

    @router.get("/breakers")
    async def breakers(tenant: str | None = None) -> Response:
        return answer(await operations.breakers(tenant))

    @router.post("/breakers/{agent}/{change}")
    async def set_breaker(request: Request, audited: Audited, tenant: Tenant, agent: str, change: str) -> Response:
        if change not in ("trip", "reset"):
            raise NotFound("a breaker has the routes trip and reset")
        by, reason, to_review = astuple(await parsed(request, Reset))
        is_open = change == "trip"
        breaker = await audited.set_breaker(tenant, agent, is_open=is_open, by=by, reason=reason, to_review=to_review)
        await operations.carry()
        return answer(breaker)

    @router.get("/alerts")
    async def alerts(since: AwareDatetime, tenant: str | None = None, after: Cursor = 0) -> Response:
        return answer(await operations.alerts(tenant, since, after))

    @router.post("/revisions")
    async def apply(request: Request, audited: Audited, by: str | None = None) -> Response:
        return answer(await audited.apply(await parsed(request, list[Bundle]), by))

    @router.get("/revisions")
    async def revisions(tenant: Tenant, before: Number = None) -> Response:
        return answer(await operations.revisions(tenant, before))

    @router.get("/revisions/diff")
    async def compare(tenant: Tenant, old: Number = None, new: Number = None) -> Response:
        return answer(await operations.compare(tenant, old, new))

    @router.post("/revisions/{number}/rollback")
    async def roll_back(request: Request, audited: Audited, tenant: Tenant, number: int) -> Response:
        return answer(await audited.roll_back(tenant, number, *astuple(await parsed(request, Signature))))

    @router.get("/setup")
    async def setup() -> Response:
        return answer(await operations.setup())

    @router.get("/event-types")
    async def event_types(tenant: Tenant) -> Response:
        return answer(await operations.event_types(tenant))

    return router


def _patience(wait: str | None) -> timedelta | None:
    try:
        return min(parse_duration(wait), _LONGEST_WAIT) if wait else None
    except ValueError as error:
        raise UsageError(f"wait: {error}") from None


async def _decided(operations: Operations, tenant: str, dfids: list[str], patience: timedelta) -> list[Record | None]:
    """The events are accepted by now, so a log that is slow or down only leaves their records out."""
    records: list[Record | None] = [None] * len(dfids)
    with suppress(TimeoutError, Unavailable):
        async with asyncio.timeout(patience.total_seconds()):
            while not all(records := await operations.decisions(tenant, dfids)):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    return records

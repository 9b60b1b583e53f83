"""Routes for reviewers."""

from pydantic import AwareDatetime

from airlock.console.api import PAGE
from airlock.console.roles import REVIEWERS
from airlock.console.routes.declaring import AnyTenant, Caller, Limit, Routes, Tenant
from airlock.flow.flow import Verdict
from airlock.flow.record import Record
from airlock.review.desk import Answered
from airlock.review.hindsight import Look
from airlock.review.queue import Page, Whose
from airlock.review.statistics import Statistics
from airlock.review.verdicts import Answer
from airlock.store.verdicts import Said

route = Routes()


@route("GET /reviews", REVIEWERS)
async def reviews(
    api: Caller,
    tenant: AnyTenant,
    agent: str | None = None,
    owner: str | None = None,
    backlog: bool = False,
    after: str | None = None,
    limit: Limit = PAGE,
) -> Page:
    """The escalated flows that today's budget reaches or, with `backlog`, the rest. The highest stakes are first."""
    whose = Whose(agent=agent or None, owner=owner or None)
    return await api.reviews(tenant, whose, backlog=backlog, after=after, limit=limit)


@route("GET /reviews/spot-checks", REVIEWERS)
async def spot_checks(
    api: Caller, tenant: AnyTenant, agent: str | None = None, owner: str | None = None
) -> list[Record]:
    """Automatic decisions that were drawn at random, to be marked right or wrong."""
    return await api.spot_checks(tenant, Whose(agent=agent or None, owner=owner or None))


@route("GET /reviews/statistics", REVIEWERS)
async def statistics(api: Caller, tenant: Tenant, since: AwareDatetime) -> Statistics:
    """Signs of rubber-stamping for each reviewer, and override and error rates for each rule and model."""
    return await api.statistics(tenant, since)


@route("GET /reviews/verdicts", REVIEWERS)
async def reviewed(api: Caller, tenant: Tenant, agent: str, since: AwareDatetime) -> list[Said]:
    """All that people have said of an agent's flows since then, the oldest first."""
    return await api.reviewed(tenant, agent, since)


@route("POST /reviews/{dfid}/{verdict}", REVIEWERS, 202)
async def answer(api: Caller, tenant: AnyTenant, dfid: str, verdict: Verdict, body: Answer) -> Answered:
    """Answer an escalated flow. Of two answers at once, one gets 409."""
    return await api.answer(tenant, dfid, verdict, body)


@route("POST /decisions/{dfid}/{look}", REVIEWERS)
async def look_back(api: Caller, tenant: AnyTenant, dfid: str, look: Look, body: Answer) -> Said:
    """Mark an executed decision as right or wrong, or reverse it."""
    return await api.look_back(tenant, dfid, look, body)


@route("GET /decisions/{dfid}/verdicts", REVIEWERS)
async def verdicts(api: Caller, tenant: AnyTenant, dfid: str) -> list[Said]:
    """All that people have said of a flow, before it was executed and after."""
    return await api.verdicts(tenant, dfid)

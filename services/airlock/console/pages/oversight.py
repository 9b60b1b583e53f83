"""The overview, breakers, reviewers' figures and the audit trail."""

import asyncio
from datetime import timedelta

from fastapi import Response

from airlock.adapters.decision_log.summary import Summary
from airlock.console.pages import charts
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, ByReviewer
from airlock.domain.errors import AirlockError, Unavailable
from airlock.domain.status import Status
from airlock.operations import decisions
from airlock.operations.audit import list_audit
from airlock.operations.breakers import Change, Reset, change_breaker, list_breakers, list_curves
from airlock.operations.operation import Cursor
from airlock.operations.reports import list_classifiers
from airlock.operations.review.history import list_statistics
from airlock.operations.review.queue import list_reviews

router = pages("/t/{tenant}")

_REVIEWS_OF = timedelta(days=30)


@router.get("/")
async def overview(visit: ByReviewer) -> Response:
    api, tenant = visit.api, visit.tenant
    breakers, queue = await asyncio.gather(list_breakers(api, tenant), list_reviews(api, tenant, limit=0))
    try:
        summary = await decisions.summary(api, tenant)
    except Unavailable as outage:  # the queue and the breakers are in the store, and matter most just then
        visit, summary = visit.refused(outage), None
    drawn = _charts_of(summary) if summary and any(week.outcomes for week in summary.weeks) else None
    return visit.show("overview.html", summary=summary, charts=drawn, breakers=breakers, budget=queue.allowances[0])


def _charts_of(summary: Summary) -> dict[str, charts.Chart]:
    weeks, days = ({f"{each.start:%b %d}": each for each in periods} for periods in (summary.weeks, summary.days))
    surface = {k: {} if w.judgment_surface is None else {"judged": w.judgment_surface} for k, w in weeks.items()}
    outcomes = {k: {str(s): d.outcomes[s] for s in Status if s in d.outcomes} for k, d in days.items()}
    cost = {k: {"spent": d.cost_usd} if d.cost_usd else {} for k, d in days.items()}
    return {
        "surface": charts.bars(surface, "{:.0%}".format, 1),
        "outcomes": charts.bars(outcomes, charts.compact, 2),
        "cost": charts.bars(cost, "${:,.2f}".format, 0.02),
    }


@router.get("/breakers")
async def breakers(visit: ByReviewer) -> Response:
    api, tenant = visit.api, visit.tenant
    listed, histories, classifiers = await asyncio.gather(
        list_breakers(api, tenant), list_curves(api, tenant), list_classifiers(api, tenant)
    )
    open_first = sorted(listed, key=lambda breaker: (breaker.state != "open", not breaker.groups))
    return visit.show(
        "breakers.html", breakers=open_first, histories=histories, classifiers=classifiers, curve=charts.curve
    )


@router.post("/breakers/{agent}")
async def set_breaker(visit: ByOperator, agent: str) -> Response:
    form = visit.form
    try:
        body = Reset(visit.session.name, form.get("reason", ""), "to_review" in form, form.get("group") or None)
        change: Change = "reset" if form.get("change") == "reset" else "trip"
        await change_breaker(visit.api, visit.tenant, agent, change, body, form.get("trip"))
    except AirlockError as error:
        return await breakers(visit.refused(error))
    await visit.api.carry()
    return go_to(visit.url("breakers"))


@router.get("/reviewers")
async def reviewers(visit: ByReviewer) -> Response:
    statistics = await list_statistics(visit.api, visit.tenant, visit.api.clock() - _REVIEWS_OF)
    return visit.show("reviewers.html", statistics=statistics, days=_REVIEWS_OF.days)


@router.get("/audit")
async def audit(visit: ByOperator, before: Cursor = 0) -> Response:
    return visit.show("audit.html", trail=await list_audit(visit.api, visit.tenant, before=before))

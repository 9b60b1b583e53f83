"""The list of tenants, each one's overview, and reviewers' figures."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from fastapi import Response

from airlock.adapters.decision_log.summary import Summary
from airlock.console.pages import charts
from airlock.console.pages.rendering import render
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByReviewer, SignedIn, Visit
from airlock.domain.errors import Unavailable
from airlock.domain.status import Status
from airlock.operations import decisions
from airlock.operations.breakers import list_breakers
from airlock.operations.review.history import list_statistics
from airlock.operations.review.queue import list_reviews
from airlock.operations.tenants import setup
from airlock.operations.trouble import is_log_down, list_trouble

router = pages()

_REVIEWS_OF = timedelta(days=30)


@router.get("/")
async def tenants(visitor: SignedIn) -> Response:
    if len(names := (await setup(visitor.api)).tenants) == 1:
        return go_to(f"/t/{names[0]}/")
    permitted = set(names)
    every, is_down = await asyncio.gather(list_trouble(visitor.api, None), is_log_down(visitor.api))
    found = [each for each in every if each.tenant in permitted]
    troubled = sum(any(each.signs) for each in found)
    return render("tenants.html", visitor=visitor, tenants=found, troubled=troubled, is_log_down=is_down)


@router.get("/t/{tenant}/")
async def overview(visit: ByReviewer) -> Response:
    api, tenant = visit.api, visit.tenant
    breakers, queue, (trouble,), summary = await asyncio.gather(
        list_breakers(api, tenant), list_reviews(api, tenant, limit=0), list_trouble(api, tenant), _summary(visit)
    )
    drawn = _charts_of(summary) if summary and any(week.outcomes for week in summary.weeks) else None
    found = {"summary": summary, "charts": drawn, "breakers": breakers, "trouble": trouble}
    return visit.show("overview.html", budget=queue.allowances[0], **found)


async def _summary(visit: Visit) -> Summary | None:
    """None while the log is down. The rest of the overview is in the store, and matters most just then."""
    with suppress(Unavailable):
        return await decisions.summary(visit.api, visit.tenant)
    return None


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


@router.get("/t/{tenant}/reviewers")
async def reviewers(visit: ByReviewer) -> Response:
    statistics = await list_statistics(visit.api, visit.tenant, visit.api.clock() - _REVIEWS_OF)
    return visit.show("reviewers.html", statistics=statistics, days=_REVIEWS_OF.days)

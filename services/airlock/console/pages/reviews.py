"""The queue, and one review."""

import asyncio

from fastapi import Response

from airlock.console.pages.forms import answer_in
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByReviewer
from airlock.domain.errors import AirlockError, Unavailable
from airlock.domain.flow import Verdict
from airlock.domain.record import Record
from airlock.domain.status import TO_SETTLE
from airlock.operations.decisions import wait_for_records
from airlock.operations.review import answers
from airlock.operations.review.queue import escalated, list_reviews, list_spot_checks

router = pages("/t/{tenant}/reviews")

_ROWS = 50
_SECONDS_FOR_THE_OUTCOME = 5


@router.get("")
async def queue(
    visit: ByReviewer, owner: str = "", job: str = "", backlog: bool = False, after: str | None = None
) -> Response:
    api, tenant, of_job = visit.api, visit.tenant, job.strip() or None
    page = await list_reviews(api, tenant, owner=owner or None, backlog=backlog, after=after, limit=_ROWS, job=of_job)
    drawn: list[Record] = []
    try:
        drawn = [] if backlog or after else await list_spot_checks(api, tenant, owner=owner or None, job=of_job)
    except Unavailable as outage:  # they come from the log, which the rest does not need
        visit = visit.refused(outage)
    return visit.show(
        "queue.html", page=page, budget=page.allowances[0], drawn=drawn, owner=owner, job=of_job, backlog=backlog
    )


@router.get("/next")
async def next_review(visit: ByReviewer, owner: str = "", job: str = "") -> Response:
    first = (await list_reviews(visit.api, visit.tenant, owner=owner or None, limit=1, job=job.strip() or None)).records
    return go_to(visit.queue_url(f"reviews/{first[0].dfid}" if first else "reviews"))


@router.get("/{dfid}")
async def review(visit: ByReviewer, dfid: str) -> Response:
    if record := await asyncio.to_thread(escalated, visit.api, visit.tenant, dfid):
        agent, is_to_settle = visit.agent_of(record), record.reason in TO_SETTLE
        return visit.show("review.html", record=record, agent=agent, is_to_settle=is_to_settle)
    if visit.error:
        raise visit.error
    return go_to(visit.url(f"decisions/{dfid}"))


@router.post("/{dfid}/{verdict}")
async def answer(visit: ByReviewer, dfid: str, verdict: Verdict) -> Response:
    api, record = visit.api, await asyncio.to_thread(escalated, visit.api, visit.tenant, dfid)
    agent = visit.agent_of(record) if record else None
    try:
        answered = await answers.answer(
            api, visit.tenant, dfid, verdict, answer_in(visit.form, visit.session.name, agent, api.clock())
        )
    except AirlockError as error:
        return await review(visit.refused(error), dfid)
    (outcome,) = await wait_for_records(api, visit.tenant, [dfid], _SECONDS_FOR_THE_OUTCOME, past=answered.seq)
    return go_to(visit.queue_url(f"decisions/{dfid}" if outcome else "reviews", answered=answered.seq))

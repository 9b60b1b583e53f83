"""A decision's timeline, and verdicts on it after the act."""

import asyncio

from fastapi import Response
from msgspec.structs import replace

from airlock.console.pages import words
from airlock.console.pages.forms import answer_in
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByReviewer
from airlock.domain.errors import AirlockError, UsageError
from airlock.operations.decisions import decision, progress_after
from airlock.operations.review.history import list_verdicts
from airlock.operations.review.post_review import Look, look_back

router = pages("/t/{tenant}/decisions")

_SECONDS_FOR_A_REVERSAL = 5


@router.get("/{dfid}")
async def decision_page(visit: ByReviewer, dfid: str) -> Response:
    record, verdicts = await asyncio.gather(
        decision(visit.api, visit.tenant, dfid), list_verdicts(visit.api, visit.tenant, dfid)
    )
    later = [each for each in verdicts if each.occasion != "escalation"]
    return visit.show("decision.html", record=record, agent=visit.agent_of(record), later=later)


@router.post("/{dfid}/{look}")
async def verdict_form(visit: ByReviewer, dfid: str, look: Look) -> Response:
    api, record = visit.api, await decision(visit.api, visit.tenant, dfid)
    if look == "reverse":
        done = f"{record.action} ({words.values(record.params)})" if record.params else record.action
        if question := visit.ask_first("Reverse 1 decision?", f"This undoes {done}, for good.", "Reverse it"):
            return question
    try:
        if look == "wrong" and "action" not in visit.form:
            raise UsageError("choose what would have been right")
        given = answer_in(
            visit.form, visit.session.name, visit.agent_of(record), api.clock(), with_action=look == "wrong"
        )
        row = await look_back(
            api, visit.tenant, dfid, look, replace(given, release=given.release and look == "reverse")
        )
    except AirlockError as error:
        return await decision_page(visit.refused(error), dfid)
    here = visit.url(f"decisions/{dfid}")
    if row.reversal:
        outcome = words.outcome(await progress_after(api, row.reversal, 0, _SECONDS_FOR_A_REVERSAL))
        return go_to(here, f"You asked for its reversal. {outcome}", visit.url(f"decisions/{row.reversal}"))
    if row.occasion == "spot check":
        return go_to(visit.queue_url("reviews"), f"You marked the spot check {look}. Nothing was run.", here)
    return go_to(here, f"You marked it {look}. Nothing was run.")

"""Breakers: why they are open, stopping and resetting, and the backlog that drains afterwards."""

import asyncio

from fastapi import Response

from airlock.adapters.store.breakers import Breaker
from airlock.console.pages import charts
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, ByReviewer, Visit
from airlock.console.pages.words import counted
from airlock.domain.errors import AirlockError, NotFound
from airlock.domain.status import Reason
from airlock.domain.values import signed
from airlock.operations.breakers import Change, Reset, change_breaker, last_reset, list_breakers, list_curves
from airlock.operations.reports import list_classifiers
from airlock.operations.trouble import held_flows, is_log_down

router = pages("/t/{tenant}/breakers")

_RELOAD_WHILE_DRAINING = 2


@router.get("")
async def breakers(visit: ByReviewer) -> Response:
    api, tenant = visit.api, visit.tenant
    listed, histories, classifiers, held, is_down = await asyncio.gather(
        list_breakers(api, tenant),
        list_curves(api, tenant),
        list_classifiers(api, tenant),
        _held(visit),
        is_log_down(api),
    )
    open_first = sorted(listed, key=lambda breaker: (breaker.state != "open", not breaker.groups))
    found = {"histories": histories, "classifiers": classifiers, "held": held, "draining": _draining(listed, held)}
    return visit.show("breakers.html", breakers=open_first, curve=charts.curve, is_log_down=is_down, **found)


@router.get("/{agent}")
async def backlog(visit: ByReviewer, agent: str, still: bool = False) -> Response:
    """It has the browser load it again, so it has no form."""
    api, tenant = visit.api, visit.tenant
    listed, histories, held = await asyncio.gather(list_breakers(api, tenant), list_curves(api, tenant), _held(visit))
    if not (breaker := next((each for each in listed if each.agent == agent), None)):
        raise NotFound(f"{tenant} has no agent {agent!r:.80}")
    left, reset = _draining(listed, held)[agent], await asyncio.to_thread(last_reset, api, breaker)
    found = {"breaker": breaker, "histories": histories, "left": left, "reset": reset, "curve": charts.curve}
    return visit.show("backlog.html", still=still, reload=_RELOAD_WHILE_DRAINING if left else None, **found)


@router.post("/{agent}")
async def set_breaker(visit: ByOperator, agent: str) -> Response:
    api, tenant, form = visit.api, visit.tenant, visit.form
    change: Change = "reset" if form.get("change") == "reset" else "trip"
    try:
        reason = signed("reason", form.get("reason", ""))
        body = Reset(visit.session.name, reason, "to_review" in form, form.get("group") or None)
        if change == "reset" and (question := await _ask_before_a_reset(visit, agent, body)):
            return question
        changed = await change_breaker(api, tenant, agent, change, body, form.get("trip"))
    except AirlockError as error:
        return await breakers(visit.refused(error))
    await api.carry()
    here, flows = visit.url("breakers"), counted(changed.held, "held flow")
    if change == "trip" and changed.further_stops:
        return go_to(here, f"{agent} was stopped already. Your reason is recorded with the first.", is_a_warning=True)
    if change == "trip":
        return go_to(here, f"You stopped {agent}.")
    said = f"You reset {'a group of ' * bool(body.group)}{agent}"
    if not changed.held:
        return go_to(here, f"{said}.")
    if body.to_review:
        return go_to(here, f"{said}, and sent {flows} to review.", visit.url("reviews"))
    return go_to(visit.url(f"breakers/{agent}"), f"{said}, and released {flows}.")


async def _ask_before_a_reset(visit: Visit, agent: str, body: Reset) -> Response | None:
    """It asks only once, since more flows are held all the time while a busy agent is stopped."""
    agents = [each for each in await list_breakers(visit.api, visit.tenant) if each.agent == agent]
    meant = [each for own in agents for each in (own.groups if body.group else [own])]
    held = sum(each.held for each in meant if each.state == "open" and each.state_seen == visit.form.get("trip"))
    if not held or "confirmed" in visit.form:
        return None
    fate = "go to people, who must answer each" if body.to_review else "are decided anew, and may act at once"
    question = f"Reset {'a group of ' * bool(body.group)}{agent}, with {counted(held, 'held flow')}?"
    button = "Reset, and send them to review" if body.to_review else "Reset, and release them"
    return visit.ask_first(question, f"They {fate}. So do any that are held before you confirm.", button, held)


async def _held(visit: Visit) -> dict[str, int]:
    """For each agent, the flows that a breaker holds, or has released and are still undecided."""
    held = await asyncio.to_thread(held_flows, visit.api, visit.tenant)
    return {agent: reasons[Reason.BREAKER_OPEN] for agent, reasons in held.items()}


def _draining(listed: list[Breaker], held: dict[str, int]) -> dict[str, int]:
    return {
        each.agent: max(0, held.get(each.agent, 0) - sum(group.held for group in each.groups))
        * (each.state == "closed")
        for each in listed
    }

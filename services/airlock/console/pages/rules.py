"""Learned rules: their evidence, their state, and the steps between states."""

from collections import Counter

import msgspec
from fastapi import Response

from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, ByReviewer, Visit
from airlock.domain.errors import AirlockError, UsageError
from airlock.learning.exports import rules_as_yaml
from airlock.learning.lifecycle import LOOKING_BACK
from airlock.learning.orders import Choice, Mining, Move
from airlock.operations.rules import list_rules, mine, move_rules, rule_evidence, unused_rules

router = pages("/t/{tenant}")

_STATES = ("candidate", "shadow", "active", "retired")


@router.get("/rules")
async def rules(visit: ByReviewer, agent: str = "", state: str = "") -> Response:
    agent = agent or next(iter(visit.contracts.agents))
    listed = await list_rules(visit.api, visit.tenant, agent)
    counts = Counter(each.state for each in listed)
    state = state or next((each for each in _STATES if each in counts), _STATES[0])
    unused = await unused_rules(visit.api, visit.tenant, visit.api.clock() - LOOKING_BACK, agent)
    shown = sorted((each for each in listed if each.state == state), key=lambda each: -each.support)
    found = {"counts": counts, "rules": shown, "unused": unused, "ready": sum(each.is_ready for each in listed)}
    return visit.show("rules.html", agent=agent, state=state, states=_STATES, **found)


@router.get("/rules/{agent}/evidence")
async def evidence(visit: ByReviewer, agent: str, name: str = "") -> Response:
    found = await rule_evidence(visit.api, visit.tenant, agent, name)
    return visit.show("evidence.html", agent=agent, name=name, evidence=found)


@router.post("/rules/{agent}/evidence")
async def approve_ready(visit: ByOperator, agent: str) -> Response:
    try:
        choice = _choice(visit)
        ready = {each.name for each in await list_rules(visit.api, visit.tenant, agent) if each.is_ready}
        if late := [name[:100] for name in choice.names if name not in ready]:
            raise UsageError(f"nothing was approved, since these are not ready now: {', '.join(late[:20])}")
        await move_rules(visit.api, visit.tenant, agent, "approve", choice)
    except AirlockError as error:
        return await evidence(visit.refused(error), agent)
    return go_to(visit.url("rules", agent=agent, state="active"))


@router.get("/rules/{agent}/export")
async def export(visit: ByReviewer, agent: str) -> Response:
    active = (each for each in await list_rules(visit.api, visit.tenant, agent) if each.state == "active")
    headers = {"Content-Disposition": 'attachment; filename="rules.yaml"', "Cache-Control": "no-store"}
    return Response(rules_as_yaml(active), headers=headers, media_type="application/yaml")


@router.post("/rules/{agent}/mine")
async def mining_form(visit: ByOperator, agent: str) -> Response:
    try:
        mined = await mine(visit.api, visit.tenant, agent, _mining(visit))
    except AirlockError as error:
        return await rules(visit.refused(error), agent)
    return go_to(visit.url("rules", agent=agent, state="candidate", mined=str(len(mined.rules))))


def _mining(visit: Visit) -> Mining:
    try:
        return msgspec.convert({"min_precision": float(visit.form.get("min_precision", "0.98"))}, Mining)
    except ValueError:
        raise UsageError("the precision is a number from 0.5 to 0.999") from None


@router.post("/rules/{agent}/{move}")
async def move(visit: ByOperator, agent: str, move: Move, state: str = "") -> Response:
    try:
        await move_rules(visit.api, visit.tenant, agent, move, _choice(visit))
    except AirlockError as error:
        return await rules(visit.refused(error), agent, state)
    return go_to(visit.url("rules", agent=agent, state=state))


def _choice(visit: Visit) -> Choice:
    if not (names := [name.removeprefix("rule.") for name in visit.form if name.startswith("rule.")]):
        raise UsageError("tick the rules that you mean")
    return Choice(names=names, by=visit.session.name, note=visit.form.get("note", ""))

"""Learned rules: their evidence, their state, and the steps between states."""

from collections import Counter

import msgspec
from fastapi import Response

from airlock.console.pages.downloads import download
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, ByReviewer, Visit
from airlock.console.pages.words import counted
from airlock.domain.errors import AirlockError, UsageError
from airlock.learning.exports import rules_as_yaml
from airlock.learning.lifecycle import LOOKING_BACK
from airlock.learning.orders import Choice, Mining, Move
from airlock.operations.rules import list_rules, mine, move_rules, rule_evidence, unused_rules

router = pages("/t/{tenant}")

_STATES = ("candidate", "shadow", "active", "retired")
_DONE = {"shadow": "put {} in shadow", "approve": "approved {}", "retire": "retired {}"}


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
        if question := _ask_before_approving(visit, choice):
            return question
        moved = await move_rules(visit.api, visit.tenant, agent, "approve", choice)
    except AirlockError as error:
        return await evidence(visit.refused(error), agent)
    return go_to(visit.url("rules", agent=agent, state="active"), f"You approved {counted(len(moved), 'rule')}.")


@router.get("/rules/{agent}/export")
async def export(visit: ByReviewer, agent: str) -> Response:
    active = (each for each in await list_rules(visit.api, visit.tenant, agent) if each.state == "active")
    return download(rules_as_yaml(active), "rules.yaml", "application/yaml")


@router.post("/rules/{agent}/mine")
async def mining_form(visit: ByOperator, agent: str, state: str = "") -> Response:
    try:
        mining = _mining(visit)
        if count := sum(each.state == "candidate" for each in await list_rules(visit.api, visit.tenant, agent)):
            asked = f"Replace {counted(count, 'candidate')}?", "Mining discards them, whatever it finds.", "Mine anew"
            if question := visit.ask_first(*asked, count):
                return question
        mined = await mine(visit.api, visit.tenant, agent, mining)
    except AirlockError as error:
        return await rules(visit.refused(error), agent, state)
    none = "No rule reaches that precision yet. It takes more decisions, and answers to the escalations."
    notice = f"Mining found {counted(len(mined.rules), 'rule')}." if mined.rules else none
    return go_to(visit.url("rules", agent=agent, state="candidate"), notice, is_a_warning=not mined.rules)


def _mining(visit: Visit) -> Mining:
    try:
        return msgspec.convert({"min_precision": float(visit.form.get("min_precision", "0.98"))}, Mining)
    except ValueError:
        raise UsageError("the precision is a number from 0.5 to 0.999") from None


@router.post("/rules/{agent}/{move}")
async def move(visit: ByOperator, agent: str, move: Move, state: str = "") -> Response:
    try:
        choice = _choice(visit)
        if move == "approve" and (question := _ask_before_approving(visit, choice)):
            return question
        moved = await move_rules(visit.api, visit.tenant, agent, move, choice)
    except AirlockError as error:
        return await rules(visit.refused(error), agent, state)
    return go_to(
        visit.url("rules", agent=agent, state=state), f"You {_DONE[move].format(counted(len(moved), 'rule'))}."
    )


def _ask_before_approving(visit: Visit, choice: Choice) -> Response | None:
    rules, consequence = (
        counted(len(choice.names), "rule"),
        "An approved rule acts at once. Retiring it undoes no action.",
    )
    return visit.ask_first(f"Approve {rules}?", consequence, f"Approve {rules}", len(choice.names))


def _choice(visit: Visit) -> Choice:
    if not (names := [name.removeprefix("rule.") for name in visit.form if name.startswith("rule.")]):
        raise UsageError("tick the rules that you mean")
    return Choice(names=names, by=visit.session.name, note=visit.form.get("note", ""))

"""Listing, moving and exporting learned rules."""

import sys
from datetime import datetime

from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import columns, counted, json_lines, notice, percent, say, time_of
from airlock.contract.loader import load_bundle
from airlock.flow.errors import UsageError
from airlock.flow.values import signed
from airlock.learning.exports import rules_as_yaml
from airlock.learning.orders import Choice, Move
from airlock.settings import Settings


async def list_rules(settings: Settings, agent: str | None, state: str | None, as_json: bool) -> None:
    async with connect(settings) as api:
        listed = await api.rules(await tenant_of(api, settings), agent)
    listed = [each for each in listed if (each.state == state if state else each.state != "retired")]
    if as_json:
        json_lines(listed)
        return
    rows = [
        (
            *(r.agent, r.name, r.state + " (demoted)" * (r.was_demoted and r.state == "shadow"), r.support),
            *(percent(r.precision), r.confidence and f"{r.confidence:.1%} from {r.checked:,}", r.fired, r.condition),
        )
        for r in listed
    ]
    heading = ("AGENT", "NAME", "STATE", "SUPPORT", "HELD OUT", "CONFIDENCE", "FIRED", "IF")
    say(*columns([heading, *rows]) if rows else ["No learned rule fits; `airlock rules mine AGENT` proposes some."])


async def list_unused(settings: Settings, agent: str | None, since: datetime, as_json: bool) -> None:
    async with connect(settings) as api:
        unused = await api.unused_rules(await tenant_of(api, settings), agent, since)
    if as_json:
        json_lines(unused)
        return
    rows = [(each.agent, each.name, "learned" if each.is_learned else "in the contract") for each in unused]
    found = f"{counted(len(rows), 'rule')} decided nothing" if rows else "Every rule has decided something"
    say(f"{found} since {time_of(since)}.", *columns(rows, "  "))


async def move_rules(settings: Settings, agent: str, move: Move, choice: Choice, as_json: bool) -> None:
    for text in (choice.by, choice.note.strip() or "-", *choice.names):
        signed("name or note", text)
    async with connect(settings) as api:
        moved = await api.move_rules(tenant := await tenant_of(api, settings), agent, move, choice)
        if moved and move == "approve" and not load_bundle((await api.in_force(tenant)).bundle).reviews.sampled:
            notice("warning: nobody is asked to check these rules; set reviews.spot_checks in tenant.yaml")
    if as_json:
        json_lines(moved)
    elif moved:
        revision = f", in revision {moved[0].revision}" if moved[0].revision else ""
        kind = "rule" if moved[0].workflow is None else "workflow"
        say(f"{counted(len(moved), kind)} of {agent} now {'in ' * (move == 'shadow')}{moved[0].state}{revision}.")
    else:
        say("No rule had to move.")
        if choice.all and move == "approve":
            notice("--all leaves out workflows, and rules that were demoted or do badly in shadow. Name those.")


async def export_rules(settings: Settings, agent: str | None, as_json: bool) -> None:
    async with connect(settings) as api:
        active = [each for each in await api.rules(await tenant_of(api, settings), agent) if each.state == "active"]
    active = [each for each in active if each.workflow is None]
    if len(agents := sorted({each.agent for each in active})) > 1:
        raise UsageError(f"several agents have learned rules; name one of {', '.join(agents)}")
    if as_json:
        json_lines(each.keys() for each in active)
    else:
        sys.stdout.write(rules_as_yaml(active))

"""`airlock breaker`."""

import shlex
from typing import Annotated

import typer

from airlock.adapters.store.breakers import Breaker
from airlock.cli import alerts
from airlock.cli.arguments import AgentName, AsJson, By, Why
from airlock.cli.connection import ask, connect, tenant_of
from airlock.cli.derived import derived
from airlock.cli.output import columns, counted, json_lines, say, show, table, time_of
from airlock.contract.problems import unknown
from airlock.domain.errors import UsageError
from airlock.domain.signatures import signature
from airlock.domain.values import signed
from airlock.operations.breakers import Change, Reset, group_name, list_breakers, set_breaker
from airlock.settings import Settings

commands = typer.Typer()


@commands.command("list")
@derived(list_breakers)
def list_(listed: list[Breaker]) -> list[str]:
    """Show each agent's breaker."""
    return breaker_table(listed) if listed else ["No contracts have been applied, so there are no breakers."]


def breaker_table(breakers: list[Breaker]) -> list[str]:
    """Each open group is listed under its agent."""
    rows = [
        (b.tenant, name, b.state, b.held, b.since and time_of(b.since), b.by or b.monitor, b.detail)
        for agent in breakers
        for name, b in ((agent.agent, agent), *((f"{agent.agent} group {group_name(g)}", g) for g in agent.groups))
    ]
    return table(("TENANT", "AGENT", "STATE", "HELD", "SINCE", "BY", "WHY"), rows)


@commands.command("show")
async def show_breaker(settings: Settings, agent: AgentName, as_json: AsJson = False) -> None:
    """Show why an agent is stopped, and what its monitors read. It also says what changed before the trip."""
    known = {each.agent: each for each in await ask(settings, list_breakers)}
    if agent not in known:
        raise UsageError(unknown("agent", agent, known))
    show(as_json, [known[agent]], *_details(known[agent]))


def _details(b: Breaker) -> list[str]:
    since = (
        f" since {time_of(b.since)}{f', by {signature(b.by, b.by_key)}' if b.by else ''}: {b.detail}"
        if b.since
        else "."
    )
    lines = [f"{b.tenant}/{b.agent} is {b.state}{since}", *([f"It holds {counted(b.held, 'flow')}."] if b.held else ())]
    lines += (
        f"{signature(each.by, each.key)} also stopped it, at {time_of(each.at)}: {each.detail}"
        for each in b.further_stops
    )
    if use := b.credit:
        limit = f" That is what limits it now, and {use.waiting:,} flows wait for it." * use.is_limiting
        allowed = f"{use.allowance:,} that it may have now (max_unchecked is {use.max_unchecked:,})"
        lines.append(f"Its monitors have yet to evaluate {use.unchecked:,} actions, of {allowed}.{limit}")
    lines += ["", *grounds] if (grounds := b.grounds()) else ()
    for group in b.groups:
        reset = f"airlock breaker reset {b.agent} --tenant {b.tenant} --group {shlex.quote(group_name(group))}"
        lines += ["", f"A group is open, and holds {counted(group.held, 'flow')}: {group.detail}", *group.grounds()]
        lines.append(f"{reset} --as NAME --reason TEXT")
    if b.observations:
        rows = [
            (
                name,
                "none" if o.value is None else f"{o.value:,.10g}",
                f"{o.decisions:,}",
                time_of(o.at),
                o.crossed_at and "warning",
            )
            for name, o in b.observations.items()
        ]
        lines += ["", *table(("MONITOR", "VALUE", "DECISIONS", "EVALUATED", ""), rows)]
    if b.state == "open":
        own, steps = f"--tenant {b.tenant}", {}
        if b.window_start:
            window = f"--agent {b.agent} --since {b.window_start:%Y-%m-%dT%H:%M:%SZ} --status executed"
            steps["# what it did"] = f"airlock decisions list {own} {window}"
        if b.trip:
            steps["# what is held"] = f"airlock decisions list {own} --trip {b.trip}"
        steps["# what changed"] = f"airlock revisions list {own}"
        steps["# once it is mended"] = f"airlock breaker reset {b.agent} {own} --as NAME --reason TEXT"
        lines += ["", *columns((command, purpose) for purpose, command in steps.items())]
    return lines


@commands.command("trip")
async def trip(settings: Settings, agent: AgentName, reason: Why, by: By = "", as_json: AsJson = False) -> None:
    """Stop an agent. Its flows are held."""
    await _change(settings, agent, "trip", Reset(by and signed("name", by), signed("reason", reason)), as_json)


@commands.command("reset")
async def reset(
    settings: Settings,
    agent: AgentName,
    reason: Why,
    by: By = "",
    to_review: Annotated[bool, typer.Option("--to-review", help="Send its held flows to people instead.")] = False,
    group: Annotated[str | None, typer.Option("--group", metavar="VALUE", help="Free only this group.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let an agent, or one of its groups, go on. Its held flows are decided anew."""
    body = Reset(by and signed("name", by), signed("reason", reason), to_review, group)
    await _change(settings, agent, "reset", body, as_json)


commands.command("history")(alerts.history)
commands.command("watch")(alerts.watch)


async def _change(settings: Settings, agent: str, change: Change, body: Reset, as_json: bool) -> None:
    async with connect(settings) as api:
        tenant = await tenant_of(api, settings)
        before = next((each for each in await list_breakers(api, tenant) if each.agent == agent), None)
        changed = await set_breaker(api, tenant, agent, change, body)
        await api.carry()
        # The released flows may have tripped it again.
        now = next((each for each in await list_breakers(api, tenant) if each.agent == agent), changed)
    if as_json:
        json_lines([now])
        return
    held = counted(changed.held, "held flow")
    if body.group is not None:
        has_tripped = now.state == "open" or body.group in map(group_name, now.groups)
        done = f"Sent {held} to review." if body.to_review else f"Released {held}."
        say(f"{done} The group or its agent is open now." if has_tripped else done)
    elif change == "trip" and changed.further_stops:
        say("It was open already. Your reason is recorded with the first, and `airlock breaker show` lists them.")
    elif before and before.since == changed.since:
        hint = " Name one of its groups with --group." * bool(change == "reset" and now.groups)
        say(f"It was {changed.state} already, so nothing is recorded.{hint}")
    elif change == "reset" and now.state == "open":
        say(f"It has tripped again, with {now.held:,} of {held} still held.")
    elif change == "reset" and changed.held:
        say(f"Sent {held} to review." if body.to_review else f"Releasing {held}." if now.held else f"Released {held}.")
    say(*breaker_table([now]))

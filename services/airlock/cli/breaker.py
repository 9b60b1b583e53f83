"""`airlock breaker`."""

from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import columns, counted, json_lines, say, time_of
from airlock.contract.problems import unknown
from airlock.flow.errors import UsageError
from airlock.flow.values import signed
from airlock.settings import Settings
from airlock.store.breakers import Breaker


async def list_breakers(settings: Settings, as_json: bool) -> None:
    async with connect(settings) as api:
        listed = await api.breakers(settings.tenant)
    if as_json:
        json_lines(listed)
    else:
        say(*table(listed) if listed else ["No contracts have been applied, so there are no breakers."])


def table(breakers: list[Breaker]) -> list[str]:
    rows = [
        (b.tenant, b.agent, b.state, b.held, b.since and time_of(b.since), b.by or b.monitor, b.detail)
        for b in breakers
    ]
    return columns([("TENANT", "AGENT", "STATE", "HELD", "SINCE", "BY", "WHY"), *rows])


async def show_breaker(settings: Settings, agent: str, as_json: bool) -> None:
    async with connect(settings) as api:
        known = {each.agent: each for each in await api.breakers(await tenant_of(api, settings))}
    if agent not in known:
        raise UsageError(unknown("agent", agent, known))
    if as_json:
        json_lines([known[agent]])
    else:
        say(*account(known[agent]))


def account(b: Breaker) -> list[str]:
    since = f" since {time_of(b.since)}{f', by {b.by}' if b.by else ''}: {b.detail}" if b.since else "."
    lines = [f"{b.tenant}/{b.agent} is {b.state}{since}", *([f"It holds {counted(b.held, 'flow')}."] if b.held else ())]
    lines += ["", *grounds] if (grounds := b.grounds()) else ()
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
        lines += ["", *columns([("MONITOR", "VALUE", "DECISIONS", "EVALUATED", ""), *rows])]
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


async def set_breaker(
    settings: Settings, agent: str, by: str, reason: str, *, is_open: bool, to_review: bool, as_json: bool
) -> None:
    by, reason = signed("name", by), signed("reason", reason)
    async with connect(settings) as api:
        tenant = await tenant_of(api, settings)
        before = next((each for each in await api.breakers(tenant) if each.agent == agent), None)
        changed = await api.set_breaker(tenant, agent, is_open=is_open, by=by, reason=reason, to_review=to_review)
        await api.carry()
        # The released flows may have tripped it again.
        now = next((each for each in await api.breakers(tenant) if each.agent == agent), changed)
    if as_json:
        json_lines([now])
        return
    held = counted(changed.held, "held flow")
    if before and before.since == changed.since:
        say(f"It was {changed.state} already, so nothing is recorded.")
    elif not is_open and now.state == "open":
        say(f"It has tripped again, with {now.held:,} of {held} still held.")
    elif not is_open and changed.held:
        say(f"Sent {held} to review." if to_review else f"Releasing {held}." if now.held else f"Released {held}.")
    say(*table([now]))

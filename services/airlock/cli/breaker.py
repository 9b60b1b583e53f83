"""`airlock breaker`."""

from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import columns, counted, json_lines, say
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
        (
            b.tenant,
            b.agent,
            b.state,
            b.held,
            b.since and f"{b.since:%Y-%m-%d %H:%M:%S}Z",
            b.by or b.monitor,
            b.detail,
        )
        for b in breakers
    ]
    return columns([("TENANT", "AGENT", "STATE", "HELD", "SINCE", "BY", "WHY"), *rows])


async def set_breaker(settings: Settings, agent: str, by: str, reason: str, *, is_open: bool, as_json: bool) -> None:
    async with connect(settings) as api:
        tenant = await tenant_of(api, settings)
        changed = await api.set_breaker(tenant, agent, is_open=is_open, by=by, reason=reason)
        if not is_open:
            await api.carry()
        # The released flows may have tripped it again.
        now = next((each for each in await api.breakers(tenant) if each.agent == agent), changed)
    if as_json:
        json_lines([now])
        return
    if (changed.by, changed.detail) != (by.strip(), reason.strip()):
        say(f"It was {changed.state} already, so nothing is recorded.")
    elif not is_open and changed.held:
        say(f"Released {counted(changed.held, 'held flow')}.")
    say(*table([now]))

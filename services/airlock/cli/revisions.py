"""`airlock revisions`."""

from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import columns, json_lines, notice, say, time_of
from airlock.flow.values import signed
from airlock.settings import Settings


async def list_revisions(settings: Settings, limit: int, as_json: bool) -> None:
    async with connect(settings) as api:
        tenant = await tenant_of(api, settings)
        listed = await api.revisions(tenant)
        while len(listed) < limit and listed[-1].revision > 1:
            listed += await api.revisions(tenant, listed[-1].revision)
    if as_json:
        json_lines(listed[:limit])
        return
    rows: list[tuple[object, ...]] = [("REVISION", "APPLIED", "BY", "WHAT")]
    for each in listed[:limit]:
        first, *others = [*filter(None, [each.note]), *each.changes] or ["its folder moved"]
        rows += [(each.revision, time_of(each.applied_at), each.by, first), *(("", "", "", line) for line in others)]
    say(*columns(rows))


async def compare(settings: Settings, old: int | None, new: int | None, as_json: bool) -> None:
    async with connect(settings) as api:
        compared = await api.compare(await tenant_of(api, settings), old, new)
    if as_json:
        json_lines([compared])
    else:
        say(*compared.diff or [f"Revisions {compared.old} and {compared.new} have the same files.", *compared.changes])


async def roll_back(settings: Settings, to: int, by: str, reason: str, as_json: bool) -> None:
    by, reason = signed("name", by), signed("reason", reason)
    async with connect(settings) as api:
        applied = await api.roll_back(await tenant_of(api, settings), to, by, reason)
    if as_json:
        json_lines([applied])
    elif applied.changed:
        say(f"{applied.tenant}: the files of revision {to} are stored as revision {applied.revision}.")
    else:
        say(f"{applied.tenant}: revision {applied.revision} has those files already.")
    if applied.changed:
        notice("Your contracts folder is as it was. Applying it again, as `run --contracts` does, would undo this.")

"""`airlock keys`."""

from airlock.cli.connection import connect
from airlock.cli.output import columns, json_lines, notice, say, time_of
from airlock.flow.values import signed
from airlock.settings import Settings
from airlock.store.keys import Role


async def create_key(settings: Settings, name: str, role: Role, by: str, as_json: bool) -> None:
    async with connect(settings, creates_state=True) as api:
        made = await api.create_key(settings.tenant, signed("name", name), role, by and signed("name", by))
        if made.tenant and made.tenant not in (await api.setup()).tenants:
            notice(f"warning: no contracts have been applied for {made.tenant} yet")
    if as_json:
        json_lines([made])
    else:
        say(made.key)
    notice(f"Key {made.id} has the role {role} for {made.tenant or 'every tenant'}. It cannot be shown again.")


async def list_keys(settings: Settings, as_json: bool) -> None:
    async with connect(settings) as api:
        keys = await api.keys(settings.tenant)
    if as_json:
        json_lines(keys)
        return
    rows = [
        (k.id, k.name, k.role, k.tenant or "(all)", *(at and time_of(at) for at in (k.created_at, k.revoked_at)))
        for k in keys
    ]
    heading = ("ID", "NAME", "ROLE", "TENANT", "CREATED", "REVOKED")
    whose = f" for {settings.tenant} alone" if settings.tenant else ""
    say(*columns([heading, *rows]) if rows else [f"There are no keys{whose}; `airlock keys create` makes one."])


async def revoke_key(settings: Settings, which: str, by: str, as_json: bool) -> None:
    async with connect(settings) as api:
        key = await api.revoke_key(settings.tenant, signed("key", which), by and signed("name", by))
    if as_json:
        json_lines([key])
    else:
        say(f"Revoked {key.name} ({key.id}).")

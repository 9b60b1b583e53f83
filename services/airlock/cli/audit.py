"""`airlock audit`."""

from airlock.cli.connection import connect
from airlock.cli.output import columns, json_lines, notice, say, time_of
from airlock.flow.message import encode
from airlock.flow.values import signed
from airlock.settings import Settings
from airlock.store.audit import AuditEntry


async def show_audit(settings: Settings, kind: str | None, limit: int, as_json: bool) -> None:
    entries: list[AuditEntry] = []
    before = None
    async with connect(settings) as api:
        while not 0 < limit < len(entries):
            trail = await api.audit(settings.tenant, kind and signed("kind", kind), before)
            entries += trail.entries
            if (before := trail.next) is None:
                break
    shown = entries[: limit or None]
    if as_json:
        json_lines(shown)
    else:
        rows = [
            (time_of(e.at), e.tenant, e.kind, e.by, e.key, e.detail or f"{encode(e.about).decode():.120}")
            for e in shown
        ]
        say(*columns([("AT", "TENANT", "WHAT", "BY", "KEY", "DETAIL"), *rows]) if rows else ["Nothing is on record."])
    if len(shown) < len(entries):
        notice(f"These are the newest {limit:,}. `--limit 0` shows all.")

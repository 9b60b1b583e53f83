"""`airlock dead`."""

from airlock.cli.connection import connect, tenant_of
from airlock.cli.decisions import read_id
from airlock.cli.output import columns, counted, json_lines, notice, say, time_of
from airlock.contract.problems import unknown
from airlock.control.dead import Redrive
from airlock.flow.errors import UsageError
from airlock.flow.record import Record
from airlock.flow.status import Reason, Status
from airlock.flow.values import signed
from airlock.settings import Settings


def _reason(written: str | None) -> Reason | None:
    known = [str(each) for each in Reason if each.status is Status.DEAD]
    if written is not None and written.upper() not in known:
        raise UsageError(unknown("reason", written, known))
    return Reason[written.upper()] if written else None


async def list_dead(settings: Settings, reason: str | None, limit: int, as_json: bool) -> None:
    records: list[Record] = []
    after: int | None = 0
    async with connect(settings) as api:
        tenant = await tenant_of(api, settings)
        while after is not None and not 0 < limit < len(records):
            page = await api.dead(tenant, _reason(reason), after)
            records, after = records + page.records, page.next
    shown = records[: limit or None]
    if as_json:
        json_lines(shown)
    else:
        rows = [(r.dfid, time_of(r.at), r.reason, f"{r.event_id or '':.40}", r.detail) for r in shown]
        say(*columns([("DFID", "AT", "REASON", "EVENT", "WHY"), *rows]) if rows else ["There are no dead letters."])
    if len(shown) < len(records):
        notice(f"These are the oldest {limit:,}. `--limit 0` shows all.")


async def redrive_dead(
    settings: Settings, dfids: list[str] | None, reason: str | None, by: str, dry_run: bool, as_json: bool
) -> None:
    named = [read_id("a DFID", each) for each in dfids or ()]
    order = Redrive(reason=_reason(reason), dfids=named, by=by and signed("name", by), dry_run=dry_run)
    async with connect(settings) as api:
        tally = await api.redrive(await tenant_of(api, settings), order)
        if not dry_run:
            await api.carry()
    if as_json:
        json_lines([tally])
        return
    say(f"{'Would redrive' if dry_run else 'Redrove'} {counted(tally.redriven, 'dead letter')}.")
    if tally.passed_over:
        say(f"{tally.passed_over:,} more are no longer wanted by their source.")
    for why, number in tally.still_dead.items():
        say(f"{number:,} still {why}. For instance: {tally.examples[why]}")
    if tally.still_dead:
        notice("They were tried against the applied contracts. After mending a contract, run `airlock apply`.")

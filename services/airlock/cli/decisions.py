"""`airlock decisions`."""

import re
import sys

from airlock.cli.commands.arguments import moment
from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import columns, counted, json_lines, notice, say, status_of, time_of
from airlock.console.api import MAX_EVENTS, pages_of
from airlock.console.spreadsheet import HEADING, rows_of
from airlock.contract.problems import unknown
from airlock.control.bulk import Deed, Order
from airlock.flow.errors import UsageError
from airlock.flow.message import encode
from airlock.flow.record import Record
from airlock.flow.selection import Selection
from airlock.flow.status import Reason, Status
from airlock.flow.values import signed
from airlock.settings import Settings


def selection_of(dfids: list[str] | None, **flags: str | None) -> Selection:
    """A flag that is given empty, as an unset variable would leave it, must not widen the selection."""
    given = {name: signed(f"value for --{name}", flag) for name, flag in flags.items() if flag is not None}
    status, reason, since, until, trip = (
        given.pop(name, "") for name in ("status", "reason", "since", "until", "trip")
    )
    if status and status.lower() not in list(Status):
        raise UsageError(unknown("status", status, list(map(str, Status))))
    if reason and reason.upper() not in list(Reason):
        raise UsageError(
            f"--reason selects flows, and --note says why: {unknown('reason', reason, list(map(str, Reason)))}"
        )
    if len(dfids or ()) > MAX_EVENTS:
        raise UsageError(f"name up to {MAX_EVENTS:,} DFIDs at once")
    return Selection(
        agent=given.get("agent"),
        status=Status(status.lower()) if status else None,
        reason=Reason[reason.upper()] if reason else None,
        action=given.get("action"),
        rule=given.get("rule"),
        model=given.get("model"),
        text=given.get("text"),
        since=moment("--since", since) if since else None,
        until=moment("--until", until) if until else None,
        trip=read_id("a trip's id", trip) if trip else None,
        dfids=[read_id("a DFID", dfid) for dfid in dfids or ()],
    )


def read_id(what: str, written: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", found := written.strip().lower()):
        raise UsageError(f"{written!r:.80} is not {what}; one is 32 hexadecimal digits")
    return found


async def list_decisions(settings: Settings, selection: Selection, limit: int, as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise UsageError("give one of --json and --csv")
    rows: list[tuple[object, ...]] = []
    count, after = 0, None
    async with connect(settings) as api:
        async for found in pages_of(api, await tenant_of(api, settings), selection, limit):
            if as_json:
                json_lines(found.records)
            elif as_csv:
                sys.stdout.buffer.write(HEADING * (after is None) + rows_of(found.records))
            else:
                rows += map(_row, found.records)
            count, after = count + len(found.records), found.next
    if not (as_json or as_csv):
        heading = ("DFID", "AT", "AGENT", "STATUS", "BY", "ACTION")
        say(*columns([heading, *rows]) if rows else ["No decision fits."])
    if after:
        notice(f"These are the newest {count:,}. `--limit 0` shows all.")


def _row(r: Record) -> tuple[object, ...]:
    by = r.decided_by if r.decided_by in (None, "person") else f"{r.decided_by} {r.rule or r.model or ''}"
    action = r.action and f"{r.action} {encode(r.params).decode():.60}"
    return r.dfid, time_of(r.at), r.agent, status_of(r), by, action


async def give_order(settings: Settings, deed: Deed, order: Order, as_json: bool) -> None:
    if not order.dry_run and not (order.by and order.note):
        raise UsageError(f"to {deed} flows, sign with --as NAME --note TEXT; or try it first with --dry-run")
    for what, text in (("name", order.by), ("note", order.note)):
        signed(what, text or "-")
    async with connect(settings) as api:
        tally = await api.in_bulk(await tenant_of(api, settings), deed, order)
        if not order.dry_run:
            await api.carry()
    if as_json:
        json_lines([tally])
        return
    done = f"Would {deed}" if order.dry_run else {"retry": "Retried", "cancel": "Cancelled"}[deed]
    say(
        f"{done} {counted(tally.count, 'flow')}.",
        *columns(((f"{n:,}", why) for why, n in tally.by_reason.items()), "  "),
    )
    if tally.examples:
        say("Among them:", *(f"  {dfid}" for dfid in tally.examples))
    for why, number in tally.passed_over.items():
        say(f"Passed over {counted(number, 'flow')}: {why}.")

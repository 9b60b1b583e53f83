"""`airlock review list` and `airlock review stats`."""

import textwrap
from datetime import datetime

from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import columns, counted, json_lines, notice, percent, say, time_of
from airlock.flow.message import encode
from airlock.flow.record import Record
from airlock.review.queue import Whose
from airlock.settings import Settings

_WIDTH = 110


async def list_waiting(settings: Settings, whose: Whose, backlog: bool, as_json: bool) -> None:
    count, after = 0, None
    async with connect(settings) as api:
        while True:
            page = await api.reviews(settings.tenant, whose, backlog=backlog, after=after)
            count += len(page.records)
            _show(page.records, as_json)
            if (after := page.next) is None:
                break
    if not as_json:
        hint = "Read one with `airlock trace DFID`; answer with `airlock review approve`, `change` or `reject`."
        none = "Nothing is offered." if any(each.backlog for each in page.allowances) else "Nothing waits for a person."
        where, none = ("in the backlog", "The backlog is empty.") if backlog else ("to review", none)
        say(f"{counted(count, 'flow')} {where}. {hint}" if count else none)
    for each in page.allowances if not backlog else ():
        if each.backlog:
            notice(
                f"{each.tenant} has {each.backlog:,} more, beyond its {each.per_day:,} reviews a day: see --backlog."
            )
        if each.spot_checks:
            notice(f"{each.tenant} has {counted(each.spot_checks, 'spot check')} to answer: see --spot-checks.")


async def list_spot_checks(settings: Settings, whose: Whose, as_json: bool) -> None:
    async with connect(settings) as api:
        records = await api.spot_checks(settings.tenant, whose)
    _show(records, as_json)
    if not as_json:
        hint = "Answer with `airlock review right` or `wrong`."
        say(f"{counted(len(records), 'spot check')}. {hint}" if records else "No spot check is offered.")


def _show(records: list[Record], as_json: bool) -> None:
    if as_json:
        json_lines(records)
    elif records:
        say(*(line for record in records for line in _item(record)))


def _item(record: Record) -> list[str]:
    proposal = f"{record.action} {encode(record.params).decode()}, by {record.decided_by}" if record.action else "none"
    parts = {"event": f"{record.event_id} {encode(record.event).decode()}", "proposal": proposal, "why": record.detail}
    lines = [f"{record.dfid}  {record.tenant}/{record.agent}  {record.reason or record.status}  {time_of(record.at)}"]
    for name, text in parts.items():
        lines += textwrap.wrap(text, _WIDTH, initial_indent=f"  {name:<10}", subsequent_indent=" " * 12, max_lines=4)
    return [*lines, ""]


async def show_statistics(settings: Settings, since: datetime, as_json: bool) -> None:
    async with connect(settings) as api:
        found = await api.statistics(await tenant_of(api, settings), since)
    if as_json:
        json_lines([found])
        return
    reviewers = [
        (
            r.by,
            r.answers,
            percent(r.approved),
            None if r.median_seconds is None else f"{r.median_seconds:.0f} s",
            "; ".join(r.signs),
        )
        for r in found.reviewers
    ]
    proposers = [
        (
            p.agent,
            p.proposer,
            p.answered,
            percent(p.override_rate),
            p.spot_checks,
            percent(p.error_rate),
            percent(p.error_rate_at_most),
            p.marked_wrong,
            p.reversed,
        )
        for p in found.proposers
    ]
    heading = ("REVIEWER", "ANSWERS", "APPROVED", "MEDIAN TIME", "SIGNS OF RUBBER-STAMPING")
    say(*columns([heading, *reviewers]) if reviewers else [f"Nobody has reviewed anything since {time_of(since)}."])
    if proposers:
        titles = (
            "AGENT",
            "PROPOSER",
            "ANSWERED",
            "OVERRIDDEN",
            "SPOT CHECKS",
            "ERRORS",
            "AT MOST",
            "WRONG",
            "REVERSED",
        )
        say("", *columns([titles, *proposers]))

"""`airlock review list` and `airlock review stats`."""

import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import typer

from airlock.cli.arguments import SINCE_HELP, AsJson, OfAgent, OfJob
from airlock.cli.connection import connect
from airlock.cli.derived import derived
from airlock.cli.output import counted, json_lines, notice, percent, say, table, time_of
from airlock.domain.codec import encode
from airlock.domain.errors import UsageError
from airlock.domain.record import Record
from airlock.learning.review_statistics import AgentStatistics, ProposerStatistics, Statistics
from airlock.operations.review.history import list_statistics
from airlock.operations.review.queue import list_reviews, list_spot_checks
from airlock.settings import Settings

_WIDTH = 110


async def list_queue(
    settings: Settings,
    agent: OfAgent = None,
    job: OfJob = None,
    owner: Annotated[str | None, typer.Option(metavar="TEAM", help="Only this owner's queue.")] = None,
    backlog: Annotated[bool, typer.Option("--backlog", help="What today's budget does not reach.")] = False,
    spot_checks: Annotated[bool, typer.Option("--spot-checks", help="Automatic decisions, drawn at random.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the queue: the highest stakes first, and then the oldest."""
    if backlog and spot_checks:
        raise UsageError("spot checks have no backlog; give one of --backlog and --spot-checks")
    agent, owner = agent or None, owner or None
    if spot_checks:
        await _list_spot_checks(settings, agent, owner, job, as_json)
        return
    count, after = 0, None
    async with connect(settings) as api:
        while True:
            page = await list_reviews(api, settings.tenant, agent, owner, backlog, after, job=job)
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


async def _list_spot_checks(
    settings: Settings, agent: str | None, owner: str | None, job: str | None, as_json: bool
) -> None:
    async with connect(settings) as api:
        records = await list_spot_checks(api, settings.tenant, agent, owner, job)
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


@derived(list_statistics, since=typer.Option("30d", metavar="TIME", help=SINCE_HELP))
def stats(found: Statistics, since: datetime) -> Iterator[str]:
    """Show the error that spot checks imply, what people overrule, and rubber-stamping."""
    heading = ("REVIEWER", "ANSWERS", "APPROVED", "MEDIAN TIME", "SIGNS OF RUBBER-STAMPING")
    rows = (
        (r.by, r.answers, percent(r.approved), _seconds(r.median_seconds), "; ".join(r.signs)) for r in found.reviewers
    )
    yield from table(heading, rows, f"Nobody has reviewed anything since {time_of(since)}.")
    if found.agents:
        columns = ("AGENT", "DECISIONS", "SPOT CHECKS", "FOUND WRONG", "ERRORS", "95% INTERVAL", "WITH NO CHECK")
        agents = [
            (
                a.agent,
                a.decisions,
                a.spot_checks,
                a.wrong,
                percent(a.error_rate),
                _interval(a),
                percent(a.unchecked_share),
            )
            for a in found.agents
        ]
        yield from ("", *table(columns, agents))
        yield "An agent's errors weigh each rule and model by its share of the automatic decisions."
    if found.proposers:
        titles = ("AGENT", "PROPOSER", "ANSWERED", "OVERRIDDEN", "SPOT CHECKS", "ERRORS", "95% INTERVAL")
        proposers = [
            (
                *(p.agent, p.proposer, p.answered, percent(p.override_rate), p.spot_checks),
                *(percent(p.error_rate), _interval(p), p.marked_wrong, p.reversed),
            )
            for p in found.proposers
        ]
        yield from ("", *table((*titles, "WRONG", "REVERSED"), proposers))


def _interval(of: AgentStatistics | ProposerStatistics) -> str | None:
    return f"{percent(of.error_rate_at_least)} to {percent(of.error_rate_at_most)}" if of.spot_checks else None


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:.0f} s"

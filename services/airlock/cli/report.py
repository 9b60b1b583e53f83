"""`airlock report` and `airlock ledger`."""

from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime
from typing import TypeVar

from airlock.cli.arguments import AsJson, OfAgent, OfJob, Since, moment
from airlock.cli.connection import ask, connect, tenant_of
from airlock.cli.output import columns, counted, dollars, percent, show, time_of, wrapped
from airlock.domain.clock import from_micros
from airlock.learning.ledger import Ledger
from airlock.learning.report import Figures, Report
from airlock.operations.api import Api
from airlock.operations.reports import list_ledger, list_report
from airlock.operations.tenants import setup
from airlock.settings import Settings

_T = TypeVar("_T")
_TITLES = ("DECISIONS", "SURFACE", "ESCALATED", "DISAGREED", "OVERRIDDEN", "MODELS", "TOTAL", "EACH")


async def _for_tenants(
    settings: Settings,
    agent: str | None,
    since: datetime,
    operation: Callable[[Api, str, datetime, str | None], Awaitable[list[_T]]],
) -> list[_T]:
    """For every tenant, unless a tenant or an agent is named."""
    async with connect(settings) as api:
        every = [] if agent or settings.tenant else (await setup(api)).tenants
        tenants = every or [await tenant_of(api, settings)]
        return [each for tenant in tenants for each in await operation(api, tenant, since, agent)]


async def report(
    settings: Settings, agent: OfAgent = None, job: OfJob = None, since: Since = None, as_json: AsJson = False
) -> None:
    """Show the judgment surface, escalations and cost, by week: the last 12, or all of a job's."""
    start = moment("--since", since or "84d")
    if job is None:
        found = await _for_tenants(settings, agent, start, list_report)
    else:
        found = await ask(settings, list_report, start if since else from_micros(0), agent, job)
    lines = [line for each in found for line in (*_report_lines(each), "")]
    show(as_json, found, *lines or ["Nothing has been decided."])


def _report_lines(report: Report) -> Iterator[str]:
    yield f"{report.tenant}/{report.agent}"
    if not report.weeks:
        yield "  No decisions in that time."
        return
    weeks = [(each.week, *_cells(each)) for each in report.weeks]
    yield from columns([("WEEK OF", *_TITLES), *weeks, *[("all", *_cells(report))] * (len(weeks) > 1)], "  ")
    if report.usd_a_review is None:
        yield "  Reviews count as free. Say what one costs with reviews.usd_each in tenant.yaml."
    if report.sided_with:
        yield f"  People sided with: {', '.join(f'{name} {number:,}' for name, number in report.sided_with.items())}"
    for outlook in report.classifiers:
        why, *needs = outlook.explanation()
        yield from ("", *wrapped("  ", why), *(line for need in needs for line in wrapped("    ", need)))
    for group in report.escalation_groups:
        yield from ("", f"  {group.summary}", *(f"    {each.text:.100}" for each in group.samples))
    if report.cascades:
        yield from ("", *columns([("CASCADE", *_TITLES), *((c.cascade, *_cells(c)) for c in report.cascades)], "  "))
    if report.cheapest:
        yield f"  Cheapest: {report.cheapest}. Each had other traffic; `airlock replay --model` gives them the same."
    if len(report.versions) > len({each.model for each in report.versions}):
        rows = [
            (v.model, v.version, time_of(v.since), f"{v.decisions:,}", percent(v.escalation_rate), v.change)
            for v in report.versions
        ]
        heading = ("MODEL", "VERSION", "SINCE", "DECISIONS", "ESCALATED", "CHANGED BEHAVIOUR")
        yield from ("", *columns([heading, *rows], "  "))


def _cells(f: Figures) -> tuple[str, ...]:
    rates = map(percent, (f.judgment_surface, f.escalation_rate, f.disagreement_rate, f.override_rate))
    return f"{f.decisions:,}", *rates, *map(dollars, (f.cost_usd, f.total_usd, f.total_usd_each))


async def ledger(settings: Settings, agent: OfAgent = None, since: Since = "30d", as_json: AsJson = False) -> None:
    """Show each decision point's level of judgment and its cost."""
    found = await _for_tenants(settings, agent, moment("--since", since or "30d"), list_ledger)
    show(as_json, found, *(line for each in found for line in (*_ledger_lines(each), "")))


def _ledger_lines(ledger: Ledger) -> Iterator[str]:
    yield f"{ledger.tenant}/{ledger.agent}"
    rows = [(p.name, p.level, f"{p.flows:,}", dollars(p.cost_usd), p.needs) for p in ledger.points]
    yield from columns([("DECISION POINT", "LEVEL", "FLOWS", "COST", "NEEDS"), *rows], "  ")
    yield f"  Absorbed: {counted(ledger.absorbed_rules, 'learned rule')}, for {counted(ledger.absorbed_flows, 'flow')}."
    if ledger.ready_rules:
        yield f"  Ready: {counted(ledger.ready_rules, 'rule')}, which would have saved {dollars(ledger.ready_usd)}."
    else:
        yield f"  Ready: none. `airlock rules mine {ledger.agent}` looks for more."

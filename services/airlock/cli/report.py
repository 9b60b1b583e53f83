"""`airlock report` and `airlock ledger`."""

from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime
from typing import TypeVar

from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import columns, counted, dollars, json_lines, percent, say, time_of
from airlock.console.api import Api
from airlock.learning.ledger import Ledger
from airlock.learning.report import Figures, Report
from airlock.settings import Settings

_T = TypeVar("_T")
_TITLES = ("DECISIONS", "SURFACE", "ESCALATED", "DISAGREED", "OVERRIDDEN", "MODELS", "TOTAL", "EACH")


async def _show(
    settings: Settings,
    agent: str | None,
    as_json: bool,
    ask: Callable[[Api, str], Awaitable[list[_T]]],
    lines_of: Callable[[_T], Iterator[str]],
) -> None:
    """Every tenant is asked about, unless a tenant or an agent is named."""
    async with connect(settings) as api:
        every = [] if agent or settings.tenant else (await api.setup()).tenants
        found = [each for tenant in every or [await tenant_of(api, settings)] for each in await ask(api, tenant)]
    if as_json:
        json_lines(found)
    else:
        say(*(line for each in found for line in (*lines_of(each), "")))


async def show_report(settings: Settings, agent: str | None, since: datetime, as_json: bool) -> None:
    await _show(settings, agent, as_json, lambda api, tenant: api.report(tenant, agent, since), _report_lines)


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
    if report.cascades:
        yield from ("", *columns([("CASCADE", *_TITLES), *((c.cascade, *_cells(c)) for c in report.cascades)], "  "))
    if report.cheapest:
        yield f"  Cheapest: {report.cheapest}. Each had other traffic; `airlock replay --model` gives them the same."
    if len(report.versions) > len({each.model for each in report.versions}):
        rows = [
            (v.model, v.version, time_of(v.since), f"{v.decisions:,}", percent(v.escalation_rate), v.change)
            for v in report.versions
        ]
        yield from (
            "",
            *columns([("MODEL", "VERSION", "SINCE", "DECISIONS", "ESCALATED", "CHANGED BEHAVIOUR"), *rows], "  "),
        )


def _cells(f: Figures) -> tuple[str, ...]:
    rates = map(percent, (f.judgment_surface, f.escalation_rate, f.disagreement_rate, f.override_rate))
    return f"{f.decisions:,}", *rates, *map(dollars, (f.cost_usd, f.total_usd, f.total_usd_each))


async def show_ledger(settings: Settings, agent: str | None, since: datetime, as_json: bool) -> None:
    await _show(settings, agent, as_json, lambda api, tenant: api.ledger(tenant, agent, since), _ledger_lines)


def _ledger_lines(ledger: Ledger) -> Iterator[str]:
    yield f"{ledger.tenant}/{ledger.agent}"
    rows = [(p.name, p.level, f"{p.flows:,}", dollars(p.cost_usd), p.needs) for p in ledger.points]
    yield from columns([("DECISION POINT", "LEVEL", "FLOWS", "COST", "NEEDS"), *rows], "  ")
    yield f"  Absorbed: {counted(ledger.absorbed_rules, 'learned rule')}, for {counted(ledger.absorbed_flows, 'flow')}."
    if ledger.ready_rules:
        yield f"  Ready: {counted(ledger.ready_rules, 'rule')}, which would have saved {dollars(ledger.ready_usd)}."
    else:
        yield f"  Ready: none. `airlock rules mine {ledger.agent}` looks for more."

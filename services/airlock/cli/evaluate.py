"""`airlock eval`."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from airlock.cli import logs
from airlock.cli.connection import connect
from airlock.cli.dry_runs import Trying
from airlock.cli.output import columns, counted, dollars, json_lines, percent, say
from airlock.facts.reader import FactReader, Sources
from airlock.flow.errors import UsageError
from airlock.intake.cells import event_types
from airlock.intake.files import EventFile
from airlock.learning.dry.models import models
from airlock.learning.dry.passage import AT_ONCE
from airlock.learning.evaluation import Evaluation, Tried, evaluate, labelled, try_on
from airlock.settings import Settings


async def evaluate_file(
    settings: Settings, trying: Trying, path: Path, event_type: str | None, label: str | None, as_json: bool
) -> None:
    logs.for_a_command()
    if settings.contracts and not (settings.url or settings.database_url or settings.state.exists()):
        tenants = await trying.contracts(None, settings)
    else:
        async with connect(settings) as api:
            tenants = await trying.contracts(api, settings)
    results = []
    async with models(settings.state / "models", trying.max_calls) as asked:
        for name, tenant in tenants.items():
            events = EventFile(path, event_types(tenant), event_type)
            cases = [labelled(raw, tenant, [label] if label else ["expected", "action"]) for raw in events]
            if not cases:
                raise UsageError(f"{path} holds no events")
            tried: list[Tried] = []
            with closing(Sources()) as sources:
                for start in range(0, len(cases), AT_ONCE):
                    with FactReader(sources) as facts:
                        tried += await asyncio.gather(
                            *(try_on(*each, facts, asked) for each in cases[start : start + AT_ONCE])
                        )
            results.append(evaluate(name, tried, tenant.reviews.usd_each or 0))
    if as_json:
        json_lines(results)
        return
    for result in results:
        say(*[f"With {result.variant}:"] * bool(trying.cascades), *_lines(result), "")
    if len(results) > 1:
        say(f"Cheapest: {min(results, key=lambda each: each.total_usd).variant}. That leaves out what errors cost.")


def _lines(e: Evaluation) -> Iterator[str]:
    actions = ((a.action, f"{a.labelled:,}", percent(a.precision), percent(a.recall)) for a in e.actions)
    yield from columns([("ACTION", "LABELLED", "PRECISION", "RECALL"), *actions])
    if e.confused:
        yield from (
            "",
            *columns([("LABELLED", "PROPOSED", "EVENTS"), *((c.label, c.proposed, c.events) for c in e.confused)]),
        )
    trade = (
        (percent(t.automated), percent(t.error), "<- as it is set" * (t.automated == e.automated)) for t in e.trade
    )
    yield from ("", *columns([("AUTOMATED", "WRONG", ""), *trade]), "")
    yield (
        f"{counted(e.events, 'event')}: accuracy {percent(e.accuracy)}; "
        f"{percent(e.automated)} decided without a person, {percent(e.error)} of those wrongly."
    )
    yield (
        f"Judgment surface {percent(e.judgment_surface)}, unrouted {percent(e.unrouted_rate)}. "
        f"Models cost {dollars(e.cost_usd)}; with reviews, {dollars(e.total_usd)}."
    )

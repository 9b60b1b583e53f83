"""`airlock report`, `ledger`, `replay` and `eval`."""

from typing import Annotated

import typer

from airlock.cli.commands.arguments import File, OfAgent, ReadFacts, Since, Type, moment
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

Cascades = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="A[,B]", help="A model or a cascade to try. Give several to compare them."),
]
MaxCalls = Annotated[int, typer.Option(metavar="N", min=0, help="How many calls to language models may be paid for.")]


@with_settings
async def report(settings: Settings, agent: OfAgent = None, since: Since = "84d", as_json: Json = False) -> None:
    """Show the judgment surface, escalations and cost, by week. Cascades are compared too."""
    from airlock.cli.report import show_report

    await show_report(settings, agent, moment("--since", since or "84d"), as_json)


@with_settings
async def ledger(settings: Settings, agent: OfAgent = None, since: Since = "30d", as_json: Json = False) -> None:
    """Show each decision point's level of judgment and its cost."""
    from airlock.cli.report import show_ledger

    await show_ledger(settings, agent, moment("--since", since or "30d"), as_json)


@with_settings
async def replay(
    settings: Settings,
    agent: OfAgent = None,
    cascades: Cascades = None,
    max_calls: MaxCalls = 0,
    read_facts: ReadFacts = False,
    since: Since = None,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="The newest so many; 0 for all.")] = 10_000,
    as_json: Json = False,
) -> None:
    """Try --contracts, or another model, on logged decisions. Says what would change. Nothing is stored or run."""
    from airlock.cli.dry_runs import Trying
    from airlock.cli.replay import replay_decisions
    from airlock.flow.selection import Selection

    selection = Selection(agent=agent or None, since=moment("--since", since) if since else None)
    await replay_decisions(settings, Trying(agent, cascades or [], max_calls), selection, limit, read_facts, as_json)


@with_settings
async def evaluate(
    settings: Settings,
    file: File,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The right action. Default: expected, or action.")
    ] = None,
    event_type: Type = None,
    cascades: Cascades = None,
    max_calls: MaxCalls = 0,
    as_json: Json = False,
) -> None:
    """Measure accuracy, automation and error on labelled events. Nothing is stored or run."""
    from airlock.cli.dry_runs import Trying
    from airlock.cli.evaluate import evaluate_file

    await evaluate_file(settings, Trying(None, cascades or [], max_calls), file, event_type, label, as_json)

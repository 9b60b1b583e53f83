"""Every command, with its arguments and its help."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from airlock.cli.options import Json, with_settings
from airlock.flow.errors import UsageError
from airlock.settings import Settings

cli = typer.Typer(
    help="Rules decide first, models only propose, and doubt goes to a person. Start with `airlock demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
breaker = typer.Typer(help="See, trip and reset agents' circuit breakers.", no_args_is_help=True, rich_markup_mode=None)

review = typer.Typer(
    help="See and answer the flows that wait for a person.", no_args_is_help=True, rich_markup_mode=None
)

Folder = Annotated[Path | None, typer.Argument(metavar="[DIR]", help="The contracts, in place of --contracts.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="Events, as JSON Lines, JSON or CSV.")]
Type = Annotated[str | None, typer.Option("--type", metavar="TYPE", help="The type of events that name none.")]
Agent = Annotated[str, typer.Argument(metavar="AGENT")]
Dfid = Annotated[str, typer.Argument(metavar="DFID")]
Note = Annotated[str, typer.Option("--note", "--reason", metavar="TEXT", help="Why, for the record.")]
Seq = Annotated[int | None, typer.Option(metavar="N", help="Answer only if this is still the record's seq.")]
By = Annotated[str, typer.Option("--as", metavar="NAME", help="Who does this, for the audit trail.")]
Why = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why, for the audit trail.")]


@cli.command()
@with_settings
def demo(settings: Settings) -> None:
    """Show the whole story on the shipped example."""
    from airlock.cli.demo import show_demo

    asyncio.run(show_demo())


@cli.command()
@with_settings
def init(settings: Settings, folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Write a starter tenant into a contracts folder."""
    from airlock.cli.starter import write_starter

    write_starter(folder, settings.tenant, as_json)


@cli.command()
@with_settings
def check(settings: Settings, folder: Folder = None, as_json: Json = False) -> None:
    """Validate contracts, and list every path through them."""
    from airlock.cli.check import check_contracts

    check_contracts(folder or settings.contracts, settings.tenant, as_json)


@cli.command("test")
@with_settings
def cases(
    settings: Settings,
    folder: Folder = None,
    strict: Annotated[bool, typer.Option("--strict", help="Also fail when anything has no case.")] = False,
    as_json: Json = False,
) -> None:
    """Run the contracts' cases, with no side effect, and list what none covers."""
    from airlock.cli.cases import run_cases

    asyncio.run(run_cases(folder or settings.contracts, settings.tenant, strict=strict, as_json=as_json))


@cli.command()
@with_settings
def apply(settings: Settings, folder: Folder = None, as_json: Json = False) -> None:
    """Store changed contracts as new revisions."""
    from airlock.cli.registry import apply_contracts

    asyncio.run(apply_contracts(settings, folder or settings.contracts, as_json))


@cli.command()
@with_settings
def run(settings: Settings, file: File, event_type: Type = None, as_json: Json = False) -> None:
    """Decide a file of events."""
    from airlock.cli.run import run_file

    asyncio.run(run_file(settings, file, event_type, as_json))


@cli.command()
@with_settings
def serve(
    settings: Settings, services: Annotated[list[str] | None, typer.Argument(metavar="[SERVICE]...")] = None
) -> None:
    """Run the named services, or all of them.

    They are intake, router, proposer, gate, executor, monitor and console.
    """
    from airlock.cli.serve import serve_until_stopped

    asyncio.run(serve_until_stopped(settings, services or []))


@cli.command()
@with_settings
def publish(settings: Settings, file: File, event_type: Type = None, as_json: Json = False) -> None:
    """Send a file of events to a running pipeline."""
    from airlock.cli.publish import publish_file

    asyncio.run(publish_file(settings, file, event_type, as_json))


@cli.command()
@with_settings
def trace(settings: Settings, dfid: Dfid, as_json: Json = False) -> None:
    """Tell one decision's whole story."""
    from airlock.cli.trace import trace_decision

    asyncio.run(trace_decision(settings, dfid, as_json))


@cli.command()
@with_settings
def migrate(settings: Settings, as_json: Json = False) -> None:
    """Create or upgrade tables and topics."""
    from airlock.cli.registry import migrate_stores

    asyncio.run(migrate_stores(settings, as_json))


cli.add_typer(review, name="review")


@review.command("list")
@with_settings
def list_reviews(
    settings: Settings,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")] = None,
    as_json: Json = False,
) -> None:
    """Show what waits, the oldest first."""
    from airlock.cli.review import list_waiting

    asyncio.run(list_waiting(settings, agent, as_json))


@review.command()
@with_settings
def approve(settings: Settings, dfid: Dfid, by: By, note: Note = "", seq: Seq = None, as_json: Json = False) -> None:
    """Let the proposal run. Its bounds and every `require` still bind."""
    from airlock.cli.review import answer_flow
    from airlock.review.verdicts import Answer

    asyncio.run(answer_flow(settings, dfid, "approve", Answer(by=by, note=note, seq=seq), as_json))


@review.command()
@with_settings
def change(
    settings: Settings,
    dfid: Dfid,
    by: By,
    action: Annotated[str, typer.Option(metavar="NAME", help="What to do instead.")],
    params: Annotated[str, typer.Option(metavar="JSON", help="Its parameters.")] = "{}",
    note: Note = "",
    seq: Seq = None,
    as_json: Json = False,
) -> None:
    """Run another action, or the same one with other parameters."""
    from airlock.cli.review import answer_flow, read_params
    from airlock.review.verdicts import Answer

    answer = Answer(by=by, note=note, seq=seq, action=action, params=read_params(params))
    asyncio.run(answer_flow(settings, dfid, "change", answer, as_json))


@review.command()
@with_settings
def reject(settings: Settings, dfid: Dfid, by: By, note: Note = "", seq: Seq = None, as_json: Json = False) -> None:
    """Do nothing about this event, now or if it arrives again."""
    from airlock.cli.review import answer_flow
    from airlock.review.verdicts import Answer

    asyncio.run(answer_flow(settings, dfid, "reject", Answer(by=by, note=note, seq=seq), as_json))


@review.command()
@with_settings
def settle(
    settings: Settings,
    dfid: Dfid,
    by: By,
    acted: Annotated[bool | None, typer.Option("--acted/--not-acted", help="What you found at its target.")] = None,
    note: Note = "",
    seq: Seq = None,
    as_json: Json = False,
) -> None:
    """Say whether an action with an unknown outcome, or a failed verify, took effect."""
    from airlock.cli.review import answer_flow
    from airlock.review.verdicts import Answer

    if acted is None:
        raise UsageError("say what you found at the action's target: --acted or --not-acted")
    answer = Answer(by=by, note=note, seq=seq)
    asyncio.run(answer_flow(settings, dfid, "acted" if acted else "not-acted", answer, as_json))


cli.add_typer(breaker, name="breaker")


@breaker.command("list")
@with_settings
def list_(settings: Settings, as_json: Json = False) -> None:
    """Show each agent's breaker."""
    from airlock.cli.breaker import list_breakers

    asyncio.run(list_breakers(settings, as_json))


@breaker.command()
@with_settings
def trip(settings: Settings, agent: Agent, by: By, reason: Why, as_json: Json = False) -> None:
    """Stop an agent. Its flows are held."""
    from airlock.cli.breaker import set_breaker

    asyncio.run(set_breaker(settings, agent, by, reason, is_open=True, as_json=as_json))


@breaker.command()
@with_settings
def reset(settings: Settings, agent: Agent, by: By, reason: Why, as_json: Json = False) -> None:
    """Let an agent go on. Its held flows are decided anew."""
    from airlock.cli.breaker import set_breaker

    asyncio.run(set_breaker(settings, agent, by, reason, is_open=False, as_json=as_json))

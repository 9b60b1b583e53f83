"""Every command, with its arguments and its help."""

from pathlib import Path
from typing import Annotated

import typer

from airlock.cli.commands.access import audit, erase, keys
from airlock.cli.commands.arguments import By, Dfid, File, Folder, Type
from airlock.cli.commands.breaker import breaker
from airlock.cli.commands.dead import dead
from airlock.cli.commands.decisions import decisions
from airlock.cli.commands.insight import evaluate, ledger, replay, report
from airlock.cli.commands.review import review
from airlock.cli.commands.revisions import revisions
from airlock.cli.commands.rules import rules
from airlock.cli.commands.workflow import draft, workflow
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

cli = typer.Typer(
    help="Rules decide first, models only propose, and doubt goes to a person. Start with `airlock demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_GROUPS = {
    "review": review,
    "breaker": breaker,
    "decisions": decisions,
    "revisions": revisions,
    "dead": dead,
    "rules": rules,
    "workflow": workflow,
    "keys": keys,
}
for name, commands in _GROUPS.items():
    cli.add_typer(commands, name=name)


def _say_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"airlock {version('decision-airlock')}")
        raise typer.Exit


@cli.callback()
def _before_any(
    _: Annotated[bool, typer.Option("--version", callback=_say_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@cli.command()
@with_settings
async def demo(
    settings: Settings,
    serve: Annotated[bool, typer.Option("--serve", help="Then open the console on its data.")] = False,
) -> None:
    """Show the whole story on the shipped example."""
    from airlock.cli.demo import show_demo

    await show_demo(settings.port if serve else None)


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
async def cases(
    settings: Settings,
    folder: Folder = None,
    strict: Annotated[bool, typer.Option("--strict", help="Also fail when anything has no case.")] = False,
    as_json: Json = False,
) -> None:
    """Run the contracts' cases, with no side effect, and list what none covers."""
    from airlock.cli.cases import run_cases

    await run_cases(folder or settings.contracts, settings.tenant, strict=strict, as_json=as_json)


@cli.command()
@with_settings
async def apply(settings: Settings, folder: Folder = None, by: By = "", as_json: Json = False) -> None:
    """Store changed contracts as new revisions."""
    from airlock.cli.registry import apply_contracts

    await apply_contracts(settings, folder or settings.contracts, by, as_json)


@cli.command()
@with_settings
async def run(settings: Settings, file: File, event_type: Type = None, as_json: Json = False) -> None:
    """Decide a file of events."""
    from airlock.cli.run import run_file

    await run_file(settings, file, event_type, as_json)


@cli.command()
@with_settings
async def serve(
    settings: Settings, services: Annotated[list[str] | None, typer.Argument(metavar="[SERVICE]...")] = None
) -> None:
    """Run the named services, or all of them.

    They are intake, router, proposer, gate, executor, monitor and console.
    """
    from airlock.cli.serve import serve_until_stopped

    await serve_until_stopped(settings, services or [])


@cli.command()
@with_settings
async def publish(settings: Settings, file: File, event_type: Type = None, as_json: Json = False) -> None:
    """Send a file of events to a running pipeline."""
    from airlock.cli.publish import publish_file

    await publish_file(settings, file, event_type, as_json)


@cli.command()
@with_settings
async def trace(settings: Settings, dfid: Dfid, as_json: Json = False) -> None:
    """Tell one decision's whole story."""
    from airlock.cli.trace import trace_decision

    await trace_decision(settings, dfid, as_json)


@cli.command()
@with_settings
def schemas(settings: Settings, folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the schemas of contracts, for editors, and those of the topics and the API."""
    from airlock.cli.schemas import write_schemas

    write_schemas(folder)


@cli.command()
@with_settings
async def migrate(settings: Settings, as_json: Json = False) -> None:
    """Create or upgrade tables and topics."""
    from airlock.cli.registry import migrate_stores

    await migrate_stores(settings, as_json)


for name, command in {
    "report": report,
    "ledger": ledger,
    "replay": replay,
    "eval": evaluate,
    "draft": draft,
    "audit": audit,
    "erase": erase,
}.items():
    cli.command(name)(command)

"""The commands under `airlock dead`."""

from typing import Annotated

import typer

from airlock.cli.commands.arguments import By, DryRun, Most, group
from airlock.cli.commands.decisions import Dfids
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

dead = group("See the events that intake refused, and offer them again.")

Reason = Annotated[str | None, typer.Option("--reason", metavar="REASON", help="Such as UNKNOWN_TYPE.")]


@dead.command("list")
@with_settings
async def list_(settings: Settings, reason: Reason = None, limit: Most = 50, as_json: Json = False) -> None:
    """Show dead letters, the oldest first."""
    from airlock.cli.dead import list_dead

    await list_dead(settings, reason, limit, as_json)


@dead.command()
@with_settings
async def redrive(
    settings: Settings,
    dfids: Dfids = None,
    reason: Reason = None,
    by: By = "",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Decide those that fit the applied contracts. The others stay. After mending one, run `airlock apply` first."""
    from airlock.cli.dead import redrive_dead

    await redrive_dead(settings, dfids, reason, by, dry_run, as_json)

"""The commands under `airlock revisions`."""

from typing import Annotated

import typer

from airlock.cli.commands.arguments import (
    By,
    Why,
    group,
)
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

revisions = group("List, compare and roll back a tenant's contracts.")


@revisions.command("list")
@with_settings
async def list_(
    settings: Settings,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most to show.")] = 20,
    as_json: Json = False,
) -> None:
    """Show what each revision changed, the newest first."""
    from airlock.cli.revisions import list_revisions

    await list_revisions(settings, limit, as_json)


@revisions.command()
@with_settings
async def diff(
    settings: Settings,
    old: Annotated[int | None, typer.Argument(metavar="[OLD]", min=0, help="By default the one before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(metavar="[NEW]", min=1, help="By default the current one.")] = None,
    as_json: Json = False,
) -> None:
    """Compare two revisions, line by line."""
    from airlock.cli.revisions import compare

    await compare(settings, old, new, as_json)


@revisions.command()
@with_settings
async def rollback(
    settings: Settings,
    to: Annotated[int, typer.Argument(metavar="N", min=1)],
    by: By,
    reason: Why,
    as_json: Json = False,
) -> None:
    """Store an earlier revision's files as the next revision. An open breaker stays open."""
    from airlock.cli.revisions import roll_back

    await roll_back(settings, to, by, reason, as_json)

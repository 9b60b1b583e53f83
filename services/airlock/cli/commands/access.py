"""`airlock keys`, `airlock audit` and `airlock erase`."""

from typing import Annotated, Literal

import typer

from airlock.cli.commands.arguments import By, DryRun, Most, Why, group
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

keys = group("Make, list and revoke keys for the API and the pages.")


@keys.command()
@with_settings
async def create(
    settings: Settings,
    role: Annotated[Literal["publisher", "reviewer", "operator"], typer.Option(help="What it may do.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Whose it is, for the audit trail.")],
    by: By = "",
    as_json: Json = False,
) -> None:
    """Make a key, and show it this once. With --tenant it is bound to that tenant."""
    from airlock.cli.keys import create_key

    await create_key(settings, name, role, by, as_json)


@keys.command("list")
@with_settings
async def list_(settings: Settings, as_json: Json = False) -> None:
    """Show the keys, without their secrets."""
    from airlock.cli.keys import list_keys

    await list_keys(settings, as_json)


@keys.command()
@with_settings
async def revoke(
    settings: Settings, which: Annotated[str, typer.Argument(metavar="ID_OR_NAME")], by: By = "", as_json: Json = False
) -> None:
    """End a key and its browser sessions, at once."""
    from airlock.cli.keys import revoke_key

    await revoke_key(settings, which, by, as_json)


@with_settings
async def audit(
    settings: Settings,
    kind: Annotated[str | None, typer.Option("--kind", metavar="KIND", help="Such as key, or breaker.reset.")] = None,
    limit: Most = 50,
    as_json: Json = False,
) -> None:
    """Show who did what, the newest first."""
    from airlock.cli.audit import show_audit

    await show_audit(settings, kind, limit, as_json)


@with_settings
async def erase(
    settings: Settings,
    field: Annotated[str, typer.Argument(metavar="FIELD", help="Of the event's data, such as customer.id.")],
    value: Annotated[str, typer.Argument(metavar="VALUE")],
    by: By = "",
    reason: Why = "",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Erase one subject's data from the log and the store, for good."""
    from airlock.cli.erase import erase_subject
    from airlock.control.erasure import Erasure

    await erase_subject(settings, Erasure(field=field, value=value, by=by, reason=reason, dry_run=dry_run), as_json)

"""The commands under `airlock decisions`."""

import asyncio
from typing import Annotated

import typer

from airlock.cli.commands.arguments import By, DryRun, Most, OfAgent, Since, group
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

decisions = group("Find decisions, and retry or cancel waiting ones in bulk.")

Dfids = Annotated[list[str] | None, typer.Argument(metavar="[DFID]...", help="Only these.")]
Status = Annotated[str | None, typer.Option("--status", metavar="STATUS", help="Such as held or escalated.")]
Reason = Annotated[str | None, typer.Option("--reason", metavar="REASON", help="Such as BREAKER_OPEN.")]
Name = Annotated[str | None, typer.Option(metavar="NAME")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before then.")]
Trip = Annotated[str | None, typer.Option(metavar="ID", help="Those that were held while this trip lasted.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")]
Text = Annotated[str | None, typer.Option("--text", metavar="TEXT", help="The event's id, or words in its data.")]


@decisions.command("list")
@with_settings
def list_(
    settings: Settings,
    dfids: Dfids = None,
    agent: OfAgent = None,
    status: Status = None,
    reason: Reason = None,
    action: Name = None,
    rule: Name = None,
    model: Name = None,
    since: Since = None,
    until: Until = None,
    trip: Trip = None,
    text: Text = None,
    limit: Most = 50,
    as_csv: Annotated[bool, typer.Option("--csv", help="Write CSV that is safe to open in a spreadsheet.")] = False,
    as_json: Json = False,
) -> None:
    """Show flows by their current records, the newest first."""
    from airlock.cli.decisions import list_decisions, selection_of

    selection = selection_of(dfids, agent, status, reason, action, rule, model, since, until, trip, text)
    asyncio.run(list_decisions(settings, selection, limit, as_json, as_csv))


@decisions.command("retry", help="Have escalated flows decided anew, and held ones tried again now.")
@decisions.command("cancel", help="Reject held and escalated flows, for good.")
@with_settings
def in_bulk(
    settings: Settings,
    context: typer.Context,
    dfids: Dfids = None,
    agent: OfAgent = None,
    status: Status = None,
    reason: Reason = None,
    action: Name = None,
    rule: Name = None,
    model: Name = None,
    since: Since = None,
    until: Until = None,
    trip: Trip = None,
    text: Text = None,
    by: By = "",
    note: Note = "",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    from airlock.cli.decisions import give_order, selection_of
    from airlock.control.bulk import Order

    selection = selection_of(dfids, agent, status, reason, action, rule, model, since, until, trip, text)
    order = Order(selection=selection, by=by, note=note, dry_run=dry_run)
    asyncio.run(give_order(settings, "retry" if context.info_name == "retry" else "cancel", order, as_json))

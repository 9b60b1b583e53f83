"""The commands under `airlock decisions`."""

import functools
from collections.abc import Callable, Coroutine
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from airlock.cli.commands.arguments import By, DryRun, Most, OfAgent, Since, group
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

if TYPE_CHECKING:
    from airlock.flow.selection import Selection

decisions = group("Find decisions, and retry or cancel waiting ones in bulk.")

Dfids = Annotated[list[str] | None, typer.Argument(metavar="[DFID]...", help="Only these.")]
Status = Annotated[str | None, typer.Option("--status", metavar="STATUS", help="Such as held or escalated.")]
Reason = Annotated[str | None, typer.Option("--reason", metavar="REASON", help="Such as BREAKER_OPEN.")]
Name = Annotated[str | None, typer.Option(metavar="NAME")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before then.")]
Trip = Annotated[str | None, typer.Option(metavar="ID", help="Those that were held while this trip lasted.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")]
Text = Annotated[str | None, typer.Option("--text", metavar="TEXT", help="The event's id, or words in its data.")]

_SELECTING = {
    "dfids": Dfids,
    "agent": OfAgent,
    "status": Status,
    "reason": Reason,
    "action": Name,
    "rule": Name,
    "model": Name,
    "since": Since,
    "until": Until,
    "trip": Trip,
    "text": Text,
}


_Command = Callable[..., Coroutine[Any, Any, None]]


def _with_selection(command: _Command) -> _Command:
    """Stand the arguments that select flows in for the command's second parameter."""

    @functools.wraps(command)
    async def run(settings: Settings, **given: Any) -> None:
        from airlock.cli.decisions import selection_of

        selection = selection_of(**{name: given.pop(name) for name in _SELECTING})
        await command(settings, selection, **given)

    settings, _, *own = signature(command).parameters.values()
    flags = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=of) for name, of in _SELECTING.items()]
    run.__signature__ = Signature([settings, *flags, *own])  # type: ignore[attr-defined]
    return run


@decisions.command("list")
@with_settings
@_with_selection
async def list_(
    settings: Settings,
    selection: "Selection",
    *,
    limit: Most = 50,
    as_csv: Annotated[bool, typer.Option("--csv", help="Write CSV that is safe to open in a spreadsheet.")] = False,
    as_json: Json = False,
) -> None:
    """Show flows by their current records, the newest first."""
    from airlock.cli.decisions import list_decisions

    await list_decisions(settings, selection, limit, as_json, as_csv)


@decisions.command("retry", help="Have escalated flows decided anew, and held ones tried again now.")
@decisions.command("cancel", help="Reject held and escalated flows, for good.")
@with_settings
@_with_selection
async def in_bulk(
    settings: Settings,
    selection: "Selection",
    *,
    context: typer.Context,
    by: By = "",
    note: Note = "",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    from airlock.cli.decisions import give_order
    from airlock.control.bulk import Order

    order = Order(selection=selection, by=by, note=note, dry_run=dry_run)
    await give_order(settings, "retry" if context.info_name == "retry" else "cancel", order, as_json)

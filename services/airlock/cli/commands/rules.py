"""The commands under `airlock rules`."""

from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from airlock.cli.commands.arguments import Agent, AnyAgent, By, Note, Since, group, moment
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

rules = group("Mine rules from past decisions, try, approve and retire them.")


@rules.command()
@with_settings
async def mine(
    settings: Settings,
    agent: Agent,
    file: Annotated[
        Path | None, typer.Option("--from", metavar="CSV", help="Columns text and action, in place of the log.")
    ] = None,
    min_precision: Annotated[float, typer.Option(metavar="P", help="What the set should reach on new traffic.")] = 0.98,
    max_rules: Annotated[int, typer.Option(metavar="N", min=1, max=5_000)] = 300,
    since: Since = "90d",
    as_json: Json = False,
) -> None:
    """Propose rules from past decisions. They replace the agent's candidates, and decide nothing until approved."""
    from airlock.cli.mining import mine_rules
    from airlock.learning.orders import Mining

    order = Mining(min_precision=min_precision, max_rules=max_rules, since=moment("--since", since or "90d"))
    await mine_rules(settings, agent, file, order, as_json)


@rules.command("list")
@with_settings
async def list_(
    settings: Settings,
    agent: AnyAgent = None,
    only: Annotated[
        Literal["candidate", "shadow", "active", "retired"] | None,
        typer.Option("--only", help="By default, all but the retired."),
    ] = None,
    unused: Annotated[
        bool, typer.Option("--unused", help="The rules, written or learned, that have not fired.")
    ] = False,
    since: Since = "30d",
    as_json: Json = False,
) -> None:
    """Show learned rules, with their state and confidence."""
    from airlock.cli.rules import list_rules, list_unused

    start = moment("--since", since or "30d")
    await (list_unused(settings, agent, start, as_json) if unused else list_rules(settings, agent, only, as_json))


@rules.command("retire", help="Stop rules, and keep them from being proposed again.")
@rules.command("approve", help="Let rules decide, from now on.")
@rules.command("shadow", help="Let rules see live traffic, and decide nothing.")
@with_settings
async def move(
    settings: Settings,
    context: typer.Context,
    agent: Agent,
    by: By,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="In place of names. It approves none that has done badly.")
    ] = False,
    note: Note = "",
    as_json: Json = False,
) -> None:
    from airlock.cli.rules import move_rules
    from airlock.learning.orders import Choice, Move

    choice = Choice(names=names or [], all=every, by=by, note=note)
    await move_rules(settings, agent, cast(Move, context.info_name), choice, as_json)


@rules.command()
@with_settings
async def export(settings: Settings, agent: AnyAgent = None, as_json: Json = False) -> None:
    """Write the active rules as YAML, to go after the contract's own."""
    from airlock.cli.rules import export_rules

    await export_rules(settings, agent, as_json)

"""The commands under `airlock review`."""

import asyncio
from typing import Annotated

import typer

from airlock.cli.commands.arguments import (
    By,
    Dfid,
    Note,
    OfAgent,
    Seq,
    group,
)
from airlock.cli.options import Json, with_settings
from airlock.flow.errors import UsageError
from airlock.settings import Settings

review = group("See and answer the flows that wait for a person.")


@review.command("list")
@with_settings
def list_reviews(
    settings: Settings,
    agent: OfAgent = None,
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

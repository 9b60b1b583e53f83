"""The commands under `airlock review`."""

from typing import Annotated

import typer

from airlock.cli.commands.arguments import (
    Agent,
    By,
    Dfid,
    Note,
    OfAgent,
    Seq,
    Since,
    group,
    moment,
)
from airlock.cli.options import Json, with_settings
from airlock.flow.errors import UsageError
from airlock.settings import Settings

review = group("See and answer the flows that wait for a person.")


@review.command("list")
@with_settings
async def list_reviews(
    settings: Settings,
    agent: OfAgent = None,
    owner: Annotated[str | None, typer.Option(metavar="TEAM", help="Only this owner's queue.")] = None,
    backlog: Annotated[bool, typer.Option("--backlog", help="What today's budget does not reach.")] = False,
    spot_checks: Annotated[bool, typer.Option("--spot-checks", help="Automatic decisions, drawn at random.")] = False,
    as_json: Json = False,
) -> None:
    """Show the queue: the highest stakes first, and then the oldest."""
    from airlock.cli.queue import list_spot_checks, list_waiting
    from airlock.review.queue import Whose

    if backlog and spot_checks:
        raise UsageError("spot checks have no backlog; give one of --backlog and --spot-checks")
    whose = Whose(agent=agent or None, owner=owner or None)
    await (
        list_spot_checks(settings, whose, as_json) if spot_checks else list_waiting(settings, whose, backlog, as_json)
    )


@review.command()
@with_settings
async def approve(
    settings: Settings, dfid: Dfid, by: By, note: Note = "", seq: Seq = None, as_json: Json = False
) -> None:
    """Let the proposal run. Its bounds and every `require` still bind."""
    from airlock.cli.review import answer_flow
    from airlock.review.verdicts import Answer

    await answer_flow(settings, dfid, "approve", Answer(by=by, note=note, seq=seq), as_json)


@review.command()
@with_settings
async def change(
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
    await answer_flow(settings, dfid, "change", answer, as_json)


@review.command()
@with_settings
async def reject(
    settings: Settings, dfid: Dfid, by: By, note: Note = "", seq: Seq = None, as_json: Json = False
) -> None:
    """Do nothing about this event, now or if it arrives again."""
    from airlock.cli.review import answer_flow
    from airlock.review.verdicts import Answer

    await answer_flow(settings, dfid, "reject", Answer(by=by, note=note, seq=seq), as_json)


@review.command()
@with_settings
async def settle(
    settings: Settings,
    dfid: Dfid,
    by: By,
    acted: Annotated[bool | None, typer.Option("--acted/--not-acted", help="What you found at its target.")] = None,
    note: Note = "",
    seq: Seq = None,
    as_json: Json = False,
) -> None:
    """Say whether an action took effect. For OUTCOME_UNKNOWN and VERIFICATION_FAILED."""
    from airlock.cli.review import answer_flow
    from airlock.review.verdicts import Answer

    if acted is None:
        raise UsageError("say what you found at the action's target: --acted or --not-acted")
    answer = Answer(by=by, note=note, seq=seq)
    await answer_flow(settings, dfid, "acted" if acted else "not-acted", answer, as_json)


@review.command("right", help="Say that an executed decision was right.")
@review.command("reverse", help="Run an executed decision's `undo` action, once, through the gate.")
@with_settings
async def look_back(
    settings: Settings, context: typer.Context, dfid: Dfid, by: By, note: Note = "", as_json: Json = False
) -> None:
    from airlock.cli.review import look_back_on
    from airlock.review.verdicts import Answer

    answer = Answer(by=by, note=note)
    await look_back_on(settings, dfid, "right" if context.info_name == "right" else "reverse", answer, as_json)


@review.command()
@with_settings
async def wrong(
    settings: Settings,
    dfid: Dfid,
    by: By,
    action: Annotated[
        str, typer.Option(metavar="NAME", help="The right one, or unrouted if a person should have decided.")
    ],
    params: Annotated[str, typer.Option(metavar="JSON", help="Its parameters.")] = "{}",
    note: Note = "",
    as_json: Json = False,
) -> None:
    """Say that an executed decision was wrong, and what was right. Nothing is run."""
    from airlock.cli.review import look_back_on, read_params
    from airlock.review.verdicts import Answer

    answer = Answer(by=by, note=note, action=action, params=read_params(params) or None)
    await look_back_on(settings, dfid, "wrong", answer, as_json)


@review.command()
@with_settings
async def stats(settings: Settings, since: Since = "30d", as_json: Json = False) -> None:
    """Show rubber-stamping, and which rules and models are overruled."""
    from airlock.cli.queue import show_statistics

    await show_statistics(settings, moment("--since", since or "30d"), as_json)


@review.command()
@with_settings
async def export(
    settings: Settings,
    agent: Agent,
    examples: Annotated[bool, typer.Option("--examples", help="As CSV, for a classifier's examples.")] = False,
    since: Since = "30d",
) -> None:
    """Write decisions that people judged as cases for `airlock test`."""
    from airlock.cli.reviewed import export_reviewed

    await export_reviewed(settings, agent, moment("--since", since or "30d"), as_examples=examples)

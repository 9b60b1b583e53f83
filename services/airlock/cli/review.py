"""`airlock review`."""

import asyncio
import time
from typing import Annotated

import typer

from airlock.cli import queue, reviewed
from airlock.cli.arguments import AsJson, By, Dfid, Note, Release, Seq
from airlock.cli.connection import connect
from airlock.cli.output import json_lines, notice, say, status_of
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.flow import Json, Verdict
from airlock.domain.record import Record
from airlock.domain.status import Status
from airlock.domain.values import UnsafeValue, guarded, read_json, signed
from airlock.operations.api import Api
from airlock.operations.decisions import Dfids, list_records
from airlock.operations.review import answers, post_review
from airlock.operations.review.answers import Answered
from airlock.operations.review.post_review import Look
from airlock.operations.review.verdicts import Answer
from airlock.settings import Settings

_WAIT_FOR_THE_OUTCOME = 30

Params = Annotated[str, typer.Option(metavar="JSON", help="Its parameters.")]

commands = typer.Typer()
commands.command("list")(queue.list_queue)


@commands.command("approve")
async def approve(
    settings: Settings, dfid: Dfid, by: By = "", note: Note = "", seq: Seq = None, as_json: AsJson = False
) -> None:
    """Let the proposal run. Its bounds and every `require` still bind."""
    await _answer(settings, dfid, "approve", Answer(by=by, note=note, seq=seq), as_json)


@commands.command("change")
async def change(
    settings: Settings,
    dfid: Dfid,
    action: Annotated[str, typer.Option(metavar="NAME", help="What to do instead.")],
    by: By = "",
    params: Params = "{}",
    note: Note = "",
    seq: Seq = None,
    as_json: AsJson = False,
) -> None:
    """Run another action, or the same one with other parameters."""
    answer = Answer(by=by, note=note, seq=seq, action=action, params=_read_params(params))
    await _answer(settings, dfid, "change", answer, as_json)


@commands.command("reject")
async def reject(
    settings: Settings, dfid: Dfid, by: By = "", note: Note = "", seq: Seq = None, as_json: AsJson = False
) -> None:
    """Do nothing about this event, now or if it arrives again."""
    await _answer(settings, dfid, "reject", Answer(by=by, note=note, seq=seq), as_json)


@commands.command("settle")
async def settle(
    settings: Settings,
    dfid: Dfid,
    by: By = "",
    acted: Annotated[bool | None, typer.Option("--acted/--not-acted", help="What you found at its target.")] = None,
    note: Note = "",
    seq: Seq = None,
    as_json: AsJson = False,
) -> None:
    """Say whether an action took effect. For OUTCOME_UNKNOWN and VERIFICATION_FAILED."""
    if acted is None:
        raise UsageError("say what you found at the action's target: --acted or --not-acted")
    answer = Answer(by=by, note=note, seq=seq)
    await _answer(settings, dfid, "acted" if acted else "not-acted", answer, as_json)


@commands.command("reverse")
async def reverse(
    settings: Settings,
    dfid: Dfid,
    by: By = "",
    release: Release = False,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Run an executed decision's `undo` action, once, through the gate."""
    await _mark_or_reverse(settings, dfid, "reverse", Answer(by=by, note=note, release=release), as_json)


@commands.command("right")
async def right(settings: Settings, dfid: Dfid, by: By = "", note: Note = "", as_json: AsJson = False) -> None:
    """Say that an executed decision was right."""
    await _mark_or_reverse(settings, dfid, "right", Answer(by=by, note=note), as_json)


@commands.command("wrong")
async def wrong(
    settings: Settings,
    dfid: Dfid,
    action: Annotated[
        str, typer.Option(metavar="NAME", help="The right one, or unrouted if a person should have decided.")
    ],
    by: By = "",
    params: Params = "{}",
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Say that an executed decision was wrong, and what was right. Nothing is run."""
    answer = Answer(by=by, note=note, action=action, params=_read_params(params) or None)
    await _mark_or_reverse(settings, dfid, "wrong", answer, as_json)


commands.command("stats")(queue.stats)
commands.command("export")(reviewed.export)


def _read_params(written: str) -> Json:
    try:
        params = guarded(read_json(written), "--params")
    except UnsafeValue as unsafe:
        raise UsageError(str(unsafe)) from None
    except (ValueError, RecursionError):
        params = None
    if not isinstance(params, dict):
        raise UsageError("--params takes one JSON object, as in --params '{\"cents\": 499}'")
    return params


async def _answer(settings: Settings, dfid: str, verdict: Verdict, answer: Answer, as_json: bool) -> None:
    """Fails if the gate refuses the answer, which puts the flow back in the queue."""
    _require_text(answer)
    async with connect(settings) as api:
        answered = await answers.answer(api, settings.tenant, dfid.strip().lower(), verdict, answer)
        _report(answered, await _outcome(api, answered), as_json, may_wait=verdict == "not-acted")


async def _mark_or_reverse(settings: Settings, dfid: str, look: Look, answer: Answer, as_json: bool) -> None:
    """A reversal's outcome is reported like an answer's, since it is a flow that the gate may refuse."""
    _require_text(answer)
    async with connect(settings) as api:
        row = await post_review.look_back(api, settings.tenant, dfid.strip().lower(), look, answer)
        if row.reversal:
            notice(f"The reversal is the flow {row.reversal}.")
            reversal = Answered(row.reversal, row.tenant, 0)
            _report(reversal, await _outcome(api, reversal), as_json, may_wait=False)
        elif as_json:
            json_lines([row])
        else:
            say(f"Marked {look}{', as a spot check' * (row.occasion == 'spot check')}. Nothing was run.")


def _require_text(answer: Answer) -> None:
    """A shell can pass bytes that no request could carry."""
    for what, text in (
        ("name", answer.by or "-"),
        ("note", answer.note.strip() or "-"),
        ("action", answer.action or "-"),
    ):
        signed(what, text)


def _report(answered: Answered, record: Record | None, as_json: bool, *, may_wait: bool) -> None:
    if record is None:
        notice(f"The answer is stored, and on its way. `airlock trace {answered.dfid}` will show what came of it.")
        return
    if as_json:
        json_lines([record])
    outcome = f"{status_of(record)}: {record.detail}"
    if record.status is Status.ESCALATED and not (may_wait or record.awaits_other_approvals):
        raise AirlockError(f"It is back in the queue, {outcome}")
    if not as_json:
        say(outcome)


async def _outcome(api: Api, answered: Answered) -> Record | None:
    deadline = time.monotonic() + _WAIT_FOR_THE_OUTCOME
    while True:
        await api.carry()
        (record,) = await list_records(api, answered.tenant, Dfids([answered.dfid]))
        if record and record.seq > answered.seq:
            return record
        if time.monotonic() > deadline:
            return None
        await asyncio.sleep(0.1)

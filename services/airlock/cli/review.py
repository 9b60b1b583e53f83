"""The commands under `airlock review` that give a verdict."""

import asyncio
import time

from airlock.cli.connection import connect
from airlock.cli.output import json_lines, notice, say, status_of
from airlock.console.api import Api
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.flow import Json, Verdict
from airlock.flow.record import Record
from airlock.flow.status import Status
from airlock.flow.values import UnsafeValue, guarded, read_json, signed
from airlock.review.desk import Answered
from airlock.review.hindsight import Look
from airlock.review.verdicts import Answer
from airlock.settings import Settings

_WAIT_FOR_THE_OUTCOME = 30


def read_params(written: str) -> Json:
    try:
        params = guarded(read_json(written), "--params")
    except UnsafeValue as unsafe:
        raise UsageError(str(unsafe)) from None
    except (ValueError, RecursionError):
        params = None
    if not isinstance(params, dict):
        raise UsageError("--params takes one JSON object, as in --params '{\"cents\": 499}'")
    return params


async def answer_flow(settings: Settings, dfid: str, verdict: Verdict, answer: Answer, as_json: bool) -> None:
    """Fails if the gate refuses the answer, which puts the flow back in the queue."""
    _require_text(answer)
    async with connect(settings) as api:
        answered = await api.answer(settings.tenant, dfid.strip().lower(), verdict, answer)
        _tell(answered, await _outcome(api, answered), as_json, may_wait=verdict == "not-acted")


async def look_back_on(settings: Settings, dfid: str, look: Look, answer: Answer, as_json: bool) -> None:
    """A reversal is told of as any answer is, since it is a flow that the gate may refuse."""
    _require_text(answer)
    async with connect(settings) as api:
        said = await api.look_back(settings.tenant, dfid.strip().lower(), look, answer)
        if said.reversal:
            notice(f"The reversal is the flow {said.reversal}.")
            reversal = Answered(said.reversal, said.tenant, 0)
            _tell(reversal, await _outcome(api, reversal), as_json, may_wait=False)
        elif as_json:
            json_lines([said])
        else:
            say(f"Marked {look}{', as a spot check' * (said.occasion == 'spot check')}. Nothing was run.")


def _require_text(answer: Answer) -> None:
    """A shell can pass bytes that no request could carry."""
    for what, text in (("name", answer.by), ("note", answer.note.strip() or "-"), ("action", answer.action or "-")):
        signed(what, text)


def _tell(answered: Answered, record: Record | None, as_json: bool, *, may_wait: bool) -> None:
    if record is None:
        notice(f"The answer is stored, and on its way. `airlock trace {answered.dfid}` will show what came of it.")
        return
    if as_json:
        json_lines([record])
    outcome = f"{status_of(record)}: {record.detail}"
    if record.status is Status.ESCALATED and not may_wait:
        raise AirlockError(f"It is back in the queue, {outcome}")
    if not as_json:
        say(outcome)


async def _outcome(api: Api, answered: Answered) -> Record | None:
    deadline = time.monotonic() + _WAIT_FOR_THE_OUTCOME
    while True:
        await api.carry()
        (record,) = await api.decisions(answered.tenant, [answered.dfid])
        if record and record.seq > answered.seq:
            return record
        if time.monotonic() > deadline:
            return None
        await asyncio.sleep(0.1)

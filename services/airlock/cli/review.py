"""`airlock review`."""

import asyncio
import textwrap
import time

from airlock.cli.connection import connect
from airlock.cli.output import counted, json_lines, notice, say
from airlock.console.api import Api
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.flow import Json, Verdict
from airlock.flow.message import encode
from airlock.flow.record import Record
from airlock.flow.status import Status
from airlock.flow.values import UnsafeValue, guarded, read_json, signed
from airlock.review.desk import Answered
from airlock.review.verdicts import Answer
from airlock.settings import Settings

_WAIT_FOR_THE_OUTCOME = 30
_WIDTH = 110


async def list_waiting(settings: Settings, agent: str | None, as_json: bool) -> None:
    count = 0
    after: int | None = 0
    async with connect(settings) as api:
        while after is not None:
            page = await api.reviews(settings.tenant, agent, after)
            count, after = count + len(page.records), page.next
            if as_json:
                json_lines(page.records)
            elif page.records:
                say(*(line for record in page.records for line in _item(record)))
    if not as_json:
        hint = "Read one with `airlock trace DFID`; answer with `airlock review approve`, `change` or `reject`."
        say(f"{counted(count, 'flow')} to review. {hint}" if count else "Nothing waits for a person.")


def _item(record: Record) -> list[str]:
    proposal = f"{record.action} {encode(record.params).decode()}, by {record.decided_by}" if record.action else "none"
    parts = {"event": f"{record.event_id} {encode(record.event).decode()}", "proposal": proposal, "why": record.detail}
    lines = [f"{record.dfid}  {record.tenant}/{record.agent}  {record.reason}  {record.at:%Y-%m-%d %H:%M:%S}Z"]
    for name, text in parts.items():
        lines += textwrap.wrap(text, _WIDTH, initial_indent=f"  {name:<10}", subsequent_indent=" " * 12, max_lines=4)
    return [*lines, ""]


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
    for what, text in (("name", answer.by), ("note", answer.note.strip() or "-"), ("action", answer.action or "-")):
        signed(what, text)  # a shell can pass bytes that no request could carry
    async with connect(settings) as api:
        record = await _outcome(api, await api.answer(settings.tenant, dfid.strip().lower(), verdict, answer))
    if record is None:
        notice(f"The answer is stored, and on its way. `airlock trace {dfid}` will show what came of it.")
        return
    if as_json:
        json_lines([record])
    outcome = f"{' '.join(filter(None, (record.status, record.reason)))}: {record.detail}"
    if record.status is Status.ESCALATED and verdict != "not-acted":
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

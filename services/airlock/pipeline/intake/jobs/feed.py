"""Drives one job: sends its rows as there is room for them, until it has to wait, is paused or ends."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from airlock.adapters import spans
from airlock.adapters.bus.base import MAX_BATCH
from airlock.adapters.store import job_flows, job_inputs, job_tallies, jobs
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.job_inputs import Row
from airlock.adapters.store.journal import BatchResult, Dispatch
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.job import Job, Move, next_move
from airlock.domain.status import Stage
from airlock.domain.steps import Forward
from airlock.domain.tally import Tally
from airlock.pipeline.intake.batches import BATCH_BYTES
from airlock.pipeline.intake.jobs.admission import admit_rows, arrivals_of
from airlock.pipeline.intake.jobs.ending import Ending
from airlock.pipeline.intake.jobs.window import Window
from airlock.pipeline.intake.stage import Intake
from airlock.runtime.runner import Runner
from airlock.runtime.stage_spans import emit_steps

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.25
_CANCELLED_AT_ONCE = 500
_PACE_OVER = 5


@dataclass(frozen=True)
class _Plan:
    job: Job
    move: Move
    rows: list[Row]


class Feed:
    def __init__(self, intake: Intake, runner: Runner, job: Job, siblings: Callable[[], list[Window]]) -> None:
        self.window = Window(siblings, is_alone=not runner.is_serving)
        self.is_wanted = True
        """Once this is false, it stops after the batch in hand."""
        self._intake, self._runner, self._store = intake, runner, intake.store
        self._ending = Ending(intake.store, intake.journal, intake.contract_cache)
        self._tenant, self._name = job.tenant, job.name
        self._settled = deque[tuple[float, int]]()

    async def run(self) -> None:
        idle_since, swept_at = time.monotonic(), 0.0
        while self.is_wanted and (plan := await asyncio.to_thread(self._plan)):
            if plan.job.state == "cancelled" and time.monotonic() - swept_at > _LONGEST_PAUSE:
                await self._cancel_waiting_flows(plan.job)
                swept_at = time.monotonic()
            if plan.move in (Move.PAUSE, Move.END):
                await self._runner.deliver(await asyncio.to_thread(self._ending.conclude, plan.job))
            if plan.move not in (Move.FEED, Move.WATCH):
                return
            if plan.rows:
                await self._send(plan.job, plan.rows)
                idle_since = time.monotonic()
            else:
                await asyncio.sleep(min(max((time.monotonic() - idle_since) / 8, _SHORTEST_PAUSE), _LONGEST_PAUSE))

    async def _cancel_waiting_flows(self, job: Job) -> None:
        committed = self._ending.cancel_waiting_flows(job)
        while dispatch := await asyncio.to_thread(next, committed, None):
            await self._runner.deliver(dispatch)

    async def _send(self, job: Job, rows: list[Row]) -> None:
        """Admit, send, and only then move the cursor, as a consumer does with its offset."""
        began = time.monotonic()
        forwards, stopped = await asyncio.to_thread(self._admit, rows)
        await self._runner.deliver(stopped)
        if forwards:
            self.window.note_sent(len(forwards), began)
            await self._runner.commit(Stage.INTAKE, BatchResult(forwards))
        await asyncio.to_thread(self._move_cursor, job.sent, rows[-1].number)

    def _plan(self) -> _Plan | None:
        tenant = self._intake.contract_cache.tenant(self._tenant)
        is_half_full = self._intake.backlog.is_half_full(self._tenant)
        with self._store.reading() as transaction:
            job = jobs.find(transaction, self._tenant, self._name)
            if not job or job.ended_at or job.state == "paused":
                return None
            tally = job_tallies.of(transaction, job.tenant, job.name)
            self._note_pace(tally)
            move = next_move(job, tally, is_backlog_half_full=is_half_full).move
            room = self._room(transaction, tenant, job, tally) if move is Move.FEED else 0
        if room and job.state == "running" and job.sent == job.admitted:
            room = self._intake.rates.take_for_a_job(job, room)
        return _Plan(job, move, self._rows(job, room) if room else [])

    def _room(self, transaction: Transaction, tenant: Tenant, job: Job, tally: Tally) -> int:
        if job.sent < job.admitted:
            return min(job.admitted - job.sent, MAX_BATCH)
        if job.state == "cancelled":
            return _CANCELLED_AT_ONCE
        in_flight = queueing = job.in_flight(tally)
        if in_flight:
            calling = [n for n, a in tenant.agents.items() if any(isinstance(m, LanguageModel) for m in a.models)]
            queueing = max(0, in_flight - job_flows.not_queueing(transaction, job, calling))
        self.window.note_queueing(queueing, time.monotonic())
        room = self.window.room(queueing, min(job.last_to_admit - job.admitted, MAX_BATCH))
        return min(room, _unchecked_allowed(transaction, tenant, job, tally)) if room else 0

    def _rows(self, job: Job, count: int) -> list[Row]:
        assert job.input, "a job that lost its input stays paused"
        with self._store.reading() as transaction:
            return job_inputs.rows_from(transaction, job.tenant, job.input, job.sent + 1, count, BATCH_BYTES)

    def _admit(self, rows: list[Row]) -> tuple[list[Forward], Dispatch]:
        journal, now, began = self._intake.journal, self._intake.clock(), spans.now()
        arrivals = arrivals_of(self._intake.contract_cache.tenant(self._tenant), self._name, rows, now)
        with journal.transaction() as transaction:
            job = jobs.find(transaction, self._tenant, self._name, lock=True)
            assert job
            forwards, stops = admit_rows(transaction, job, arrivals, now)
            jobs.change(transaction, job, admitted=max(job.admitted, rows[-1].number), pace=self._pace() or job.pace)
            stopped = journal.write(transaction, Stage.INTAKE, stops) if stops else Dispatch([])
        emit_steps(Stage.INTAKE, began, [*forwards, *stops])
        return forwards, stopped

    def _move_cursor(self, was: int, to: int) -> None:
        with self._store.transaction() as transaction:
            jobs.move_cursor(transaction, (self._tenant, self._name), was, to)

    def _note_pace(self, tally: Tally) -> None:
        self._settled.append((now := time.monotonic(), sum(tally.rows.values())))
        while len(self._settled) > 2 and now - self._settled[1][0] > _PACE_OVER:
            self._settled.popleft()

    def _pace(self) -> float | None:
        (since, before), (now, settled) = self._settled[0], self._settled[-1]
        return (settled - before) / (now - since) if settled > before else None


def _unchecked_allowed(transaction: Transaction, tenant: Tenant, job: Job, tally: Tally) -> int:
    """How many more rows the job's own allowance lets in, whatever its agents have earned on other input.

    It starts as small as a new agent's, and gains one for each row that has ended and needs no more checking.
    """
    allowances = [agent.allowance for agent in tenant.agents.values() if agent.allowance]
    settled = sum(tally.rows.values())
    if not allowances or settled > 3 * sum(each.most for each in allowances):  # the agents' credit is the limit now
        return MAX_BATCH
    unchecked = job_flows.unchecked_effects(transaction, job)
    allowance = min(each.first for each in allowances) + max(0, settled - unchecked)
    return max(0, allowance - unchecked - job.in_flight(tally))

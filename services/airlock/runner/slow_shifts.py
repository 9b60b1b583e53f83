"""A slow worker's turns: lease what there is room for, start it, and commit whatever has finished."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from airlock.flow.errors import Unavailable
from airlock.flow.message import Message
from airlock.flow.steps import Step
from airlock.runner.batches import Batches
from airlock.runner.service import Job, SlowWorker, flows_in
from airlock.runner.shifts import Turn, next_in_turn
from airlock.store.journal import Journal, Result
from airlock.store.waiting import Lease

_SHARED_CAPACITY = 1_000
"""Flows in hand, divided among the lines that have work. A newcomer gets its share at once."""

_GATHER_FOR = 0.1
_COMMIT_WITHIN = 4


@dataclass(frozen=True)
class _InHand:
    line: str
    message: Message
    task: asyncio.Task[Result | None]


class SlowShift:
    def __init__(self, batches: Batches, journal: Journal, worker: SlowWorker) -> None:
        self.queue = worker.queue
        self.wake = asyncio.Event()
        self.drain = worker.drain
        self._batches = batches
        self._journal = journal
        self._worker = worker
        self._owner = uuid4().hex
        self._in_hand: dict[int, _InHand] = {}
        self._last_served = ""
        self._renewing: asyncio.Task[None] | None = None

    async def take_turn(self) -> Turn:
        self._renewing = self._renewing or asyncio.create_task(self._keep_leases())
        finished = self._take_finished()
        in_hand = Counter(each.line for each in self._in_hand.values())
        # New work starts first, since a commit may wait for every later stage.
        started = await self._start(await self._batches.blocking(self._lease, in_hand), finished)
        await self._commit(finished)
        if not (started or finished):
            return Turn.BUSY if self._in_hand else Turn.IDLE
        await asyncio.sleep(_GATHER_FOR)
        return Turn.WORKED

    async def finish(self) -> None:
        """Give the work in hand a moment. What is left is resumed by whoever leases it next."""
        if self._in_hand:
            await asyncio.wait([each.task for each in self._in_hand.values()], timeout=self._worker.finish_within)
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self._commit(self._take_finished()), _COMMIT_WITHIN)
        unfinished = [task for task in (self._renewing, *(each.task for each in self._in_hand.values())) if task]
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self._worker.close()

    def _lease(self, in_hand: Counter[str]) -> Lease | None:
        due = self._journal.lines_due(self.queue)
        share = max(1, _SHARED_CAPACITY // max(1, len({*due, *in_hand})))
        room = {line: min(share, self._worker.capacity(line)) - in_hand[line] for line in due}
        if not (chosen := next_in_turn([line for line in due if room[line] > 0], self._last_served)):
            return None
        self._last_served = chosen[-1]
        return self._journal.lease(self.queue, {line: room[line] for line in chosen}, self._owner)

    async def _start(self, lease: Lease | None, finished: dict[int, _InHand]) -> bool:
        # A row that comes back because its renewal was late is already being worked on.
        rows = sorted((lease.rows.keys() - self._in_hand.keys() - finished.keys()) if lease else ())
        if not lease or not rows:
            return False
        plans: dict[str, Step | Job] = {}

        def prepare(messages: list[Message]) -> Result:
            plans.update(self._worker.prepare(flows_in(messages), self._owner))
            return Result()

        faults = await self._batches.decide(prepare, [lease.rows[row][0] for row in rows])
        plans |= {step.flow.dfid: step for result in faults for step in result.steps}
        for row in rows:
            (message,) = lease.rows[row]
            task = asyncio.create_task(self._attend(message, plans.get(message.key)))
            task.add_done_callback(lambda _: self.wake.set())
            self._in_hand[row] = _InHand(lease.lines[row], message, task)
        return True

    async def _attend(self, message: Message, plan: Step | Job | None) -> Result | None:
        if plan is None:
            return Result(unreadable=[message])
        try:
            step = await plan() if callable(plan) else plan
        except Unavailable:
            return None
        except Exception as error:
            return self._batches.give_up(message, error)
        return Result([step]) if step else None

    def _take_finished(self) -> dict[int, _InHand]:
        return {row: self._in_hand.pop(row) for row in [row for row, each in self._in_hand.items() if each.task.done()]}

    async def _commit(self, finished: dict[int, _InHand]) -> None:
        """A flow with no result keeps its row, and is leased again once this lease has run out."""
        if results := {row: result for row, each in sorted(finished.items()) if (result := each.task.result())}:
            steps = [step for result in results.values() for step in result.steps]
            unreadable = [message for result in results.values() for message in result.unreadable]
            lease = Lease(self._owner, {row: [finished[row].message] for row in results})
            await self._batches.commit(Result(steps, lease, unreadable))

    async def _keep_leases(self) -> None:
        while True:
            await asyncio.sleep(self._journal.lease_time.total_seconds() / 4)
            if self._in_hand:
                with suppress(Unavailable):
                    await asyncio.to_thread(self._journal.renew, self._owner, list(self._in_hand))

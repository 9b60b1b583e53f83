"""Runs services: their consumers, their workers and their chores."""

import asyncio
import inspect
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress

import structlog

from airlock.bus.base import Bus, Subscription
from airlock.flow.errors import Unavailable
from airlock.flow.message import Message
from airlock.flow.status import Stage
from airlock.flow.steps import Defer, Done, Queue, Step, Wait
from airlock.runner.batches import Batches
from airlock.runner.health import Health
from airlock.runner.metrics import Metrics
from airlock.runner.service import Chore, Service, SlowWorker
from airlock.runner.shifts import Shift, Turn
from airlock.runner.slow_shifts import SlowShift
from airlock.store.journal import Dispatch, Journal, Result

log = structlog.get_logger()

_POLL = 1.0
_POLL_WHEN_QUIET = 2.0
_POLL_AS_A_STANDBY = 5.0
_POLL_WHILE_BUSY = 0.05
_QUIET_AFTER_TURNS = 10
_FINISH_WITHIN = 5


class Runner:
    def __init__(self, bus: Bus, journal: Journal, metrics: Metrics) -> None:
        self.health = Health()
        self._bus = bus
        self._journal = journal
        self._metrics = metrics
        self._stopping = asyncio.Event()
        self._at_once = asyncio.Event()
        self._at_once.set()
        self._shifts: list[Shift | SlowShift] = []
        self._chores: list[Chore] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._is_serving = False
        self._outbox_poll = _POLL

    async def start(self, services: Sequence[Service], *, serve: bool) -> None:
        """A server waits out outages and works unasked. A command fails on one, and works only in `carry`."""
        self._is_serving = serve
        self._shifts.append(Shift(self.batches("outbox", Stage.MONITOR), self._journal, None))
        # Any process can relay the outbox. Alerts pass through it, so the one that sounds most of them looks often.
        if all(service.stage is not Stage.MONITOR for service in services):
            self._outbox_poll = _POLL_AS_A_STANDBY
        for service in services:
            self._chores += (chore for chore in service.chores if serve or not chore.only_when_serving)
            for worker in service.workers:
                batches = self.batches(f"{service.stage}.{worker.queue}", service.stage)
                if isinstance(worker, SlowWorker):
                    self._shifts.append(SlowShift(batches, self._journal, worker))
                else:
                    self._shifts.append(Shift(batches, self._journal, worker))
        await self._bus.start([self._subscription(service) for service in services])
        if serve:
            loops = [*map(self._keep_working, self._shifts), *map(self._keep_doing, self._chores)]
            self._tasks = [asyncio.create_task(loop) for loop in loops]

    async def commit(self, stage: Stage, result: Result) -> None:
        """Make durable what a stage decided for a caller who waits. An outage is raised, not waited out."""
        await self._for_a_caller(stage).commit(result)

    async def deliver(self, dispatch: Dispatch) -> None:
        """Send what a caller has stored. If that fails, the outbox still has it."""
        batches = self._for_a_caller(Stage.GATE)
        batches.tell_of(dispatch.records)
        with suppress(Unavailable):
            await batches.deliver(dispatch)

    async def carry(self) -> None:
        """Move on whatever waiting work is due. With no server to do it, return only when none is."""
        if self._is_serving:
            self._wake()
            return
        while True:
            turns = {Turn.WORKED for chore in self._chores if chore.is_carried and await _do(chore)}
            turns |= {await shift.take_turn() for shift in self._shifts}
            if turns == {Turn.IDLE}:
                return
            if Turn.WORKED not in turns:
                await asyncio.sleep(_POLL_WHILE_BUSY)

    async def do_chores(self) -> None:
        for chore in self._chores:
            await _do(chore)

    async def stop(self) -> None:
        """Finish what is in hand. What cannot be finished is left uncommitted, for whoever comes next."""
        self._stopping.set()
        self._wake()
        slow = [shift for shift in self._shifts if isinstance(shift, SlowShift)]
        for shift in slow:
            shift.drain()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._tasks), _FINISH_WITHIN)
        await asyncio.gather(*(shift.finish() for shift in slow))
        await self._bus.stop()

    def batches(self, name: str, stage: Stage, threads: Executor | None = None) -> Batches:
        giving_up = self._stopping if self._is_serving else self._at_once
        return Batches(name, stage, self._bus, self._journal, self._metrics, self.health, giving_up, threads)

    def _for_a_caller(self, stage: Stage) -> Batches:
        return Batches("request", stage, self._bus, self._journal, self._metrics, Health(), self._at_once)

    def _subscription(self, service: Service) -> Subscription:
        # Always the same thread, since the allocator keeps the memory of a full batch for each that has handled one.
        batches = self.batches(service.stage, service.stage, ThreadPoolExecutor(1, service.stage))

        async def handle(messages: list[Message]) -> None:
            with self._metrics.batch_seconds.labels(service.stage).time():
                for result in await batches.decide(service.handle, messages):
                    await batches.commit(result)
                    if _makes_work(result.steps):
                        self._wake()

        batches.beat()
        return Subscription(service.stage, handle, batches.beat, service.turned_away, service.linger, service.feeding)

    def _wake(self) -> None:
        for shift in self._shifts:
            shift.wake.set()

    async def _keep_working(self, shift: Shift | SlowShift) -> None:
        idle_turns = 0
        while not self._stopping.is_set():
            shift.wake.clear()
            try:
                turn = await shift.take_turn()
            except Exception:
                log.exception("turn.failed", queue=shift.queue)
                turn = Turn.IDLE
            idle_turns = idle_turns + 1 if turn is Turn.IDLE else 0
            if turn is not Turn.WORKED:
                poll = _POLL if idle_turns < _QUIET_AFTER_TURNS else _POLL_WHEN_QUIET
                await _wait(shift.wake, self._outbox_poll if shift.queue is Queue.OUTBOX else poll)

    async def _keep_doing(self, chore: Chore) -> None:
        while not self._stopping.is_set():
            try:
                if await _do(chore):
                    continue
            except Unavailable as outage:
                log.warning("chore.failed", error=str(outage))
            except Exception:
                log.exception("chore.failed")
            await _wait(self._stopping, chore.every)


async def _wait(event: asyncio.Event, at_most: float) -> None:
    """Waking up costs more than a poll does, so all wake together: on a whole second of the clock."""
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most - time.monotonic() % min(at_most, 1)):
            await event.wait()


def _makes_work(steps: Sequence[Step]) -> bool:
    return any(type(s) in (Wait, Defer) or s.flow.errand or (type(s) is Done and s.children) for s in steps)


async def _do(chore: Chore) -> bool:
    return await (chore.run() if inspect.iscoroutinefunction(chore.run) else asyncio.to_thread(chore.run)) is True

"""Runs services: their consumers, their workers and their periodic tasks."""

import asyncio
import inspect
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import structlog

from airlock.adapters.bus.base import Bus, Expiry, Subscription
from airlock.adapters.store.journal import BatchResult, Dispatch, Journal
from airlock.adapters.store.waiting import Lease
from airlock.domain.errors import AirlockError, Unavailable
from airlock.domain.message import Message
from airlock.domain.status import Stage
from airlock.domain.steps import Queue
from airlock.runtime.checkpoint import Checkpointer
from airlock.runtime.concurrent_poller import ConcurrentPoller
from airlock.runtime.health import Health
from airlock.runtime.metrics import Metrics
from airlock.runtime.queue_poller import PollResult, QueuePoller
from airlock.runtime.service import ConcurrentWorker, Handler, PeriodicTask, Service

log = structlog.get_logger()

_POLL = 1.0
_POLL_WHEN_QUIET = 2.0
_POLL_AS_A_STANDBY = 5.0
_POLL_WHILE_BUSY = 0.05
_QUIET_AFTER_POLLS = 10
_FINISH_WITHIN = 5
_RETRIED_AT_ONCE = 200
_THREADS = 128
"""A thread is made only when all others are busy, as they are while tenants' systems are slow to answer."""


class Runner:
    def __init__(self, bus: Bus, journal: Journal, metrics: Metrics, tenants: Callable[[], Collection[str]]) -> None:
        self.health = Health()
        self._bus = bus
        self._journal = journal
        self._metrics = metrics
        self._tenants = tenants
        self._threads = ThreadPoolExecutor(_THREADS, "lane")
        self._stopping = asyncio.Event()
        self._woken = asyncio.Event()
        self._at_once = asyncio.Event()
        self._at_once.set()
        self._pollers: list[QueuePoller | ConcurrentPoller] = []
        self._periodic: list[PeriodicTask] = []
        self._after_a_batch = {stage: asyncio.Event() for stage in Stage}
        self._task_wakes: dict[PeriodicTask, asyncio.Event] = {}
        self._loops: list[asyncio.Task[None]] = []
        self.is_serving = False
        self._outbox_poll = _POLL

    async def start(self, services: Sequence[Service], *, serve: bool) -> None:
        """A server waits out outages and polls by itself. A command fails on an outage, and polls only in `carry`."""
        self.is_serving = serve
        self._pollers.append(QueuePoller.of_the_outbox(self.checkpointer("outbox", Stage.MONITOR), self._journal))
        # Any process can relay the outbox. The monitor raises most alerts, which go through it, so only it polls often.
        if all(service.stage is not Stage.MONITOR for service in services):
            self._outbox_poll = _POLL_AS_A_STANDBY
        for service in services:
            self._periodic += (task for task in service.tasks if serve or not task.only_when_serving)
            self._task_wakes |= {t: self._after_a_batch[service.stage] for t in service.tasks if t.follows_batches}
            for worker in service.workers:
                checkpointer = self.checkpointer(f"{service.stage}.{worker.queue}", service.stage)
                if isinstance(worker, ConcurrentWorker):
                    self._pollers.append(ConcurrentPoller(checkpointer, self._journal, worker))
                elif isinstance(worker, Handler):
                    self._pollers.append(QueuePoller.of_a_handler(checkpointer, self._journal, worker))
                else:
                    self._pollers.append(QueuePoller.of_a_worker(checkpointer, self._journal, worker))
            retries = self.checkpointer(f"{service.stage}.{Queue.RETRY}", service.stage)
            again = Handler(Queue.RETRY, _RETRIED_AT_ONCE, service.handle)
            self._pollers.append(QueuePoller.of_a_handler(retries, self._journal, again, f"{service.stage}/"))
        if serve and services:  # so that a restore is reported, and ends readiness, even while there is no work
            store = self.checkpointer("store", Stage.MONITOR)
            self._periodic.append(PeriodicTask(_POLL_AS_A_STANDBY, partial(store.blocking, self._journal.guard.check)))
        await self._bus.start([self._subscription(service) for service in services])
        if serve:
            loops = [*map(self._keep_working, self._pollers), *map(self._keep_doing, self._periodic)]
            self._loops = [asyncio.create_task(loop) for loop in loops]

    async def commit(self, stage: Stage, result: BatchResult, kept: Lease | None = None) -> None:
        """Make durable what a stage decided for a caller who waits. An outage is raised, not waited out.

        `kept` is an outbox row that was keeping the same messages safe until now.
        """
        await (checkpointer := self._for_a_caller(stage)).commit(result)
        if kept:
            await checkpointer.blocking(self._journal.sent, kept)

    async def deliver(self, dispatch: Dispatch) -> None:
        """Send what a caller has stored. If that fails, the outbox still has it."""
        checkpointer = self._for_a_caller(Stage.GATE)
        checkpointer.log_records(dispatch.records)
        with suppress(Unavailable):
            await checkpointer.deliver(dispatch)

    async def carry(self) -> None:
        """Work on whatever waiting flows are due. With no server to do that, return only when none is left."""
        if self.is_serving:
            self._wake()
            return
        while True:
            results = {PollResult.WORKED for task in self._periodic if task.is_carried and await _do(task)}
            for poller in self._pollers:
                results.add(await poller.poll())
                await poller.settle()
            if results == {PollResult.IDLE}:
                return
            if PollResult.WORKED not in results:
                await asyncio.sleep(_POLL_WHILE_BUSY)

    async def until_woken(self, at_most: float) -> None:
        """For a command that calls `carry` over and over: wait until a batch may have left it more to do."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), at_most)
        self._woken.clear()

    async def run_periodic_tasks(self) -> None:
        for task in self._periodic:
            await _do(task)

    async def stop(self) -> None:
        """Finish the work in flight. What cannot be finished is left uncommitted, for the next consumer."""
        for event in (self._stopping, *self._after_a_batch.values()):
            event.set()
        self._wake()
        slow = [poller for poller in self._pollers if isinstance(poller, ConcurrentPoller)]
        for poller in slow:
            poller.drain()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._loops), _FINISH_WITHIN)
        await asyncio.gather(*(poller.finish() for poller in slow))
        await self._bus.stop()
        self._threads.shutdown(wait=False)

    def checkpointer(self, name: str, stage: Stage, threads: Executor | None = None) -> Checkpointer:
        giving_up = self._stopping if self.is_serving else self._at_once
        threads = threads or self._threads
        return Checkpointer(name, stage, self._bus, self._journal, self._metrics, self.health, giving_up, threads)

    def _for_a_caller(self, stage: Stage) -> Checkpointer:
        return Checkpointer(
            "request", stage, self._bus, self._journal, self._metrics, Health(), self._at_once, self._threads
        )

    def _subscription(self, service: Service) -> Subscription:
        # As few threads as will do, since the allocator keeps a full batch's memory for every thread that has had one.
        threads = ThreadPoolExecutor(_THREADS if service.has_lanes else 1, service.stage)
        checkpointer = self.checkpointer(service.stage, service.stage, threads)

        async def handle(messages: list[Message]) -> None:
            with self._metrics.batch_seconds.labels(service.stage).time():
                if await checkpointer.process(service.handle, messages):
                    self._wake()
            self._after_a_batch[service.stage].set()

        async def report(expiry: Expiry) -> None:
            await checkpointer.alert_once(expiry.alert(self._journal.clock()), expiry.subject)

        checkpointer.beat()
        return Subscription(
            service.stage,
            handle,
            checkpointer.beat,
            report,
            service.paused_tenants,
            service.allowance,
            service.linger,
            service.source_hooks,
            service.has_lanes,
            self._tenants,
        )

    def _wake(self) -> None:
        self._woken.set()
        for poller in self._pollers:
            poller.wake.set()

    async def _keep_working(self, poller: QueuePoller | ConcurrentPoller) -> None:
        idle_polls = 0
        while not self._stopping.is_set():
            poller.wake.clear()
            try:
                result = await poller.poll()
                if result is not PollResult.WORKED and await self._awaits_credit(poller.queue):
                    await _wait(poller.wake, _POLL_WHILE_BUSY)  # another process may return some at any moment
                    continue
            except AirlockError as error:
                log.warning("poll.failed", queue=poller.queue, error=str(error))
                result = PollResult.IDLE
            except Exception:
                log.exception("poll.failed", queue=poller.queue)
                result = PollResult.IDLE
            idle_polls = idle_polls + 1 if result is PollResult.IDLE else 0
            if result is not PollResult.WORKED:
                poll = _POLL if idle_polls < _QUIET_AFTER_POLLS else _POLL_WHEN_QUIET
                seldom = {Queue.OUTBOX: self._outbox_poll, Queue.RETRY: _POLL_AS_A_STANDBY}
                await _wait(poller.wake, seldom.get(poller.queue, poll))
        if isinstance(poller, QueuePoller):
            await poller.settle()

    async def _awaits_credit(self, queue: Queue) -> bool:
        return queue in (Queue.TURN, Queue.ACTION) and await asyncio.to_thread(self._journal.awaits_credit, queue)

    async def _keep_doing(self, task: PeriodicTask) -> None:
        while not self._stopping.is_set():
            if wake := self._task_wakes.get(task):
                wake.clear()
            try:
                if await _do(task):
                    continue
            except AirlockError as error:
                log.warning("task.failed", error=str(error))
            except Exception:
                log.exception("task.failed")
            await _wait(wake or self._stopping, task.every)


async def _wait(event: asyncio.Event, at_most: float) -> None:
    """Waking the process costs more than a poll does, so all timeouts end together, on a whole second."""
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most - time.monotonic() % min(at_most, 1)):
            await event.wait()


async def _do(task: PeriodicTask) -> bool:
    return await (task.run() if inspect.iscoroutinefunction(task.run) else asyncio.to_thread(task.run)) is True

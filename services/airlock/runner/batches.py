"""The order in which a batch becomes durable, and what happens while something is down."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog

from airlock.bus.base import Bus
from airlock.flow.errors import Unavailable
from airlock.flow.message import Message
from airlock.flow.record import Record
from airlock.flow.status import Stage, Status
from airlock.flow.tracing import TRACEPARENT
from airlock.runner.health import Health
from airlock.runner.isolation import give_up, isolating
from airlock.runner.metrics import Metrics
from airlock.runner.service import Handle
from airlock.store.journal import Dispatch, Journal, Result

log = structlog.get_logger()

_T = TypeVar("_T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0


class Batches:
    """One loop's way through its batches."""

    def __init__(
        self,
        name: str,
        stage: Stage,
        bus: Bus,
        journal: Journal,
        metrics: Metrics,
        health: Health,
        giving_up: asyncio.Event,
        threads: Executor | None = None,
    ) -> None:
        """An outage is waited out until `giving_up` is set. From then on it is raised."""
        self._name = name
        self._stage = stage
        self._bus = bus
        self._journal = journal
        self._metrics = metrics
        self._health = health
        self._giving_up = giving_up
        self._threads = threads

    def beat(self) -> None:
        self._health.beat(self._name)

    async def decide(self, handle: Handle, messages: list[Message]) -> list[Result]:
        stage, metrics = self._stage, self._metrics
        records = [message for message in messages if message.body is not None]
        metrics.messages.labels(stage).inc(len(records))
        metrics.tombstones.labels(stage).inc(len(messages) - len(records))
        if not records:
            return []
        return await self.blocking(isolating, stage, handle, records, metrics.unreadable.labels(stage).inc)

    def give_up(self, message: Message, error: Exception) -> Result:
        self._metrics.unreadable.labels(self._stage).inc()
        return give_up(self._stage, message, error)

    async def commit(self, result: Result) -> None:
        """First the store, then the bus, then the outbox row. Only after all three may an offset be committed."""
        dispatch = await self.blocking(self._journal.record, self._stage, result)
        self.tell_of(dispatch.records)
        await self.deliver(dispatch)

    def tell_of(self, stored: list[Record]) -> None:
        """Nothing that an event or a model wrote goes to the service's log. The DFID leads to the rest."""
        self._metrics.count(stored)
        is_verbose = log.is_enabled_for(logging.DEBUG)
        for r in stored if log.is_enabled_for(logging.INFO) else ():
            if is_verbose or r.status is not Status.EXECUTED:
                trace = {TRACEPARENT: r.traceparent} if r.traceparent else {}
                log.info(
                    f"flow.{r.status}", dfid=r.dfid, tenant=r.tenant, agent=r.agent, reason=r.reason, seq=r.seq, **trace
                )

    async def deliver(self, dispatch: Dispatch) -> None:
        await self._patiently(partial(self._bus.send, dispatch.messages))
        if dispatch.outbox:
            await self.blocking(self._journal.sent, dispatch.outbox)

    async def blocking(self, function: Callable[..., _T], *arguments: object) -> _T:
        return await self._patiently(
            partial(asyncio.get_running_loop().run_in_executor, self._threads, function, *arguments)
        )

    async def _patiently(self, attempt: Callable[[], Awaitable[_T]]) -> _T:
        pause = _FIRST_PAUSE
        while True:
            try:
                answer = await attempt()
            except Unavailable as outage:
                if self._giving_up.is_set():
                    raise
                log.warning("waiting", loop=self._name, error=str(outage))
                self._metrics.retries.labels(self._stage).inc()
                self._health.outages[self._name] = str(outage)
                self.beat()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._giving_up.wait(), pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._health.outages.pop(self._name, None)
                self.beat()
                return answer

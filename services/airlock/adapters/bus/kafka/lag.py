"""How many records each tenant has on its topics that no group has finished. It asks the brokers, not the consumers."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress

from airlock.adapters.bus.base import Source
from airlock.adapters.bus.kafka.admin import admin_of, reader_of, replica_counts
from airlock.adapters.bus.kafka.brokers import Brokers
from airlock.adapters.bus.kafka.readings import Reading, readings_of
from airlock.adapters.bus.kafka.topics import TopicNames
from airlock.domain.errors import Unavailable
from airlock.domain.grouping import grouped

_WAIT = 0.5
_FRESH_FOR, _GOOD_FOR = 2, 60


class LagCheck:
    """One check runs at a time. A caller waits only briefly for it, and otherwise gets the result of the last."""

    def __init__(self, brokers: Brokers, topics: TopicNames) -> None:
        self._brokers = brokers
        self._topics = topics
        self._running: asyncio.Task[None] | None = None
        self._lags = Counter[str]()
        self._checked_at = -float("inf")

    async def latest(self, tenants: Collection[str], sources: Callable[[], Collection[Source]]) -> Counter[str]:
        if time.monotonic() - self._checked_at > _FRESH_FOR:
            if not self._running or self._running.done():
                self._running = asyncio.create_task(self._check(tenants, sources))
            await asyncio.wait([self._running], timeout=_WAIT)
        if time.monotonic() - self._checked_at > _GOOD_FOR:
            raise Unavailable("Kafka has not given its offsets yet")
        return self._lags

    async def stop(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def _check(self, tenants: Collection[str], sources: Callable[[], Collection[Source]]) -> None:
        with suppress(Unavailable):
            readings = readings_of(self._topics, tenants, await asyncio.to_thread(sources))
            self._lags, self._checked_at = await self._read(readings), time.monotonic()

    async def _read(self, readings: list[Reading]) -> Counter[str]:
        names, lags = {reading.topic for reading in readings}, Counter[str]()
        async with admin_of(self._brokers) as admin:
            if not (partitions := [each for each in await replica_counts(admin) if each.topic in names]):
                return lags
            async with reader_of(self._brokers, partitions) as reader:
                firsts, ends = await reader.beginning_offsets(partitions), await reader.end_offsets(partitions)
            committed = {group: await admin.list_consumer_group_offsets(group) for group in {r.group for r in readings}}
        by_topic = grouped(partitions, lambda partition: partition.topic)
        for reading, each in ((r, p) for r in readings for p in by_topic.get(r.topic, ())):
            if offset := committed[reading.group].get(each):
                lags[reading.tenant] += max(0, ends[each] - max(offset.offset, firsts[each]))
            elif not reading.is_source:  # a source may start anywhere
                lags[reading.tenant] += ends[each] - firsts[each]
        return lags

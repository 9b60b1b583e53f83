"""Reads upstream topics. Each source has a consumer group of its own, so that one that is stuck holds up no other."""

import asyncio
import re
from contextlib import suppress
from functools import partial

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from airlock.bus.base import Feed, Feeding, Position, Subscription
from airlock.bus.kafka.brokers import Brokers
from airlock.bus.kafka.events import event_in
from airlock.bus.kafka.progress import first_offsets
from airlock.bus.kafka.topics import MAX_RECORD, Topics
from airlock.flow.clock import to_micros
from airlock.flow.errors import Unavailable, without_data
from airlock.flow.message import Channel, Message

log = structlog.get_logger()

_SHARE = 500
_LOOK_EVERY = 1
_PAUSE_AFTER_A_FAULT = 2
_COMMIT_DEADLINE = 15
_FINISH_WITHIN = 15


class Feeds:
    """Keeps one reader running for each source that the contracts have."""

    def __init__(self, brokers: Brokers, topics: Topics, subscription: Subscription, feeding: Feeding) -> None:
        self._new_reader = partial(_Reader, brokers=brokers, topics=topics, subscription=subscription, feeding=feeding)
        self._feeding = feeding
        self._readers: dict[Feed, _Reader] = {}
        self._following = asyncio.create_task(self._follow())

    async def positions(self) -> list[Position]:
        return [position for reader in list(self._readers.values()) for position in await reader.positions()]

    async def stop(self) -> None:
        self._following.cancel()
        await asyncio.gather(*(reader.stop() for reader in self._readers.values()))

    async def _follow(self) -> None:
        while True:
            with suppress(Unavailable):
                wanted = await asyncio.to_thread(self._feeding.feeds)
                await asyncio.gather(*(self._readers.pop(feed).stop() for feed in self._readers.keys() - wanted))
                self._readers |= {feed: self._new_reader(feed) for feed in wanted - self._readers.keys()}
            await asyncio.sleep(_LOOK_EVERY)


class _Reader:
    def __init__(
        self, feed: Feed, brokers: Brokers, topics: Topics, subscription: Subscription, feeding: Feeding
    ) -> None:
        self._feed, self._brokers, self._topics = feed, brokers, topics
        self._subscription, self._feeding = subscription, feeding
        self._start = to_micros(feed.start) // 1_000 if feed.start else None
        self._client: AIOKafkaConsumer | None = None
        self._stopping = asyncio.Event()
        self._reading = asyncio.create_task(self._keep_reading())

    async def positions(self) -> list[Position]:
        found = []
        with suppress(KafkaError, TimeoutError, AssertionError):  # a rebalance is under way
            for each in self._client.assignment() if self._client else ():
                if self._client and (end := self._client.highwater(each)) is not None:
                    at = await asyncio.wait_for(self._client.position(each), 1)
                    found.append(Position(self._feed.tenant, each.partition, max(0, end - at), None))
        return found

    async def stop(self) -> None:
        self._stopping.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._reading, _FINISH_WITHIN)

    async def _keep_reading(self) -> None:
        """Whatever fails, the next consumer starts from what was committed."""
        feed = self._feed
        if self._topics.is_ours(feed.topic) and feed.topic != self._topics.name(Channel.DECISIONS, feed.tenant):
            log.error(
                "A source may read none of Airlock's topics but its tenant's decisions",
                tenant=feed.tenant,
                source=feed.name,
            )
            return
        while not self._stopping.is_set():
            self._client = client = self._consumer()
            try:
                await client.start()
                while not self._stopping.is_set():
                    await self._take_turn(client)
            except Exception as error:
                log.warning("source.failed", tenant=feed.tenant, source=feed.name, error=without_data(error))
            finally:
                self._client = None
                with suppress(TimeoutError, KafkaError):
                    await asyncio.wait_for(client.stop(), _COMMIT_DEADLINE)
            await self._pause(_PAUSE_AFTER_A_FAULT)

    def _consumer(self) -> AIOKafkaConsumer:
        client = AIOKafkaConsumer(
            **self._brokers.for_aiokafka(),
            client_id="airlock",
            group_id=f"{self._topics.prefix}.source.{self._feed.tenant}.{self._feed.name}",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_bytes=2 * MAX_RECORD,
            max_partition_fetch_bytes=128 * 1024,
            metadata_max_age_ms=5_000,
        )
        # By name, a broker might create a topic that is misspelt. A pattern waits for it.
        client.subscribe(pattern=f"^{re.escape(self._feed.topic)}$")
        return client

    async def _take_turn(self, client: AIOKafkaConsumer) -> None:
        polled = await client.getmany(timeout_ms=500, max_records=_SHARE)
        if not (records := [record for part in polled.values() for record in part]):
            return
        if (wanted := await asyncio.to_thread(self._wanted, records)) is None:
            for partition, offset in first_offsets(records).items():
                client.seek(partition, offset)
            await self._pause(_LOOK_EVERY)
            return
        if wanted:
            await self._subscription.handle(wanted)
        offsets = {partition: part[-1].offset + 1 for partition, part in polled.items()}
        offsets |= await self._skip_history(client, [p for p, part in polled.items() if self._is_early(part[-1])])
        await asyncio.wait_for(client.commit(offsets), _COMMIT_DEADLINE)

    def _wanted(self, records: list[ConsumerRecord]) -> list[Message] | None:
        """None while they have to stay on their topic."""
        feed, turned_away = self._feed, self._subscription.turned_away
        try:
            if turned_away is not None and turned_away({feed.tenant}):
                return None
            due = [event_in(each, feed.tenant, feed.name, feed.header) for each in records if not self._is_early(each)]
            return self._feeding.prepare(feed, due, len(records) - len(due))
        except Unavailable as outage:
            log.warning("source.waiting", tenant=feed.tenant, source=feed.name, error=str(outage))
            return None

    def _is_early(self, record: ConsumerRecord) -> bool:
        return self._start is not None and 0 <= record.timestamp < self._start

    async def _skip_history(
        self, client: AIOKafkaConsumer, partitions: list[TopicPartition]
    ) -> dict[TopicPartition, int]:
        """A year of it need not be read to be passed over. The ends come first, or a record could slip in between."""
        if not partitions:
            return {}
        ends = await client.end_offsets(partitions)
        first_due = await client.offsets_for_times(dict.fromkeys(partitions, self._start))
        onward = {p: found.offset if (found := first_due[p]) else ends[p] for p in partitions}
        onward = {p: offset for p, offset in onward.items() if offset > await client.position(p)}
        for partition, offset in onward.items():
            client.seek(partition, offset)
        return onward

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

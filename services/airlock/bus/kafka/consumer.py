"""One stage's consumer group. Offsets are committed only after the handler has returned."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from faststream import AckPolicy
from faststream.kafka import KafkaBroker
from faststream.message import StreamMessage

from airlock.bus.base import MAX_BATCH, Position, Subscription
from airlock.bus.kafka.events import event_in
from airlock.bus.kafka.progress import Progress, first_offsets
from airlock.bus.kafka.topics import MAX_RECORD, PER_TENANT, Topics
from airlock.bus.kafka.turns import LONGEST_RUN, Turns, take
from airlock.flow.errors import Unavailable, first_line, without_data
from airlock.flow.message import INBOX, Channel, Message

log = structlog.get_logger()

_TOP_UP_MS = 10
_TOP_UP_DEADLINE = 0.5
_DRAIN_DEADLINE = 25
_COMMIT_DEADLINE = 15
_RESUME_EVERY = 1
_BEAT_EVERY = 10
_POLL_INTERVAL = 300


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, broker: KafkaBroker, topics: Topics, subscription: Subscription) -> None:
        self._topics = topics
        self._subscription = subscription
        self._channel = channel = INBOX[subscription.stage]
        self._most = LONGEST_RUN if subscription.turned_away else MAX_BATCH
        self._in_hand = asyncio.Lock()
        self._progress = Progress()
        self._turns = Turns()
        self._subscriber = broker.subscriber(
            *([] if channel in PER_TENANT else [topics.name(channel)]),
            pattern=topics.pattern(channel) if channel in PER_TENANT else None,
            group_id=topics.group(subscription.stage),
            batch=True,
            ack_policy=AckPolicy.MANUAL,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_bytes=2 * MAX_RECORD,
            max_partition_fetch_bytes=128 * 1024,
            # A partition that was left out of a fetch waits for its end. A shared topic's are all equally busy.
            fetch_max_wait_ms=500 if channel in PER_TENANT else 1_000,
            max_poll_interval_ms=_POLL_INTERVAL * 1000,
            no_reply=True,
            listener=self,
            parser=_parse,
            decoder=_decode,
        )

        # FastStream's own poll sleeps for as long again after an empty one, which costs either latency or idle CPU.
        assert hasattr(self._subscriber, "get_msg")
        self._subscriber.get_msg = self._poll  # type: ignore[method-assign]

        @self._subscriber
        async def on_batch(records: Any) -> None:
            async with self._in_hand:
                self._progress.in_hand = taken = list(records)
                await self._take(taken)
                self._progress.in_hand = ()

    @property
    def _client(self) -> AIOKafkaConsumer:
        return self._subscriber.consumer

    async def _poll(self, consumer: AIOKafkaConsumer) -> tuple[ConsumerRecord, ...]:
        return tuple(await take(consumer, self._most, within_ms=5_000))

    async def _take(self, records: list[ConsumerRecord]) -> None:
        """FastStream would swallow an error and poll on, past these records. So none may leave here."""
        try:
            await self._top_up(records)
            if self._subscription.turned_away:
                records = await self._without_turned_away(records)
            await self._subscription.handle([self._message(record) for record in records])
        except Exception as error:
            log.warning("batch.rewound", stage=self._subscription.stage, error=without_data(error))
            self._rewind(records)
            await asyncio.sleep(1)
            return
        self._progress.finished(records)
        await self._commit(records)
        if len(records) < self._most // 2:
            await asyncio.sleep(self._subscription.linger)

    def _message(self, record: ConsumerRecord) -> Message:
        tenant = self._topics.tenant_of(record.topic)
        if self._channel is Channel.EVENTS:
            return event_in(record, tenant)
        return Message(self._channel, tenant, "", record.value, record.timestamp)

    async def _top_up(self, records: list[ConsumerRecord]) -> None:
        """A poll gives only what was fetched ahead. Add what has come since, and other tenants' shares."""
        # Once a rebalance has begun, the client gives nothing until it ends, and it is waiting for this batch.
        with suppress(TimeoutError):
            async with asyncio.timeout(_TOP_UP_DEADLINE):
                if room := self._most - len(records):
                    records += await take(self._client, room, within_ms=_TOP_UP_MS)
                if self._subscription.turned_away:
                    await self._turns.add_others(self._client, records)

    async def _without_turned_away(self, records: list[ConsumerRecord]) -> list[ConsumerRecord]:
        closed = await self._closed_topics({record.topic for record in records})
        self._client.pause(*self._rewind([record for record in records if record.topic in closed]))
        return [record for record in records if record.topic not in closed]

    async def _closed_topics(self, topics: Collection[str]) -> set[str]:
        assert self._subscription.turned_away
        tenants = {self._topics.tenant_of(topic) for topic in topics}
        refused = await asyncio.to_thread(self._subscription.turned_away, tenants)
        return {self._topics.name(self._channel, tenant) for tenant in refused}

    def _rewind(self, records: Sequence[ConsumerRecord]) -> set[TopicPartition]:
        first = first_offsets(records)
        ours: set[TopicPartition] = first.keys() & self._client.assignment()
        for partition in ours:
            self._client.seek(partition, first[partition])
        return ours

    async def _commit(self, records: Sequence[ConsumerRecord]) -> None:
        """Commit these very offsets. FastStream's ack() would commit wherever the consumer has got to."""
        if offsets := {(r.topic, r.partition): r.offset + 1 for r in records}:
            try:
                commit = self._client.commit({TopicPartition(*key): offset for key, offset in offsets.items()})
                await asyncio.wait_for(commit, _COMMIT_DEADLINE)
            except (KafkaError, TimeoutError) as error:
                # Another consumer will be offered them again, and will find that they are copies.
                log.warning("commit.failed", stage=self._subscription.stage, error=first_line(error))

    async def positions(self, tenants: Collection[str]) -> list[Position]:
        topics = {self._topics.name(self._channel, t): t for t in (tenants if self._channel in PER_TENANT else [""])}
        return await self._progress.positions(self._client, topics) if self._client else []

    async def watch(self) -> None:
        """Resume tenants that are welcome again, and beat while there is nothing to do."""
        while self._subscriber.running:
            with suppress(Unavailable, IllegalStateError, AssertionError):  # a rebalance is under way
                if paused := self._client.paused():
                    closed = await self._closed_topics({partition.topic for partition in paused})
                    self._client.resume(*(partition for partition in paused if partition.topic not in closed))
                if self._is_idle():
                    self._subscription.beat()
            await asyncio.sleep(_RESUME_EVERY if self._subscription.turned_away else _BEAT_EVERY)

    def _is_idle(self) -> bool:
        return not self._in_hand.locked() and any(not task.done() for task in self._subscriber.tasks)

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Finish and commit the batch in hand first, so that its new owner does not get it too."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_DEADLINE), self._in_hand:
                pass

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        log.info("partitions.assigned", stage=self._subscription.stage, count=len(assigned))


async def _parse(records: Any) -> StreamMessage[Any]:
    """The default parser fails on one binary header, and the batch is then passed over."""
    return StreamMessage(raw_message=records, body=b"")


async def _decode(message: StreamMessage[Any]) -> Any:
    return message.raw_message

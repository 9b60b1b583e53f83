"""Sends messages in whole batches, one run of batches for each partition."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from zlib import crc32

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError

from airlock.bus.base import NotSent
from airlock.bus.kafka.brokers import Brokers
from airlock.flow.errors import Unavailable, first_line
from airlock.flow.message import Channel, Message
from airlock.flow.tracing import TRACEPARENT

# With the broker down, an idempotent send and stop() would wait for ever.
_SEND_DEADLINE = 30
_STOP_DEADLINE = 3


class Producer:
    def __init__(self, brokers: Brokers, topic_of: Callable[[Message], str]) -> None:
        self._brokers = brokers
        self._topic_of = topic_of
        self._client: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()

    async def send(self, messages: Sequence[Message]) -> None:
        """Return once every in-sync replica has them."""
        by_topic = defaultdict(list)
        for message in messages:
            by_topic[self._topic_of(message)].append(message)
        client = None
        try:
            async with asyncio.timeout(_SEND_DEADLINE):
                client = await self._connected()
                deliveries = [d for topic, batch in by_topic.items() for d in await _enqueue(client, topic, batch)]
                await asyncio.gather(*deliveries)
        except (KafkaError, TimeoutError) as error:
            # Some failures leave an idempotent producer unusable, so the next send starts a new one.
            if client is self._client:
                await self.stop()
            why = first_line(error) if client else await self._brokers.explain(error)
            raise Unavailable(f"Kafka did not take the messages: {why}") from error

    async def _connected(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._client is None:
                client = AIOKafkaProducer(
                    **self._brokers.for_aiokafka(),
                    enable_idempotence=True,
                    acks="all",
                    compression_type="zstd",
                    max_batch_size=512 * 1024,
                    request_timeout_ms=15_000,
                )
                try:
                    await client.start()
                except BaseException:
                    await _stop(client)
                    raise
                self._client = client
            return self._client

    async def stop(self) -> None:
        client, self._client = self._client, None
        if client:
            await _stop(client)


async def _enqueue(client: AIOKafkaProducer, topic: str, messages: list[Message]) -> list[asyncio.Future[object]]:
    try:
        partitions = sorted(await client.partitions_for(topic))
    except UnknownTopicOrPartitionError:
        raise NotSent(
            f"Kafka has no topic {topic}; create it or, if it is one of Airlock's, run `airlock migrate`"
        ) from None
    by_partition = defaultdict(list)
    for message in messages:
        key = message.key.encode()
        headers = [] if message.channel is Channel.ALERTS else [("dfid", key)]
        headers += [(TRACEPARENT, message.traceparent.encode())] if message.traceparent else []
        record = {"key": key, "value": message.payload(), "headers": headers, "timestamp": None}
        by_partition[partitions[crc32(key) % len(partitions)]].append(record)
    deliveries = []
    for partition, records in by_partition.items():
        batch = client.create_batch()
        for record in records:
            if batch.append(**record) is None:
                deliveries.append(await client.send_batch(batch, topic, partition=partition))
                batch = client.create_batch()
                batch.append(**record)  # an empty batch takes a record of any size
        deliveries.append(await client.send_batch(batch, topic, partition=partition))
    return deliveries


async def _stop(client: AIOKafkaProducer) -> None:
    with suppress(TimeoutError, KafkaError):
        await asyncio.wait_for(client.stop(), _STOP_DEADLINE)
    # A stop that was cut short leaves the sender retrying, and aiokafka has no public way to end it.
    if (sender := client._sender.sender_task) and not sender.done():
        sender.cancel()
    await client.client.close()

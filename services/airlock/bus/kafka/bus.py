"""The Kafka bus."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from airlock.bus.base import NotSent, Position, Subscription
from airlock.bus.kafka import topics
from airlock.bus.kafka.brokers import brokers_at
from airlock.bus.kafka.consumer import Consumer
from airlock.bus.kafka.feeds import Feeds
from airlock.bus.kafka.producer import Producer
from airlock.flow.errors import Unavailable, first_line
from airlock.flow.message import INBOX, Channel, Message
from airlock.flow.status import Stage

_FINISH_BATCH_WITHIN = 15
_STOP_DEADLINE = 20


class KafkaBus:
    def __init__(self, address: str, prefix: str, partitions: int, replicas: int | None = None) -> None:
        self._brokers = brokers = brokers_at(address)
        self._replicas = replicas
        self._topics = topics.Topics(prefix)
        self._partitions = partitions
        self._producer = Producer(brokers, lambda message: self._topics.name(message.channel, message.tenant))
        self._outlets: dict[str, Producer] = {}
        self._broker: KafkaBroker | None = None
        self._consumers: dict[Stage, Consumer] = {}
        self._feeds: dict[Stage, Feeds] = {}
        self._watchers: list[asyncio.Task[None]] = []

    async def start(self, subscriptions: Sequence[Subscription]) -> None:
        if not subscriptions:
            return
        await topics.require(self._brokers, self._topics.needed([]))
        follows_tenants = any(INBOX[each.stage] in topics.PER_TENANT for each in subscriptions)
        self._broker = KafkaBroker(
            self._brokers.hosts,
            security=self._brokers.for_faststream(),
            client_id="airlock",
            consumer_only=True,
            metadata_max_age_ms=5_000 if follows_tenants else 30_000,  # how soon new topics and partitions are noticed
            graceful_timeout=_FINISH_BATCH_WITHIN,
            apply_types=False,
            logger=None,
        )
        self._consumers = {each.stage: Consumer(self._broker, self._topics, each) for each in subscriptions}
        try:
            await self._broker.start()
        except KafkaError as error:
            raise Unavailable(f"Kafka at {self._brokers} failed: {first_line(error)}") from error
        self._watchers = [asyncio.create_task(consumer.watch()) for consumer in self._consumers.values()]
        self._feeds = {s.stage: Feeds(self._brokers, self._topics, s, s.feeding) for s in subscriptions if s.feeding}

    async def send(self, messages: Sequence[Message]) -> None:
        if messages:
            await self._producer.send(messages)

    async def publish(self, topic: str, records: Sequence[tuple[str, bytes]]) -> str:
        if self._topics.is_ours(topic):
            raise NotSent(f"{topic} is one of Airlock's own topics; name another")
        # A producer of its own, so that a topic that is missing or forbidden cannot upset the pipeline's.
        outlet = self._outlets.setdefault(topic, Producer(self._brokers, lambda _: topic))
        await outlet.send([Message(Channel.DECISIONS, "", dfid, value) for dfid, value in records])
        return f"the topic {topic}"

    async def provide(self, tenants: Iterable[str]) -> list[str]:
        return await topics.create(self._brokers, self._topics.needed(tenants), self._partitions, self._replicas)

    async def positions(self, stage: Stage, tenants: Collection[str]) -> list[Position]:
        own = await self._consumers[stage].positions(tenants) if stage in self._consumers else []
        return own + (await self._feeds[stage].positions() if stage in self._feeds else [])

    async def stop(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        consumers = [each.stop() for each in (self._broker, *self._feeds.values()) if each]
        with suppress(TimeoutError, KafkaError):
            await asyncio.wait_for(asyncio.gather(*consumers), _STOP_DEADLINE)
        await asyncio.gather(*(each.stop() for each in (self._producer, *self._outlets.values())))

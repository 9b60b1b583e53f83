"""Short-lived clients that ask the cluster about itself."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import IncompatibleBrokerVersion, KafkaError

from airlock.adapters.bus.kafka import record_batches
from airlock.adapters.bus.kafka.brokers import Brokers
from airlock.domain.errors import Unavailable


@asynccontextmanager
async def admin_of(brokers: Brokers) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**brokers.for_aiokafka(), request_timeout_ms=30_000)
    try:
        await admin.start()
        yield admin
    except KafkaError as error:
        raise Unavailable(f"Kafka at {brokers} failed: {await brokers.explain(error)}") from error
    finally:
        await admin.close()


@asynccontextmanager
async def reader_of(brokers: Brokers, partitions: Collection[TopicPartition]) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer of these partitions that is in no group, with all of them paused. Use it within `admin_of`."""
    record_batches.install()
    reader = AIOKafkaConsumer(
        **brokers.for_aiokafka(),
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_bytes=8 * 1024 * 1024,
        fetch_max_wait_ms=50,
    )
    try:
        await reader.start()
        reader.assign(list(partitions))
        reader.pause(*partitions)
        yield reader
    finally:
        # The client cancels its fetches, and lets that out as an error if one of them was waiting to retry.
        await asyncio.gather(reader.stop(), return_exceptions=True)


async def replica_counts(admin: AIOKafkaAdminClient) -> dict[TopicPartition, int]:
    """For every partition that this user may see. No topic is asked for by name, which could create it."""
    return {
        TopicPartition(topic["topic"], partition["partition"]): len(partition["replicas"])
        for topic in await admin.describe_topics()
        for partition in topic["partitions"]
    }


async def configs(
    admin: AIOKafkaAdminClient, names: Collection[str], kind: ConfigResourceType = ConfigResourceType.TOPIC
) -> dict[str, dict[str, str]]:
    """The settings of each topic or broker. One that this user may not describe is left out."""
    try:
        responses = await admin.describe_configs([ConfigResource(kind, name) for name in names])
    except IncompatibleBrokerVersion:  # some services that speak Kafka's protocol lack the request
        return {}
    return {
        name: {entry[0]: entry[1] for entry in entries}
        for response in responses
        for error, _, _, name, entries in response.resources
        if not error
    }


class TopicRetention(NamedTuple):
    millis: int | None
    """None if it deletes nothing by age."""
    is_sized: bool

    def deletes_before(self, share: float = 1) -> int:
        """The timestamp before which a record has used this share of its time. Zero if there is no such time."""
        return 0 if self.millis is None else max(0, int(time.time() * 1_000 - share * self.millis))


async def retention_of(admin: AIOKafkaAdminClient, names: Collection[str]) -> dict[str, TopicRetention]:
    """A topic that this user may not describe is taken to have a broker's usual week, and a limit on its size."""
    found = dict.fromkeys(names, TopicRetention(7 * 86_400_000, is_sized=True))
    for name, config in (await configs(admin, names)).items():
        millis = int(config.get("retention.ms", -1)) if "delete" in config.get("cleanup.policy", "delete") else -1
        found[name] = TopicRetention(millis if millis >= 0 else None, int(config.get("retention.bytes", -1)) >= 0)
    return found

"""The names of topics and consumer groups, and the making of topics."""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from airlock.bus.kafka.brokers import Brokers
from airlock.flow.errors import Unavailable, UsageError
from airlock.flow.flow import NAME_PATTERN
from airlock.flow.message import Channel
from airlock.flow.status import Stage

PER_TENANT = (Channel.EVENTS, Channel.DECISIONS)

MAX_RECORD = 4 * 1024 * 1024
"""Well above the largest flow that the limits on events, facts and parameters allow."""


@dataclass(frozen=True)
class Topics:
    prefix: str

    def name(self, channel: Channel, tenant: str = "") -> str:
        return f"{self.prefix}.{tenant}.{channel}" if channel in PER_TENANT else f"{self.prefix}.{channel}"

    def pattern(self, channel: Channel) -> str:
        # FastStream reads braces in a pattern as its own placeholders.
        return rf"^{re.escape(self.prefix)}\.{re.sub('{.*}', '*', NAME_PATTERN)}\.{channel}$"

    def tenant_of(self, topic: str) -> str:
        return topic.removeprefix(f"{self.prefix}.").rpartition(".")[0]

    def is_ours(self, topic: str) -> bool:
        return topic in self.needed([self.tenant_of(topic)])

    def group(self, stage: Stage) -> str:
        return f"{self.prefix}.{stage}"

    def needed(self, tenants: Iterable[str]) -> set[str]:
        shared = {self.name(channel) for channel in Channel if channel not in PER_TENANT}
        return shared | {self.name(channel, tenant) for tenant in tenants for channel in PER_TENANT}


async def create(brokers: Brokers, names: set[str], partitions: int, replicas: int | None) -> list[str]:
    """Create those that are missing. Left to itself, a broker would give each a single partition."""
    async with _admin(brokers) as admin:
        missing = sorted(names - set(await admin.list_topics()))
        if not missing:
            return []
        replicas = replicas or min(3, len((await admin.describe_cluster())["brokers"]))
        configs = {"max.message.bytes": str(MAX_RECORD), "min.insync.replicas": str(replicas // 2 + 1)}
        topics = [NewTopic(name, partitions, replicas, topic_configs=configs) for name in missing]
        for name, code, *why in (await admin.create_topics(topics)).topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise Unavailable(f"Kafka did not create {name}: {for_code(code).__name__} {why[0] if why else ''}")
        return missing


async def require(brokers: Brokers, names: set[str]) -> None:
    async with _admin(brokers) as admin:
        if missing := sorted(names - set(await admin.list_topics())):
            raise UsageError(f"Kafka has no topic {missing[0]}; run `airlock migrate`")


@asynccontextmanager
async def _admin(brokers: Brokers) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**brokers.for_aiokafka(), request_timeout_ms=30_000)
    try:
        await admin.start()
        yield admin
    except KafkaError as error:
        raise Unavailable(f"Kafka at {brokers} failed: {await brokers.explain(error)}") from error
    finally:
        await admin.close()

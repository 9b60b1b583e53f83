"""Which consumer group reads which topic, and for whom."""

from collections.abc import Collection
from typing import NamedTuple

from airlock.adapters.bus.base import Source
from airlock.adapters.bus.kafka.topics import TopicNames
from airlock.domain.message import INBOX


class Reading(NamedTuple):
    topic: str
    group: str
    tenant: str
    is_source: bool


def readings_of(topics: TopicNames, tenants: Collection[str], sources: Collection[Source]) -> list[Reading]:
    own = [
        Reading(topics.name(channel, tenant), topics.group(stage), tenant, is_source=False)
        for stage, channel in INBOX.items()
        for tenant in ("", *tenants)
    ]
    return own + [Reading(each.topic, topics.source_group(each), each.tenant, is_source=True) for each in sources]

"""Finds unread records that retention has deleted, or soon will. It asks the brokers, not the consumers."""

from collections import Counter
from collections.abc import Collection

from aiokafka import TopicPartition

from airlock.adapters.bus.base import Expiry, Source
from airlock.adapters.bus.kafka.admin import admin_of, reader_of, replica_counts, retention_of
from airlock.adapters.bus.kafka.brokers import Brokers
from airlock.adapters.bus.kafka.readings import Reading, readings_of
from airlock.adapters.bus.kafka.topics import TopicNames
from airlock.domain.grouping import grouped


class ExpiryCheck:
    def __init__(self, brokers: Brokers, topics: TopicNames) -> None:
        self._brokers = brokers
        self._topics = topics
        self._earlier: dict[TopicPartition, range] = {}
        """The offsets that each partition had at the last check."""

    async def run(self, tenants: Collection[str], sources: Collection[Source]) -> list[Expiry]:
        readings = readings_of(self._topics, tenants, sources)
        names = {reading.topic for reading in readings}
        async with admin_of(self._brokers) as admin:
            if not (partitions := [each for each in await replica_counts(admin) if each.topic in names]):
                return []
            config = await retention_of(admin, {each.topic for each in partitions})
            async with reader_of(self._brokers, partitions) as reader:
                firsts, ends = await reader.beginning_offsets(partitions), await reader.end_offsets(partitions)
                young = await reader.offsets_for_times({p: config[p.topic].deletes_before(0.5) for p in partitions})
            # Read last, so that a consumer that is moving is not taken for one that has fallen behind.
            committed = {group: await admin.list_consumer_group_offsets(group) for group in {r.group for r in readings}}
        kept = {each: range(firsts[each], ends[each]) for each in partitions}
        by_topic = grouped(partitions, lambda partition: partition.topic)
        counts = Counter[tuple[Reading, bool]]()
        for reading, each in ((r, p) for r in readings for p in by_topic.get(r.topic, ())):
            if each not in committed[reading.group] and reading.is_source:
                continue
            position = committed[reading.group][each].offset if each in committed[reading.group] else 0
            old_until = young[each].offset if young[each] else ends[each]
            if config[each.topic].is_sized and self._is_outrun(each, position, kept[each]):
                old_until = ends[each]
            counts[reading, True] += max(0, firsts[each] - position)
            counts[reading, False] += max(0, old_until - max(position, firsts[each]))
        self._earlier = kept
        return [Expiry(r.topic, r.group, r.tenant, number, gone) for (r, gone), number in counts.items() if number]

    def _is_outrun(self, partition: TopicPartition, position: int, kept: range) -> bool:
        """Whether a topic that deletes by size is doing so, while most of what it keeps has been unread for a while."""
        if (earlier := self._earlier.get(partition)) is None:
            return False
        return kept.start > earlier.start and position < earlier.stop and position - kept.start < kept.stop - position

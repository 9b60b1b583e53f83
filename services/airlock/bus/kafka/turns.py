"""Shares a batch among tenants. Left to itself, a poll empties one partition before it turns to the next.

A tenant with little waiting is in every batch. Those with more take turns, in long runs, because each tenant in a batch
costs a transaction in its database and a write to its topic. A newcomer goes first, so a burst waits for no backlog.
"""

from collections import defaultdict
from itertools import chain, groupby

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from airlock.bus.base import MAX_BATCH

LONGEST_RUN = 500
_SHORTEST_RUN = 10


class Turns:
    def __init__(self) -> None:
        self._backlogged: list[str] = []
        """Topics that had more after their last run, in the order of their next."""

    async def add_others(self, client: AIOKafkaConsumer, records: list[ConsumerRecord]) -> None:
        """Add to a poll's records from the topics that have none among them."""
        served = {record.topic for record in records}
        waiting: dict[str, list[TopicPartition]] = defaultdict(list)
        for partition in (each for each in client.assignment() if each.topic not in served):
            waiting[partition.topic].append(partition)
        in_line = {topic: waiting.pop(topic) for topic in self._backlogged if topic in waiting}

        share = max(_SHORTEST_RUN, min(LONGEST_RUN, MAX_BATCH // max(1, len(waiting))))
        while waiting and (taken := await take(client, share, *chain(*waiting.values()))):
            records += taken
            for topic, run in groupby(sorted(taken, key=_topic_of), _topic_of):
                del waiting[topic]
                if _has_more(client, list(run), share):
                    self._backlogged.insert(0, topic)

        full_at = len(records) + MAX_BATCH - LONGEST_RUN
        for topic, partitions in in_line.items():
            if len(records) >= full_at:
                break
            records += (taken := await take(client, LONGEST_RUN, *partitions))
            self._backlogged.remove(topic)
            if _has_more(client, taken, LONGEST_RUN):
                self._backlogged.append(topic)


async def take(
    client: AIOKafkaConsumer, most: int, *partitions: TopicPartition, within_ms: int = 0
) -> list[ConsumerRecord]:
    """Of these partitions, or of any."""
    return list(chain(*(await client.getmany(*partitions, timeout_ms=within_ms, max_records=most)).values()))


def _topic_of(record: ConsumerRecord) -> str:
    return str(record.topic)


def _has_more(client: AIOKafkaConsumer, run: list[ConsumerRecord], asked_for: int) -> bool:
    """A run of large events is cut short by the size of a fetch, so its length alone does not tell."""
    last = {(record.topic, record.partition): record.offset for record in run}
    ahead = ((client.highwater(TopicPartition(*partition)) or 0) - offset for partition, offset in last.items())
    return len(run) == asked_for or max(ahead, default=0) > _SHORTEST_RUN

"""Shares a batch among tenants. Left to itself, a poll empties one partition before it turns to the next.

A tenant with little waiting is in every batch. Those with more take turns, in long runs, because each tenant in a batch
costs a transaction in its database and a write to its topic. A newcomer goes first, so a burst waits for no backlog.
"""

from collections import Counter
from itertools import chain

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from airlock.bus.base import MAX_BATCH

LONGEST_RUN = 500
_SHORTEST_RUN = 10


class Turns:
    def __init__(self) -> None:
        self._backlogged: list[str] = []
        """Topics that filled their last run, in the order of their next."""

    async def add_others(self, client: AIOKafkaConsumer, records: list[ConsumerRecord]) -> None:
        """Add to a poll's records from the topics that have none among them."""
        served = {record.topic for record in records}
        waiting: dict[str, list[TopicPartition]] = {}
        for partition in (each for each in client.assignment() if each.topic not in served):
            waiting.setdefault(partition.topic, []).append(partition)
        in_line = {topic: waiting.pop(topic) for topic in self._backlogged if topic in waiting}

        share = max(_SHORTEST_RUN, min(LONGEST_RUN, MAX_BATCH // max(1, len(waiting))))
        while waiting and (run := await _take(client, list(chain(*waiting.values())), share)):
            records += run
            for topic, number in Counter(record.topic for record in run).items():
                del waiting[topic]
                if number == share:
                    self._backlogged.insert(0, topic)

        full_at = len(records) + MAX_BATCH - LONGEST_RUN
        for topic, partitions in in_line.items():
            if len(records) >= full_at:
                break
            records += (run := await _take(client, partitions, LONGEST_RUN))
            self._backlogged.remove(topic)
            if len(run) == LONGEST_RUN:
                self._backlogged.append(topic)


async def _take(client: AIOKafkaConsumer, partitions: list[TopicPartition], most: int) -> list[ConsumerRecord]:
    return list(chain(*(await client.getmany(*partitions, timeout_ms=0, max_records=most)).values()))

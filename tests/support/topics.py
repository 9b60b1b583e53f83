"""Kafka as an upstream or downstream system sees it, with none of Airlock's own code."""

import asyncio
import time

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic


def produce(bootstrap, topic, values, headers=None, partition=None):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=bootstrap, linger_ms=20) as producer:
            sent = [
                await producer.send(topic, value, key=b"%d" % n, headers=headers, partition=partition)
                for n, value in enumerate(values)
            ]
            await asyncio.gather(*sent)

    asyncio.run(send())


def consume(bootstrap, topic, until, seconds=60):
    """Read a topic from its start until `until(records)` holds."""

    async def read():
        records, deadline = [], time.monotonic() + seconds
        async with AIOKafkaConsumer(topic, bootstrap_servers=bootstrap, auto_offset_reset="earliest") as consumer:
            while not until(records):
                assert time.monotonic() < deadline, f"{topic} has {len(records)} records after {seconds} s"
                for batch in (await consumer.getmany(timeout_ms=500)).values():
                    records += batch
        return records

    return asyncio.run(read())


def create(bootstrap, names, partitions):
    _as_admin(bootstrap, lambda admin: admin.create_topics([NewTopic(name, partitions, 1) for name in names]))


def committed(bootstrap, group):
    """How many records the group has committed, in all."""
    return sum(each.offset for each in _as_admin(bootstrap, lambda a: a.list_consumer_group_offsets(group)).values())


def lag(bootstrap, group, topic):
    """How many of a topic's records the group has not committed."""

    async def measure(admin):
        committed = await admin.list_consumer_group_offsets(group)
        (described,) = await admin.describe_topics([topic])
        partitions = [TopicPartition(topic, each["partition"]) for each in described["partitions"]]
        async with AIOKafkaConsumer(topic, bootstrap_servers=bootstrap) as consumer:
            ends = await consumer.end_offsets(partitions)
        return sum(end - (committed[each].offset if each in committed else 0) for each, end in ends.items())

    return _as_admin(bootstrap, measure)


def _as_admin(bootstrap, ask):
    async def connected():
        admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
        await admin.start()
        try:
            return await ask(admin)
        finally:
            await admin.close()

    return asyncio.run(connected())

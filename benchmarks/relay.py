"""One hop of a bare relay: the least that a stage on Kafka could do.

It reads a batch, sends its bytes on as durably as Airlock does, and commits. The last hop only reads and commits.

python -m benchmarks.relay BOOTSTRAP TOPIC [NEXT_TOPIC]
"""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def relay(bootstrap: str, topic: str, onward: str | None = None) -> None:
    reading = {"group_id": topic, "enable_auto_commit": False, "auto_offset_reset": "earliest"}
    writing = {"enable_idempotence": True, "compression_type": "zstd", "max_batch_size": 2**20}
    async with (
        AIOKafkaConsumer(topic, bootstrap_servers=bootstrap, **reading) as consumer,
        AIOKafkaProducer(bootstrap_servers=bootstrap, **writing) as producer,
    ):
        while True:
            polled, sent = await consumer.getmany(timeout_ms=1_000, max_records=2_000), []
            for partition, records in polled.items() if onward else ():
                batch = producer.create_batch()
                for record in records:
                    batch.append(key=record.key, value=record.value, timestamp=None)
                sent.append(await producer.send_batch(batch, onward, partition=partition.partition))
            if polled:
                await asyncio.gather(*sent)
                await consumer.commit()


if __name__ == "__main__":
    asyncio.run(relay(*sys.argv[1:]))

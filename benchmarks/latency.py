"""On Kafka: the time from publishing an event to reading its decision, at a steady rate, and the CPU used when idle."""

import argparse
import asyncio
import json
import math
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from airlock.domain.status import Stage
from benchmarks.cluster import cluster
from benchmarks.cpu import cpu_seconds
from benchmarks.workload import Workload, expect_refunds, late_orders

_WARM_UP_SECONDS = 30
_SETTLING_SECONDS = 10
_IDLE_SECONDS = 30


async def latencies(
    bootstrap: str, tenants: Sequence[str], rate: int, count: int, patience: float | None = 120
) -> list[float]:
    """The tenants send in turn, at `rate` in all. With no `patience`, their decisions are not read.

    Each event is timed from when it was due to be sent, so a publisher that falls behind hides nothing. One that has
    not been executed `patience` seconds after the last was sent takes infinitely long.
    """
    events = list(late_orders(count))
    unread, seconds = {json.loads(event)["id"]: number for number, event in enumerate(events)}, [math.inf] * count
    decisions = [f"airlock.{tenant}.decisions" for tenant in tenants if patience]
    async with (
        AIOKafkaProducer(bootstrap_servers=bootstrap, acks="all") as producer,
        AIOKafkaConsumer(*decisions, bootstrap_servers=bootstrap) as consumer,
        asyncio.TaskGroup() as tasks,
    ):
        for tenant in tenants:
            await producer.partitions_for(f"airlock.{tenant}.events")
        if decisions:
            await consumer.seek_to_end()  # or the first events would wait while earlier decisions are read
        start = time.monotonic()

        async def publish() -> None:
            for number, event in enumerate(events):
                await asyncio.sleep(start + number / rate - time.monotonic())
                await producer.send(f"airlock.{tenants[number % len(tenants)]}.events", event)

        tasks.create_task(publish())
        with suppress(TimeoutError):
            async with asyncio.timeout(count / rate + (patience or 0)):
                while unread and patience:
                    record = json.loads((await consumer.getone()).value)
                    if record["status"] == "executed" and (number := unread.pop(record["event_id"], None)) is not None:
                        seconds[number] = time.monotonic() - start - number / rate
    return seconds


def summary(seconds: Sequence[float]) -> str:
    p50, p99 = statistics.median(seconds), statistics.quantiles(seconds, n=100)[-1]
    return f"median {p50 * 1000:.0f} ms, p99 {p99 * 1000:.0f} ms, longest {max(seconds) * 1000:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=200, help="events a second")
    parser.add_argument("--seconds", type=int, default=60)
    arguments, workload = parser.parse_args(), Workload(is_monitored=True)
    rate, count = arguments.rate, arguments.rate * (_WARM_UP_SECONDS + arguments.seconds)
    with TemporaryDirectory(prefix="airlock-bench-") as folder, cluster(Path(folder), workload) as airlock:
        seconds = asyncio.run(latencies(airlock.bootstrap, workload.names, rate, count))[rate * _WARM_UP_SECONDS :]
        airlock.wait_until_logged(count)
        expect_refunds(airlock.shop, count)
        time.sleep(_SETTLING_SECONDS)
        before = {stage: cpu_seconds([airlock.pids[stage]]) for stage in Stage}
        time.sleep(_IDLE_SECONDS)
        idle = {stage: (cpu_seconds([airlock.pids[stage]]) - before[stage]) / _IDLE_SECONDS for stage in Stage}
    print(f"{rate} a second: {summary(seconds)}")
    print(f"idle: {sum(idle.values()):.1%} of a core ({', '.join(f'{stage} {idle[stage]:.1%}' for stage in Stage)})")


if __name__ == "__main__":
    main()

"""How soon a breaker opens, with 200 busy agents and 10 million decisions in their windows, on Kafka and PostgreSQL."""

import argparse
import asyncio
import json
import statistics
import time
from contextlib import ExitStack
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import clickhouse_connect
from aiokafka import AIOKafkaProducer

from airlock.domain.identity import dfid_of
from tests.support import shop
from tests.support.command import Command
from tests.support.crm import Crm
from tests.testbed import clickhouse, kafka, postgres

TENANTS, AGENTS, TRIALS = 20, 10, 8
EVERYONE = [(f"t{t}", f"a{a}") for t in range(TENANTS) for a in range(AGENTS)]
LINE = 14.5


def usual(agent):
    """One agent of each tenant sits right on the line. The others are far from it."""
    return LINE if agent == "a0" else 10


def contract(agent):
    return {
        "handles": [agent],
        "event": {"pct": {"type": "number"}},
        "actions": {"discount": {"params": {"pct": {"type": "number"}}}},
        "rules": [{"name": "all", "action": "discount", "params": {"pct": "event.pct"}}],
        "monitors": [{"name": "creep", "average": "pct", "above": LINE, "window": "7d", "min_decisions": 20}],
    }


def fill(log, decisions):
    """Over the last six days, each with a kilobyte of record."""
    for start in range(0, decisions, 500_000):
        log.command(f"""
            INSERT INTO decisions (tenant, agent, at, dfid, seq, status, decided_by, rule, action, params, record)
            SELECT 't' || toString(number % {TENANTS}), 'a' || toString(intDiv(number, {TENANTS}) % {AGENTS}) AS a,
                now64(6) - toIntervalMillisecond(intDiv(({decisions} - number) * 518400000, {decisions})),
                lower(hex(MD5(toString(number)))) AS id, 1, 'executed', 'rule', 'all', 'discount',
                if(a = 'a0', '{{"pct":{LINE}}}', '{{"pct":10}}'), id || repeat('x', 1000)
            FROM numbers({start}, {min(500_000, decisions - start)})
        """)


def evaluations(monitor):
    prefix = 'airlock_monitor_evaluations_total{result="evaluated"} '
    return next(float(line.removeprefix(prefix)) for line in monitor.metrics().splitlines() if prefix in line)


async def measure(bootstrap, store, monitor, rate):
    ids = count()

    async def send(tenant, agent, pct):
        event = {"id": str(next(ids)), "type": agent, "data": {"pct": pct}}
        await producer.send(f"airlock.{tenant}.events", json.dumps(event).encode())
        return dfid_of(tenant, agent, "", event["id"])

    async def keep_busy():
        started = time.monotonic()
        for sent, (tenant, agent) in enumerate(cycle(EVERYONE)):
            await send(tenant, agent, usual(agent))
            await asyncio.sleep(max(0, started + sent / rate - time.monotonic()))

    async def seconds_to_trip(tenant, agent, pct):
        dfid = await send(tenant, agent, pct)
        sql = f"""SELECT (changed_at - at) / 1e6 FROM breakers, flows
            WHERE dfid = '{dfid}' AND breakers.tenant = '{tenant}' AND breakers.agent = '{agent}' AND state = 'open'"""
        async with asyncio.timeout(120):
            while not (rows := await asyncio.to_thread(store.run, sql)):  # noqa: ASYNC110
                await asyncio.sleep(0.3)
        return float(rows[0][0])

    async def trials(load, first):
        for how, agent, pct in (("creeps over the line", "a0", 15), ("jumps from far below it", "a1", 10**6)):
            times = [await seconds_to_trip(f"t{first + trial}", agent, pct) for trial in range(TRIALS)]
            print(f"{load}, one {how}: median {statistics.median(times):.1f} s, at most {max(times):.1f} s")

    async with AIOKafkaProducer(bootstrap_servers=bootstrap, linger_ms=20) as producer:
        await send("t19", "a9", 10)
        await asyncio.sleep(20)
        print(f"one decision, then 20 idle seconds: {evaluations(monitor):.0f} evaluation")
        await trials("the others idle", 0)
        busy = asyncio.create_task(keep_busy())
        await asyncio.sleep(20)
        await trials(f"all busy at {rate} events a second", TRIALS)
        busy.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000_000)
    parser.add_argument("--rate", type=int, default=200)
    arguments = parser.parse_args()
    with ExitStack() as started:
        folder = Path(started.enter_context(TemporaryDirectory(prefix="airlock-bench-")))
        servers = (kafka.kafka, postgres.postgres, clickhouse.clickhouse)
        broker, database, log = (started.enter_context(server(local=True)) for server in servers)
        airlock = started.enter_context(Command(folder))
        for tenant, agent in EVERYONE:
            shop.write_tenant(folder / "contracts" / tenant, {f"{agent}.yaml": contract(agent)})
        stores = {"database_url": database.new_database(), "clickhouse_url": log.new_database()}
        airlock.use({"kafka": broker.bootstrap, "grant_keys": uuid4().hex, "partitions": 2} | stores)
        airlock("migrate")
        airlock("apply", "contracts")
        client = clickhouse_connect.get_client(dsn=stores["clickhouse_url"], compress=False)
        fill(client, arguments.decisions)
        airlock.serve("intake", "router", "gate", "executor").wait_until_ready()
        monitor = airlock.serve("monitor").wait_until_ready()
        asyncio.run(measure(broker.bootstrap, Crm(stores["database_url"], schema=[]), monitor, arguments.rate))


if __name__ == "__main__":
    main()

"""How near one proposer process comes to the ideal rate, with 200 calls in flight against a 1-second model.

Rule-decided events are sent before and during the load, to see what it costs them.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil

from benchmarks.cpu import cpu_seconds
from tests.support import shop, topics
from tests.support.command import Command
from tests.support.scripted import Say, ScriptedModel, act
from tests.testbed import clickhouse, kafka, postgres
from tests.testbed.waiting import wait_until

IN_FLIGHT = 200
SECONDS_A_CALL = 1
IDLE_PINGS = 20


def ping(bootstrap: str, phase: str) -> None:
    topics.produce(
        bootstrap, "airlock.acme.events", [shop.as_bytes(shop.event(text="Ping", phase=phase, sent=time.time()))]
    )


def latencies(bootstrap: str, count: int) -> dict[str, list[float]]:
    """Phase -> seconds from publishing each ping to its decision."""
    found = defaultdict(list)
    for published in topics.consume(bootstrap, "airlock.acme.decisions", lambda got: len(got) >= count):
        record = json.loads(published.value)
        if record["rule"]:
            decided = datetime.fromisoformat(record["at"]).timestamp()
            found[record["event"]["phase"]].append(decided - record["event"]["sent"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=15_000)
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--provider", choices=["openai", "anthropic"], default="openai")
    arguments = parser.parse_args()
    flows = arguments.calls // arguments.samples

    with ExitStack() as started:
        folder = Path(started.enter_context(TemporaryDirectory(prefix="airlock-bench-")))
        broker, database, log = (
            started.enter_context(s(local=True)) for s in (kafka.kafka, postgres.postgres, clickhouse.clickhouse)
        )
        llm, airlock = started.enter_context(ScriptedModel()), started.enter_context(Command(folder))
        llm.answers(Say(act("thank"), after=SECONDS_A_CALL))
        tenant = {
            "models": {"m": llm.model(arguments.provider, concurrency=IN_FLIGHT)},
            "budget": {"usd_per_day": 1000},
        }
        judgment = {"models": ["m"], "samples": arguments.samples, "budget": {"usd": 1}}
        agent = {"handles": ["message"], "event": shop.AGENT["event"], "actions": {"thank": {}}, "judgment": judgment}
        agent["rules"] = [{"name": "ping", "says": {"any": ["ping"]}, "action": "thank"}]
        shop.write_tenant(folder / "contracts/acme", {"tenant.yaml": tenant, "a.yaml": agent})
        stores = {"database_url": database.new_database(), "clickhouse_url": log.new_database()}
        airlock.use({"kafka": broker.bootstrap, "grant_keys": uuid4().hex} | stores)
        airlock("migrate")
        airlock("apply", "contracts")
        proposer, others = airlock.serve("proposer"), airlock.serve("intake", "router", "gate", "executor", "monitor")
        process = psutil.Process(proposer.wait_until_ready().process.pid)
        others.wait_until_ready()
        for _ in range(IDLE_PINGS):
            ping(broker.bootstrap, "idle")
            time.sleep(0.3)

        topics.produce(broker.bootstrap, "airlock.acme.events", [shop.as_bytes(shop.event()) for _ in range(flows)])
        wait_until(lambda: llm.requests, "the first call", 120)
        cpu_before, memory = cpu_seconds([process.pid]), []

        def is_done() -> bool:
            memory.append(process.memory_info().rss)
            ping(broker.bootstrap, "under load")
            return others.handled("monitor") >= flows + IDLE_PINGS + len(memory) - 1

        wait_until(is_done, "every decision", 600, every=1)
        cpu = cpu_seconds([process.pid]) - cpu_before
        pings = latencies(broker.bootstrap, flows + IDLE_PINGS + len(memory))

    calls = len(llm.requests)
    rate = calls / (llm.requests[-1].at + SECONDS_A_CALL - llm.requests[0].at)
    print(f"{calls:,} calls for {flows:,} flows; most in flight: {llm.most_in_flight}")
    print(f"{rate:.0f} calls a second, {rate * SECONDS_A_CALL / IN_FLIGHT:.0%} of the ideal")
    print(f"proposer: {max(memory) / 1e6:.0f} MB at most, {cpu / calls * 1000:.1f} ms of CPU a call")
    for phase, seconds in pings.items():
        print(f"rule-decided, {phase}: median {statistics.median(seconds) * 1000:.0f} ms of {len(seconds)}")


if __name__ == "__main__":
    main()

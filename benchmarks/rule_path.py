"""Durable decisions per CPU-second on the rule path: Airlock embedded and on Kafka, beside DBOS.

Every process that takes part is counted, broker and databases included. Start-up and a warm-up are not.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from airlock.cli.output import columns, say
from airlock.flow.status import Stage
from benchmarks.cpu import cpu_seconds
from tests.support import topics
from tests.support.command import Command
from tests.support.crm import Crm
from tests.testbed import ROOT, TOOLS, clickhouse, kafka, postgres
from tests.testbed.waiting import wait_until

HERE = Path(__file__).parent
CONTRACTS = HERE / "contracts"
SCHEMA = ["CREATE TABLE refunds (order_id TEXT, cents INTEGER)"]
WARM_UP = 5_000


def late_orders(count: int) -> list[bytes]:
    run = uuid4().hex[:8]
    orders = (
        {"order_id": f"{run}-{n}", "customer_id": f"c{n % 997}", "text": "The parcel was late."}
        | {"days_late": 3 + n % 9, "fee_cents": 100 + n % 900}
        for n in range(count)
    )
    return [json.dumps({"id": order["order_id"], "type": "order.late", "data": order}).encode() for order in orders]


def written(folder: Path, count: int) -> Path:
    file = folder / f"{uuid4().hex}.jsonl"
    file.write_bytes(b"\n".join(late_orders(count)))
    return file


def expect_refunds(shop: Crm, count: int) -> None:
    found = shop.run("SELECT count(*), count(DISTINCT order_id) FROM refunds")
    if found != [(count, count)]:
        sys.exit(f"expected {count} refunds, each once, and found {found}")


def measure_program(command: list[object], servers: list[int], env: dict[str, str]) -> float:
    """The CPU-seconds that a program and its servers spend between its `ready` and its `done`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, env=os.environ | env, **pipes) as program:
        marks = []
        for expected in ("ready\n", "done\n"):
            if program.stdout.readline() != expected:
                sys.exit(f"{command[1]} failed")
            marks.append(cpu_seconds([program.pid, *servers]))
            print(file=program.stdin, flush=True)
    return marks[1] - marks[0]


def dbos_python() -> Path:
    """DBOS gets an environment of its own, so that its pins do not meet Airlock's."""
    home = TOOLS / "dbos"
    if not (home / "bin" / "python").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
    pip = [home / "bin" / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-r", HERE / "requirements-dbos.txt"], check=True)
    return home / "bin" / "python"


@dataclass
class Contestants:
    folder: Path
    database: postgres.LocalPostgres

    def dbos(self, count: int) -> float:
        shop = Crm(self.database.new_database(), SCHEMA)
        command = [dbos_python(), HERE / "dbos_baseline.py", shop.url, written(self.folder, count)]
        seconds = measure_program(command, [self.database.pid], {})
        expect_refunds(shop, count)
        return seconds

    def embedded(self, count: int) -> float:
        shop = Crm(f"sqlite:///{self.folder}/{uuid4().hex}.db", SCHEMA)
        files = [written(self.folder, WARM_UP), written(self.folder, count)]
        command = [sys.executable, "-m", "benchmarks.airlock_embedded", CONTRACTS, self.folder / uuid4().hex, *files]
        seconds = measure_program(command, [], {"SHOP_URL": shop.url})
        expect_refunds(shop, WARM_UP + count)
        return seconds

    def on_kafka(self, count: int) -> float:
        shop = Crm(self.database.new_database(), SCHEMA)
        with self._cluster(shop) as (bootstrap, pids, monitor):
            marks = []
            for batch, total in ((4 * WARM_UP, 4 * WARM_UP), (count, 4 * WARM_UP + count)):
                topics.produce(bootstrap, "airlock.shop.events", late_orders(batch))
                wait_until(lambda n=total: monitor.handled(Stage.MONITOR) >= n, "the decisions", 900, every=0.5)
                wait_until(lambda: not topics.lag(bootstrap, "airlock.monitor", "airlock.shop.decisions"), "the log")
                marks.append(cpu_seconds(pids))
        expect_refunds(shop, total)
        return marks[1] - marks[0]

    @contextmanager
    def _cluster(self, shop: Crm) -> Iterator[tuple[str, list[int], object]]:
        with ExitStack() as started:
            broker = started.enter_context(kafka.kafka(local=True))
            log = started.enter_context(clickhouse.clickhouse(local=True))
            airlock = started.enter_context(Command(self.folder))
            airlock.env["SHOP_URL"] = shop.url
            stores = {"database_url": self.database.new_database(), "clickhouse_url": log.new_database()}
            airlock.use({"kafka": broker.bootstrap, "grant_keys": uuid4().hex} | stores)
            airlock("migrate")
            airlock("apply", CONTRACTS)
            servers = {stage: airlock.serve(stage) for stage in Stage}
            pids = [server.wait_until_ready().process.pid for server in servers.values()]
            yield broker.bootstrap, [*pids, broker.pid, log.pid, self.database.pid], servers[Stage.MONITOR]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=30_000, help="for Airlock; DBOS gets a fiftieth")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="airlock-bench-") as folder, postgres.postgres(local=True) as database:
        contestants = Contestants(Path(folder), database)
        entries = {
            "DBOS, PostgreSQL": (contestants.dbos, max(1, arguments.events // 50)),
            "Airlock, embedded": (contestants.embedded, arguments.events),
            "Airlock, Kafka and PostgreSQL": (contestants.on_kafka, arguments.events),
        }
        rates: dict[str, list[float]] = {name: [] for name in entries}
        for repeat in range(1, arguments.repeats + 1):
            for name, (measure, count) in entries.items():
                rates[name].append(count / measure(count))
                print(f"repeat {repeat}: {name}: {rates[name][-1]:,.0f}", file=sys.stderr)
    baseline = statistics.median(rates["DBOS, PostgreSQL"])
    rows = [
        (
            name,
            f"{(median := statistics.median(each)):,.0f}",
            f"{min(each):,.0f}-{max(each):,.0f}",
            f"{median / baseline:.1f}",
        )
        for name, each in rates.items()
    ]
    say(*columns([("", "DECISIONS PER CPU-SECOND", "RANGE", "TIMES DBOS"), *rows]))


if __name__ == "__main__":
    main()

"""Each contestant decides a number of events, and says what that cost. Start-up and a warm-up are left out."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.cluster import cluster, publish
from benchmarks.cpu import cpu_seconds, peak_megabytes
from benchmarks.latency import latencies, summary
from benchmarks.workload import SCHEMA, Workload, expect_refunds, late_orders
from tests.support import topics
from tests.support.crm import Crm
from tests.testbed import ROOT, TOOLS, kafka, postgres
from tests.testbed.waiting import wait_until

BASELINES = Path(__file__).with_name("baselines")
_WARM_UP = 20_000
_BASELINE_WARM_UP = 50
_HOPS = 5
_TRICKLE_WARM_UP_SECONDS = 20


class Cost(NamedTuple):
    """By process, with its descendants' time."""

    seconds: dict[str, float]
    megabytes: dict[str, float]
    latency: str = ""


Contestant = Callable[[Path, Workload, int], Cost]


def on_dbos(folder: Path, workload: Workload, count: int) -> Cost:
    with postgres.postgres(local=True) as database:
        shop = Crm(database.new_database(), SCHEMA)
        return _baseline("on_dbos.py", shop, folder, count, {"PostgreSQL": database.pid})


def on_langgraph(folder: Path, workload: Workload, count: int) -> Cost:
    return _baseline("on_langgraph.py", _sqlite_shop(folder), folder, count, {})


def embedded(folder: Path, workload: Workload, count: int, checkout: Path = ROOT) -> Cost:
    contracts = workload.write_contracts(folder / "contracts", shop := _sqlite_shop(folder))
    events = [workload.write_events(folder, each) for each in (_WARM_UP, count)]
    command = [sys.executable, "-m", "benchmarks.airlock_embedded", contracts, folder / "state", *events]
    cost = _of_program(command, {}, checkout)
    expect_refunds(shop, _WARM_UP + count)
    return cost


def on_kafka(folder: Path, workload: Workload, count: int, checkout: Path = ROOT) -> Cost:
    with cluster(folder, workload, checkout) as airlock:

        def decide(more: int, in_all: int) -> None:
            shares = {f"airlock.{name}.events": late_orders(more // workload.tenants) for name in workload.names}
            publish(airlock.bootstrap, shares, workload.keys)
            airlock.wait_until_logged(in_all)

        decide(_WARM_UP, _WARM_UP)
        cost = cost_of(lambda: decide(count, _WARM_UP + count), airlock.pids)
        expect_refunds(airlock.shop, _WARM_UP + count)
        return cost


def trickling(folder: Path, workload: Workload, count: int, checkout: Path = ROOT) -> Cost:
    """On Kafka, with each tenant sending one event a second."""
    with cluster(folder, workload, checkout) as airlock:
        seconds: list[float] = []

        def decide(more: int, in_all: int) -> None:
            seconds[:] = asyncio.run(latencies(airlock.bootstrap, workload.names, workload.tenants, more))
            airlock.wait_until_logged(in_all)

        decide(warm_up := workload.tenants * _TRICKLE_WARM_UP_SECONDS, warm_up)
        cost = cost_of(lambda: decide(count, warm_up + count), airlock.pids)
        expect_refunds(airlock.shop, warm_up + count)
        return cost._replace(latency=summary(seconds))


def bare_relay(folder: Path, workload: Workload, count: int) -> Cost:
    names = [f"hop{number}" for number in range(_HOPS)]
    with ExitStack() as started:
        broker = started.enter_context(kafka.kafka(local=True))
        topics.create(broker.bootstrap, names, partitions=6)
        pids = {"Kafka": broker.pid}
        for hop in (*pairwise(names), names[-1:]):
            process = subprocess.Popen([sys.executable, "-m", "benchmarks.relay", broker.bootstrap, *hop], cwd=ROOT)
            started.callback(process.wait)
            started.callback(process.kill)
            pids[hop[0]] = process.pid

        def carry(more: int, in_all: int) -> None:
            publish(broker.bootstrap, {names[0]: late_orders(more)})
            wait_until(lambda: topics.committed(broker.bootstrap, names[-1]) == in_all, "the last hop", 900, every=1)

        carry(_WARM_UP, _WARM_UP)
        return cost_of(lambda: carry(count, _WARM_UP + count), pids)


def _sqlite_shop(folder: Path) -> Crm:
    return Crm(f"sqlite:///{folder}/shop.db", ["PRAGMA journal_mode=WAL", *SCHEMA])


def _baseline(script: str, shop: Crm, folder: Path, count: int, servers: dict[str, int]) -> Cost:
    files = [next(Workload().write_events(folder, each).iterdir()) for each in (_BASELINE_WARM_UP, count)]
    cost = _of_program([_baselines_python(), BASELINES / script, shop.url, *files], servers)
    expect_refunds(shop, _BASELINE_WARM_UP + count)
    return cost


@cache
def _baselines_python() -> Path:
    """They get an environment of their own, so that their pins do not meet Airlock's."""
    python = TOOLS / "baselines/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-r", BASELINES / "requirements.txt"], check=True)
    return python


def _of_program(command: list[object], servers: dict[str, int], checkout: Path = ROOT) -> Cost:
    """Between its `ready` and its `done`. After each it waits for a line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"PYTHONPATH": str(checkout / "services")}
    with subprocess.Popen(list(map(str, command)), cwd=checkout, env=env, **pipes) as program:

        def expect(line: str) -> None:
            if program.stdout.readline().strip() != line:
                sys.exit(f"{' '.join(map(str, command))} failed")

        def decide() -> None:
            print(file=program.stdin, flush=True)
            expect("done")

        expect("ready")
        return cost_of(decide, {"Python": program.pid} | servers)


def cost_of(work: Callable[[], None], pids: dict[str, int]) -> Cost:
    before = {name: cpu_seconds([pid]) for name, pid in pids.items()}
    work()
    seconds = {name: cpu_seconds([pid]) - before[name] for name, pid in pids.items()}
    return Cost(seconds, {name: peak_megabytes(pid) for name, pid in pids.items()})

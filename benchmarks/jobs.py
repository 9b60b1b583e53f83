"""A job's rate and memory beside `airlock run`'s, and on Kafka what a job does to live events and to another job."""

import argparse
import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from airlock.client import Client
from benchmarks.cluster import Cluster, cluster
from benchmarks.cpu import peak_megabytes
from benchmarks.latency import latencies, summary
from benchmarks.workload import SCHEMA, Workload, expect_refunds
from tests.support.command import AIRLOCK, Command
from tests.support.crm import Crm

_LIVE_RATE, _LIVE_SECONDS = 10, 15


def _file(folder: Path, workload: Workload, rows: int) -> Path:
    return next(workload.write_events(folder, rows).iterdir())


def _embedded(parent: Path, workload: Workload, rows: int, *command: str) -> str:
    """The whole command is timed, in a new state folder: starting, storing the rows and deciding them."""
    folder = Path(mkdtemp(dir=parent))
    shop = Crm(f"sqlite:///{folder}/shop.db", SCHEMA)
    arguments = [_file(folder, workload, rows), "--contracts", workload.write_contracts(folder / "contracts", shop)]
    started = time.monotonic()
    process = subprocess.Popen([AIRLOCK, *command, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
    expect_refunds(shop, rows)
    line = f"{rows:>9,} rows, {command[0]}: {rows / seconds:,.0f} a second, "
    line += f"{rows / (usage.ru_utime + usage.ru_stime):,.0f} a CPU-second, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"
    if command[0] == "job":
        line += _showing(folder, rows)
    return line


def _showing(folder: Path, rows: int) -> str:
    with Command(folder) as airlock:
        started = time.monotonic()
        (job,) = airlock.json("job", "show", "one")
        command = time.monotonic() - started
        if job["counts"] != {"executed": rows}:
            sys.exit(f"the job counts {job['counts']}")
        url, key = airlock.serve().wait_until_ready().url, (folder / ".airlock/operator.key").read_text().strip()
        started = time.monotonic()
        Client(url, key).job("one")
        return f"; `job show` {command:.2f} s, and the API {time.monotonic() - started:.3f} s"


def _admitted(airlock: Cluster, *names: str) -> list[int]:
    counts = dict(airlock.store.run("SELECT name, admitted FROM jobs"))
    return [counts[name] for name in names]


def _on_kafka(folder: Path, workload: Workload, rows: int) -> None:
    with cluster(folder, workload) as airlock:
        for command in (("run",), ("job", "start", "--wait", "--name", "one"), ("run",)):
            file, started = _file(folder, workload, rows), time.monotonic()
            airlock.command(*command, file)
            print(
                f"Kafka, {rows:,} rows, {command[0]}: {rows / (time.monotonic() - started):,.0f} a second", flush=True
            )
        expect_refunds(airlock.shop, 3 * rows)
        names: list[str] = []
        for name in ("", "first", "second"):
            if name:
                airlock.command("job", "start", "--name", name, _file(folder, workload, 3 * rows))
                names.append(name)
                time.sleep(3)
            before, started = _admitted(airlock, *names), time.monotonic()
            seconds = asyncio.run(latencies(airlock.bootstrap, workload.names, _LIVE_RATE, _LIVE_RATE * _LIVE_SECONDS))
            after, took = _admitted(airlock, *names), time.monotonic() - started
            if 3 * rows in after:
                sys.exit("a job ended before the live events did; use more rows")
            rates = "".join(f"; {(b - a) / took:,.0f} rows a second" for a, b in zip(before, after, strict=True))
            print(f"Live events beside {len(names)} jobs: {summary(seconds)}{rates}", flush=True)
        print(f"Intake's peak memory: {peak_megabytes(airlock.pids['intake']):.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["embedded", "million", "kafka"], nargs="+")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--monitored", action="store_true")
    arguments = parser.parse_args()
    workload, job = Workload(is_monitored=arguments.monitored), ("job", "start", "--name", "one")
    for part in arguments.part:
        with TemporaryDirectory(prefix="airlock-bench-") as name:
            if part == "kafka":
                _on_kafka(Path(name), workload, arguments.rows)
            elif part == "million":
                print(_embedded(Path(name), workload, 1_000_000, *job), flush=True)
            else:
                for command in (("run",), job) * 2:
                    print(_embedded(Path(name), workload, arguments.rows, *command), flush=True)


if __name__ == "__main__":
    main()

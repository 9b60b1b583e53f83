"""Durable decisions per CPU-second on the rule path: Airlock embedded and on Kafka, beside DBOS and LangGraph.

Every process that takes part is counted, broker and databases included.
"""

import argparse
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from airlock.cli.output import columns, say
from benchmarks import checkouts
from benchmarks.contestants import Contestant, bare_relay, embedded, on_dbos, on_kafka, on_langgraph, trickling
from benchmarks.workload import Workload


class Entry(NamedTuple):
    name: str
    contestant: Contestant
    workload: Workload = Workload()
    share: float = 1
    """Of the events. The slow ones get fewer."""
    revision: str = checkouts.TODAY

    def __str__(self) -> str:
        return f"{self.name}, {self.workload}" + f" ({self.revision})" * (self.revision != checkouts.TODAY)


_WORKLOADS = (
    Workload(),
    Workload(has_fact=True),
    Workload(is_monitored=True),
    Workload(keys=10_000),
    Workload(has_fact=True, is_monitored=True, keys=10_000),
    Workload(tenants=200),
    Workload(rules=1_000),
)
_AIRLOCK = {"embedded": embedded, "Kafka": on_kafka}
_TRICKLE = "Kafka at one event a second each"
DBOS = Entry("DBOS", on_dbos, share=0.01)


def entries_for(folders: dict[str, Path]) -> list[Entry]:
    """Another revision runs just before this one, so that both meet the machine in the same state."""
    airlock = (
        Entry(name, partial(contestant, checkout=folder), workload, revision=revision)
        for name, contestant in _AIRLOCK.items()
        for workload in _WORKLOADS
        for revision, folder in folders.items()
        if revision == checkouts.TODAY or workload in _WORKLOADS[:2]
    )
    trickles = (
        Entry(_TRICKLE, partial(trickling, checkout=folder), Workload(tenants=200), share=0.1, revision=revision)
        for revision, folder in folders.items()
    )
    return [DBOS, Entry("LangGraph", on_langgraph, share=0.02), *airlock, *trickles, Entry("bare relay", bare_relay)]


def measure(entry: Entry, events: int) -> tuple[float, str]:
    """Decisions per CPU-second, and their latency where it is timed. What each process took goes to standard error."""
    count = int(events * entry.share)
    with TemporaryDirectory(prefix="airlock-bench-") as folder:
        seconds, megabytes, latency = entry.contestant(Path(folder), entry.workload, count)
    rate = count / sum(seconds.values())
    parts = (f"{name} {seconds[name] / count * 1e6:,.0f} µs {megabytes[name]:,.0f} MB" for name in seconds)
    print(f"{entry}: {rate:,.0f} ({', '.join(parts)}) {latency}", file=sys.stderr)
    return rate, latency


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="a multiple of 200")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--only", action="append", help="entries whose names start so, such as 'Kafka, 200'; a full stop ends a name"
    )
    checkouts.add_option(parser)
    arguments = parser.parse_args()
    if arguments.events < 200 or arguments.events % 200:
        parser.error("--events must be a multiple of 200, so that each tenant gets the same share")
    rates, latencies, starts = defaultdict(list), {}, tuple(arguments.only or [""])
    with checkouts.checkouts(arguments.against) as folders:
        every = entries_for(folders)
        if not (entries := [each for each in every if f"{each.name}, {each.workload}.".startswith(starts)]):
            parser.error(f"--only matches none of: {'; '.join(map(str, every))}")
        for entry in entries * arguments.repeats:
            rate, latencies[entry] = measure(entry, arguments.events)
            rates[entry].append(rate)
    # Other work on the machine only ever adds to the cost, so the best round is the truest.
    rows = [("", "DECISIONS PER CPU-SECOND, AT BEST", "AT WORST", "TIMES DBOS", "LATENCY IN THE LAST RUN")]
    for entry, own in rates.items():
        times = f"{max(own) / max(rates[DBOS]):.1f}" if DBOS in rates else ""
        rows.append((str(entry), f"{max(own):,.0f}", f"{min(own):,.0f}", times, latencies[entry]))
    say(*columns(rows))


if __name__ == "__main__":
    main()

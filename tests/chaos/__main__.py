"""Sends events and jobs through three Kafka brokers while records, stages, a broker, PostgreSQL and the log fail."""

import argparse
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.chaos.checker import violations
from tests.chaos.run import run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--tenants", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--short", action="store_true", help="nine faults")
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=["claims", "order", "locks", "credit"],
        help="to see the checker fail",
    )
    given = parser.parse_args()
    with TemporaryDirectory(prefix="airlock-chaos-") as folder:
        how = {"is_short": given.short, "without": given.without, "tell": partial(print, flush=True)}
        evidence = run(Path(folder), given.events, given.tenants, given.seed, **how)
    latest = {row.event: row for row in sorted(evidence.logged, key=lambda row: row.seq)}
    print(f"{len(evidence.sent):,} events, {evidence.effects.total():,} effects, {len(evidence.trips)} trips")
    print(dict(Counter(row.reason or row.status for row in latest.values())))
    print(f"Up to {max(evidence.leads.values())} effects were seen ahead of the log; {evidence.max_unchecked} allowed")
    for job in (each.shown for each in evidence.jobs):
        print(f"The job {job['name']} is {job['state']}: {job['counts']}, {job['sums']}, ${job['cost_usd']}")
    found = list(violations(evidence))
    for what, number in Counter(what for what, _ in found).items():
        print(f"FAILED: {what}, {number:,} times, such as {next(each for kind, each in found if kind == what)}")
    if found:
        sys.exit(1)
    print("Every event has one outcome, no effect came twice, no claim followed a trip, and all bounds held.")
    print("Each job's counts, sums and results are those of the targets and the log.")


if __name__ == "__main__":
    main()

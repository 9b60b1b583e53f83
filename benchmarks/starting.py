"""How long the command takes to answer `--help`, and to decide ten events in a new state folder."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.workload import SCHEMA, Workload, expect_refunds
from tests.support.command import Command
from tests.support.crm import Crm

_REPEATS = 7


def main() -> None:
    with TemporaryDirectory(prefix="airlock-bench-") as temporary, Command(folder := Path(temporary)) as airlock:
        shop, workload = Crm(f"sqlite:///{folder}/shop.db", SCHEMA), Workload()
        contracts = workload.write_contracts(folder / "contracts", shop)
        files = [next(workload.write_events(folder, 10).iterdir()) for _ in range(_REPEATS)]
        runs = [("run", file, "--contracts", contracts, "--state", file.parent / "state") for file in files]
        for commands in ([("--help",)] * _REPEATS, runs):
            seconds = []
            for arguments in commands:
                started = time.monotonic()
                airlock(*arguments)
                seconds.append(time.monotonic() - started)
            print(f"airlock {arguments[0]}: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")
        expect_refunds(shop, 10 * _REPEATS)


if __name__ == "__main__":
    main()

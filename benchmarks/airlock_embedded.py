"""What `airlock run` does with a file, pausing so that the caller can leave start-up out of its measure.

python -m benchmarks.airlock_embedded CONTRACTS STATE WARM_UP.jsonl EVENTS.jsonl
"""

import asyncio
import sys
from pathlib import Path

from airlock.cli.connection import connect
from airlock.cli.run import decide
from airlock.contract.loader import load_folder
from airlock.intake.files import EventFile
from airlock.settings import Settings


async def main(contracts: Path, state: Path, warm_up: Path, measured: Path) -> None:
    async with connect(Settings(state=state), creates_state=True) as api:
        (applied,) = await api.apply([each.bundle for each in load_folder(contracts)])
        for file, then in ((warm_up, "ready"), (measured, "done")):
            events = EventFile(file, await api.event_types(applied.tenant), None)
            await decide(api, applied.tenant, events, events.count)
            print(then, flush=True)
            await asyncio.to_thread(sys.stdin.readline)


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))

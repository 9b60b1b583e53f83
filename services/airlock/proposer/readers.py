"""Reads for flows that are before the models, one flow at a time and off the event loop."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from airlock.facts.reader import FactReader, Facts, Sources

_T = TypeVar("_T")
_THREADS = 16
_FOR_ONE_TENANT = 4
"""So that a tenant's slow source takes neither every thread, nor every connection that the prompts' facts need."""


class Readers:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._threads = ThreadPoolExecutor(_THREADS, "tools")
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_FOR_ONE_TENANT))

    async def read(self, tenant: str, read: Callable[[Facts], _T]) -> _T:
        def afresh() -> _T:
            with FactReader(self._sources) as facts:
                return read(facts)

        async with self._turns[tenant]:
            return await asyncio.get_running_loop().run_in_executor(self._threads, afresh)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

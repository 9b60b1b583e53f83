"""One lane for each tenant's target: how many tries may be out, and whether it is worth trying at all."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from airlock.caution import Caution
from airlock.executor.targets.results import NotTaken, Result, Unclear

_UNCLEAR_IN_A_ROW = 5


class Lane:
    def __init__(self, concurrency: int) -> None:
        self.is_alerted = False
        self._slots = asyncio.Semaphore(concurrency)
        self._caution = Caution()
        self._unclear = 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Raises Down."""
        async with self._slots, self._caution.turn():
            yield

    def learn(self, started: float, result: Result) -> None:
        """One unclear result is that flow's. A run of them must not become a run of reviews."""
        self._unclear = self._unclear + 1 if isinstance(result, Unclear) else 0
        if isinstance(result, Unclear):
            if self._unclear >= _UNCLEAR_IN_A_ROW:
                self._caution.failed(started, result.cause, result.retry_after)
        elif isinstance(result, NotTaken) and result.is_the_targets:
            self._caution.failed(started, result.cause, result.retry_after)
        elif self._caution.worked(started):
            self.is_alerted = False

"""One lane for each tenant's target: how many tries may be out, and whether it is worth trying at all."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from airlock.caution import Caution
from airlock.executor.targets.results import NotTaken, Refused, Result, Taken, Unclear

_UNCLEAR_IN_A_ROW = 5


class Lane:
    def __init__(self, concurrency: int) -> None:
        self.is_alerted = False
        self._slots = asyncio.Semaphore(concurrency)
        self._caution = Caution()
        self._unclear = 0
        self._worked_at: datetime | None = None

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Raises Down."""
        async with self._slots, self._caution.turn():
            yield

    def learn(self, result: Result, started: float, now: datetime, tried_at: datetime | None) -> Result:
        """The result, in the light of other flows'. `tried_at` is when this flow was last put off."""
        self._unclear = self._unclear + 1 if isinstance(result, Unclear) else 0
        match result:
            case Unclear() if self._unclear < _UNCLEAR_IN_A_ROW:
                pass  # one is that flow's, but a run of them must not become a run of reviews
            case Unclear() | NotTaken(is_the_targets=True):
                self._caution.failed(started, result.cause, result.retry_after)
            case _:
                if self._caution.worked(started) and isinstance(result, Taken):
                    self.is_alerted, self._worked_at = False, now
        if isinstance(result, NotTaken) and not result.is_the_targets:
            is_its_own = self._worked_at is not None and tried_at is not None and self._worked_at > tried_at
            return Refused(f"{result.cause}, though it takes others") if is_its_own else result
        return result

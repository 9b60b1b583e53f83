"""How one process treats a server that has been failing: it stays away, then lets one call through at a time."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_WORTH_WAITING = 10
_DOWN_AFTER = 4


class Down(Exception):
    """The server is not worth waiting for. Its flows are held."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


class Caution:
    """Times are from time.monotonic()."""

    def __init__(self) -> None:
        self.cause = ""
        self.failed_at = 0.0
        self._failures = 0
        self._resume_at = 0.0
        self._probing = asyncio.Lock()

    @property
    def is_down(self) -> bool:
        return self._failures >= _DOWN_AFTER

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for leave to make one call, or raise Down. After a failure, calls go one at a time until one works."""
        async with AsyncExitStack() as alone:
            if self._failures:
                await alone.enter_async_context(self._probing)
                await self._stay_away()
                if not self._failures:
                    await alone.aclose()
            yield

    def worked(self, started: float) -> bool:
        """An answer to a call from before the failure says nothing about now, and must not cut Retry-After short."""
        if is_news := started >= self.failed_at:
            self._failures, self._resume_at = 0, 0.0
        return is_news

    def failed(self, started: float, cause: str, retry_after: float | None) -> None:
        now = time.monotonic()
        if started >= self.failed_at:  # calls that were out together fail as one
            self._failures, self.failed_at, self.cause = self._failures + 1, now, cause
        pause = min(_FIRST_PAUSE * 2 ** min(self._failures - 1, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
        self._resume_at = max(self._resume_at, now + max(pause, retry_after or 0))

    async def _stay_away(self) -> None:
        while (left := self._resume_at - time.monotonic()) > 0:
            if self.is_down or left > _WORTH_WAITING:
                raise Down(self.cause, left)
            await asyncio.sleep(left)

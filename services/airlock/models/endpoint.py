"""One model's limits in this process: how many calls at once, how often, and how long to stay away."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from airlock.contract.judgment import LanguageModel
from airlock.flow.errors import UsageError
from airlock.models.chat import CALLS_A_CLIENT, NoReply, Provider

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_WORTH_WAITING = 10
_DOWN_AFTER = 4


class Down(Exception):
    """The model is not worth waiting for. Its flows are held."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


def provider_of(model: LanguageModel) -> Provider:
    """Blocks: each SDK takes seconds to import, which a pipeline without it need not pay."""
    try:
        if not model.api_key.resolve().isascii() or not model.api_key.resolve().isprintable():
            raise UsageError("its api_key holds characters that no key has")
        if model.spec.provider == "openai":
            from airlock.models.openai import OpenAI

            return OpenAI(model)
        from airlock.models.anthropic import Anthropic

        return Anthropic(model)
    except UsageError as error:
        raise Down(str(error)) from None
    except Exception as error:  # each SDK has errors of its own, and they may quote the URL
        raise Down(f"its client cannot be set up ({type(error).__name__}); check base_url") from None


class Endpoint:
    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.has_alerted = False
        self._providers: list[Provider] = []
        self._lines: list[Provider] = []
        """Each provider, once for every call that it has room for."""
        self._opening = asyncio.Lock()
        self._slots = asyncio.Semaphore(model.spec.concurrency)
        self._probing = asyncio.Lock()
        self._next_start = 0.0
        self._failures = 0
        self._failed_at = self._resume_at = 0.0
        self._cause = ""

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Provider]:
        """Wait for leave to make one call, or raise Down. After a failure, calls go one at a time until one works."""
        async with self._slots, AsyncExitStack() as held, AsyncExitStack() as alone:
            provider = await self._line()
            held.callback(self._lines.append, provider)
            await self._keep_pace()
            if self._failures:
                await alone.enter_async_context(self._probing)
                await self._stay_away()
                if not self._failures:
                    await alone.aclose()
            yield provider

    def worked(self, started: float) -> None:
        # An answer to a call from before the failure says nothing about now, and must not cut Retry-After short.
        if started >= self._failed_at:
            self._failures, self._resume_at, self.has_alerted = 0, 0.0, False

    def failed(self, started: float, failure: NoReply) -> None:
        now = time.monotonic()
        if started >= self._failed_at:  # calls that were out together fail as one
            self._failures, self._failed_at, self._cause = self._failures + 1, now, failure.cause
        pause = min(_FIRST_PAUSE * 2 ** min(self._failures - 1, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
        self._resume_at = max(self._resume_at, now + max(pause, failure.retry_after or 0))

    async def close(self) -> None:
        for provider in self._providers:
            await provider.close()

    async def _line(self) -> Provider:
        async with self._opening:
            if not self._lines:
                self._providers.append(provider := await asyncio.to_thread(provider_of, self.model))
                self._lines += [provider] * CALLS_A_CLIENT
            return self._lines.pop()

    async def _stay_away(self) -> None:
        while (left := self._resume_at - time.monotonic()) > 0:
            if self._failures >= _DOWN_AFTER or left > _WORTH_WAITING:
                raise Down(self._cause, left)
            await asyncio.sleep(left)

    async def _keep_pace(self) -> None:
        if per_minute := self.model.spec.requests_per_minute:
            start = max(time.monotonic(), self._next_start)
            self._next_start = start + 60 / per_minute
            await asyncio.sleep(start - time.monotonic())

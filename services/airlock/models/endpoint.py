"""One model's limits in this process: how many calls at once, how often, and how long to stay away."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from airlock.caution import Caution, Down
from airlock.contract.judgment import LanguageModel
from airlock.contract.prices import Tokens
from airlock.flow.deliberation import Outcome
from airlock.flow.errors import UsageError
from airlock.models.chat import NoReply, Provider, Reply
from airlock.models.prompts import Prompt

_REJECTIONS_EXCUSED = 30


class Exchange(NamedTuple):
    reply: Reply | NoReply
    seconds: float
    is_timed_out: bool = False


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
        self.alerted: set[str] = set()
        """The kinds of alert that its present trouble has raised."""
        self._rejections_excused = 0
        self._provider: Provider | None = None
        self._opening = asyncio.Lock()
        self._calls = asyncio.Semaphore(model.spec.concurrency)
        self._turns = asyncio.Semaphore(model.spec.concurrency * 3 // 2)
        self._next_start = 0.0
        self._caution = Caution()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Callable[[Prompt, float, Callable[[], bool]], Awaitable[Exchange]]]:
        """Wait for leave to make one call, or raise Down.

        More turns are given than calls may be out, so that the next are booked by the time that one comes back.
        """
        async with self._opening:
            provider = self._provider = self._provider or await asyncio.to_thread(provider_of, self.model)
        async with self._turns, self._caution.turn():
            await self._keep_pace()
            yield partial(self._exchange, provider, time.monotonic())

    async def _exchange(
        self, provider: Provider, admitted: float, prompt: Prompt, seconds: float, is_called_off: Callable[[], bool]
    ) -> Exchange:
        async with self._calls:
            if is_called_off():
                return Exchange(NoReply(Outcome.UNSENT, "its agent was stopped"), 0)
            if self._caution.failed_at > admitted:
                return Exchange(NoReply(Outcome.UNSENT, self._caution.cause), 0)
            started, is_timed_out = time.monotonic(), False
            try:
                async with asyncio.timeout(seconds):
                    reply = await provider.complete(prompt)
            except TimeoutError:
                reply, is_timed_out = NoReply(Outcome.LOST, f"it gave no answer within {seconds:.3g} s"), True
            except Exception as error:  # whatever an SDK lets through, the call's reservation must be settled
                reply = NoReply(Outcome.LOST, f"its answer could not be read ({type(error).__name__})")
        if isinstance(reply, Reply):
            self._worked(started)
        elif self._blames_the_input(reply):
            reply = Reply(reply.cause, "refused", Tokens(0, 0))
        else:
            self._caution.failed(started, reply.cause, reply.retry_after)
        return Exchange(reply, time.monotonic() - started, is_timed_out)

    def _worked(self, started: float) -> None:
        if self._caution.worked(started):
            self._rejections_excused = _REJECTIONS_EXCUSED
            self.alerted.discard("model.unavailable")

    def _blames_the_input(self, failure: NoReply) -> bool:
        """A request that is turned down while others like it are answered is that flow's problem, not an outage."""
        self._rejections_excused -= failure.may_be_the_input
        return failure.may_be_the_input and self._rejections_excused >= 0

    @property
    def is_down(self) -> bool:
        return self._caution.is_down

    async def close(self) -> None:
        if self._provider:
            await self._provider.close()

    async def _keep_pace(self) -> None:
        if per_minute := self.model.spec.requests_per_minute:
            start = max(time.monotonic(), self._next_start)
            self._next_start = start + 60 / per_minute
            await asyncio.sleep(start - time.monotonic())

"""One model's limits in this process: how many calls at once, how often, and how long to back off."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from airlock.adapters.models.anthropic import Anthropic
from airlock.adapters.models.chat import NoReply, Reply
from airlock.adapters.models.chat_client import ChatClient
from airlock.adapters.models.openai import OpenAI
from airlock.adapters.models.prompts import Prompt
from airlock.adapters.outages import Down, OutageGuard
from airlock.contract.prices import Tokens
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.deliberation import CallOutcome
from airlock.domain.errors import UsageError

CLIENTS: dict[str, Callable[[LanguageModel], ChatClient]] = {"openai": OpenAI, "anthropic": Anthropic}
_REJECTIONS_EXCUSED = 30
_ROOM_TO_THINK = {"high": 16_384, "xhigh": 32_768, "max": 32_768}
_USUAL_ROOM_TO_THINK = 8_192


class Exchange(NamedTuple):
    reply: Reply | NoReply
    seconds: float
    is_timed_out: bool = False


class Endpoint:
    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.alerted: set[str] = set()
        """The kinds of alert that the current outage has raised."""
        self._rejections_excused = 0
        self._has_thought = False
        self._client: ChatClient | None = None
        self._calls = asyncio.Semaphore(model.spec.concurrency)
        self._slots = asyncio.Semaphore(model.spec.concurrency * 3 // 2)
        self._next_start = 0.0
        self._guard = OutageGuard()

    def max_tokens(self) -> list[int]:
        """What a call may ask for, most first. Unless the contract says, a model that thinks gets room for that.

        The others are for a flow whose budget cannot bear the most. Raises Down.
        """
        spec = self.model.spec
        if "max_tokens" in spec.model_fields_set or not (self._has_thought or self._connected().thinks):
            return [spec.max_tokens]
        most = max(_ROOM_TO_THINK.get(spec.effort or "", _USUAL_ROOM_TO_THINK), 2 * (spec.thinking or 0))
        return [*(each for halvings in range(8) if (each := most >> halvings) > spec.max_tokens), spec.max_tokens]

    def _connected(self) -> ChatClient:
        try:
            self._client = self._client or CLIENTS[self.model.spec.provider](self.model)
        except UsageError as error:
            raise Down(str(error)) from None
        return self._client

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[Callable[[Prompt, float, Callable[[], bool]], Awaitable[Exchange]]]:
        """Wait until one call may be made, or raise Down.

        There are more slots than calls in flight, so that the next calls have reserved their budget when one returns.
        """
        client = self._connected()
        async with self._slots, self._guard.slot():
            await self._wait_for_rate_limit()
            yield partial(self._exchange, client, time.monotonic())

    async def _exchange(
        self, client: ChatClient, admitted: float, prompt: Prompt, seconds: float, is_cancelled: Callable[[], bool]
    ) -> Exchange:
        async with self._calls:
            if is_cancelled():
                return Exchange(NoReply(CallOutcome.UNSENT, "its agent was stopped"), 0)
            if self._guard.failed_at > admitted:
                return Exchange(NoReply(CallOutcome.UNSENT, self._guard.cause), 0)
            started, is_timed_out = time.monotonic(), False
            try:
                async with asyncio.timeout(seconds):
                    reply = await client.complete(prompt)
            except TimeoutError:
                reply, is_timed_out = NoReply(CallOutcome.LOST, f"it gave no answer within {seconds:.3g} s"), True
            except Exception as error:  # even after a bug, the call's reservation must be settled
                reply = NoReply(CallOutcome.LOST, f"its answer could not be read ({type(error).__name__})")
        if isinstance(reply, Reply):
            self._worked(started)
            self._has_thought |= reply.stop == "cut off thinking"
        elif reply.is_adapted:
            pass
        elif self._blames_the_input(reply):
            reply = Reply(reply.cause, "refused", Tokens(0, 0))
        else:
            self._guard.failed(started, reply.cause, reply.retry_after)
        return Exchange(reply, time.monotonic() - started, is_timed_out)

    def _worked(self, started: float) -> None:
        if self._guard.worked(started):
            self._rejections_excused = _REJECTIONS_EXCUSED
            self.alerted.discard("model.unavailable")

    def _blames_the_input(self, failure: NoReply) -> bool:
        """A 400 or 422 soon after a success is about that flow's input. Many in a row are an outage."""
        self._rejections_excused -= failure.may_be_the_input
        return failure.may_be_the_input and self._rejections_excused >= 0

    @property
    def is_down(self) -> bool:
        return self._guard.is_down

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _wait_for_rate_limit(self) -> None:
        if per_minute := self.model.spec.requests_per_minute:
            start = max(time.monotonic(), self._next_start)
            self._next_start = start + 60 / per_minute
            await asyncio.sleep(start - time.monotonic())

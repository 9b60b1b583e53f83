"""Identical questions share one round, where the contract allows it. Each proposer remembers its own."""

import asyncio
from collections.abc import Awaitable, Callable

from cachetools import TLRUCache
from msgspec.structs import replace

from airlock.flow.clock import Clock
from airlock.flow.deliberation import Outcome, Sample

_REMEMBERED = 10_000


class SharedRounds:
    def __init__(self, clock: Clock) -> None:
        self._rounds: TLRUCache[str, tuple[float, list[Sample]]] = TLRUCache(
            _REMEMBERED, ttu=lambda _, kept, now: now + kept[0], timer=lambda: clock().timestamp()
        )
        self._being_asked: dict[str, asyncio.Event] = {}

    async def borrow_or_ask(
        self, question: str, dfid: str, seconds: float, ask: Callable[[], Awaitable[list[Sample]]]
    ) -> list[Sample]:
        """Another flow's samples, at no cost, if it has asked or is asking the same. Otherwise this flow's own."""
        if asking := self._being_asked.get(question):
            await asking.wait()
        if kept := self._rounds.get(question):
            return kept[1]
        done = self._being_asked.setdefault(question, asyncio.Event())
        try:
            samples = await ask()
            # A bad moment of the model's is no answer to the question.
            if all(each.outcome is Outcome.ANSWER for each in samples):
                lent = [replace(each, tokens=0, nano_usd=0, seconds=0, shared_from=dfid) for each in samples]
                self._rounds[question] = (seconds, lent)
            return samples
        finally:
            self._being_asked.pop(question, done).set()

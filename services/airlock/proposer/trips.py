"""Calls are booked ahead, and wait for a free slot. This keeps them from going out after a trip."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from airlock.flow.errors import Unavailable
from airlock.store import breakers
from airlock.store.database import Store
from airlock.store.watches import AgentKey

_EVERY = 0.25


class Trips:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._booked: Counter[AgentKey] = Counter()
        self._seen_open_at: dict[AgentKey, float] = {}
        self._looking: asyncio.Task[None] | None = None

    @contextmanager
    def watching(self, agent: AgentKey) -> Iterator[Callable[[], bool]]:
        """Tells, without blocking, whether the agent's breaker has been seen open since now."""
        booked_at = time.monotonic()
        self._booked[agent] += 1
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._keep_looking())
        try:
            yield lambda: self._seen_open_at.get(agent, 0) > booked_at
        finally:
            self._booked[agent] -= 1

    def close(self) -> None:
        if self._looking:
            self._looking.cancel()

    async def _keep_looking(self) -> None:
        await asyncio.sleep(_EVERY)
        while agents := list(+self._booked):
            with suppress(Unavailable):
                began = time.monotonic()
                self._seen_open_at |= dict.fromkeys(await asyncio.to_thread(self._open_among, agents), began)
            await asyncio.sleep(_EVERY)

    def _open_among(self, agents: list[AgentKey]) -> list[AgentKey]:
        with self._store.reading() as transaction:
            return list(breakers.refusals(transaction, agents, lock=False))

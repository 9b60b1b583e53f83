"""One worker's turns at the waiting table."""

import asyncio
from bisect import bisect_right
from enum import Enum, auto

from airlock.flow.steps import Queue
from airlock.runner.batches import Batches
from airlock.runner.service import Worker, on_flows
from airlock.store.journal import Dispatch, Journal, Result
from airlock.store.waiting import Lease

_TENANTS_AT_ONCE = 16


class Turn(Enum):
    WORKED = auto()
    BUSY = auto()
    """Slow work is in hand, and none of it is finished."""
    IDLE = auto()


class Shift:
    """With no worker, it relays what others left in the outbox."""

    def __init__(self, batches: Batches, journal: Journal, worker: Worker | None) -> None:
        self.queue = worker.queue if worker else Queue.OUTBOX
        self._rows = worker.rows if worker else 4
        self._batches = batches
        self._journal = journal
        self._worker = worker
        self._last_served = ""
        self.wake = asyncio.Event()

    async def take_turn(self) -> Turn:
        lease = await self._batches.blocking(self._lease)
        if not lease or not lease.rows:
            return Turn.IDLE
        if self._worker is None:
            await self._batches.deliver(Dispatch(lease.messages(), outbox=lease))
            return Turn.WORKED
        results = await self._batches.decide(on_flows(self._worker.work), lease.messages())
        steps = [step for result in results for step in result.steps]
        unreadable = [message for result in results for message in result.unreadable]
        await self._batches.commit(Result(steps, lease, unreadable))
        return Turn.WORKED

    def _lease(self) -> Lease | None:
        if not (chosen := next_in_turn(self._journal.lines_due(self.queue), self._last_served)):
            return None
        self._last_served = chosen[-1]
        return self._journal.lease(self.queue, dict.fromkeys(chosen, max(1, self._rows // len(chosen))))


def next_in_turn(tenants: list[str], last_served: str) -> list[str]:
    """Of these sorted tenants, the few that come after the one that was served last."""
    start = bisect_right(tenants, last_served)
    return (tenants[start:] + tenants[:start])[:_TENANTS_AT_ONCE]

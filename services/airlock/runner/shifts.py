"""One worker's turns at the waiting table."""

from bisect import bisect_right
from collections.abc import Callable
from enum import Enum, auto

from airlock.flow.steps import Queue
from airlock.runner.batches import Batches
from airlock.runner.service import Worker, on_flows
from airlock.store.journal import Dispatch, Journal, Result
from airlock.store.waiting import Lease

_TENANTS_AT_ONCE = 16


class Turn(Enum):
    WORKED = auto()
    NOT_READY = auto()
    """Work is due that will be possible shortly, as while a model loads."""
    IDLE = auto()


class Shift:
    """With no worker, it relays what others left in the outbox."""

    def __init__(self, batches: Batches, journal: Journal, worker: Worker | None) -> None:
        self.queue = worker.queue if worker else Queue.OUTBOX
        self._rows = worker.rows if worker else 4
        self._is_ready: Callable[[str], bool] = worker.is_ready if worker else lambda tenant: True
        self._batches = batches
        self._journal = journal
        self._worker = worker
        self._last_served = ""

    async def take_turn(self) -> Turn:
        lease = await self._batches.blocking(self._lease)
        if isinstance(lease, Turn):
            return lease
        if self._worker is None:
            await self._batches.deliver(Dispatch(lease.messages(), outbox=lease))
            return Turn.WORKED
        results = await self._batches.decide(on_flows(self._worker.work), lease.messages())
        steps = [step for result in results for step in result.steps]
        unreadable = [message for result in results for message in result.unreadable]
        await self._batches.commit(Result(steps, lease, unreadable))
        return Turn.WORKED

    def _lease(self) -> Lease | Turn:
        """An equal share for each tenant, starting after the one that was served last."""
        due = self._journal.tenants_due(self.queue)
        ready = [tenant for tenant in due if self._is_ready(tenant)]
        if not ready:
            return Turn.NOT_READY if due else Turn.IDLE
        start = bisect_right(ready, self._last_served)
        chosen = (ready[start:] + ready[:start])[:_TENANTS_AT_ONCE]
        self._last_served = chosen[-1]
        lease = self._journal.lease(self.queue, chosen, max(1, self._rows // len(chosen)))
        return lease if lease.rows else Turn.IDLE

"""How many of a job's flows may be queueing in the pipeline at once.

A live event queues behind them, so the aim is a queue that is worked off in a fraction of a second, and is never
empty. As in TCP's delay-based congestion control, the window is the measured rate times the shortest round trip seen,
plus that queue.
"""

import math
from collections import deque
from typing import NamedTuple

_QUEUE_SECONDS = 0.35
_SMALLEST, _FIRST, _LARGEST = 2, 16, 4_000
_GROWTH = 3


class _Batch(NamedTuple):
    at: float
    last: int
    """The number of flows that had been sent, with this batch."""
    drained: int
    """How many had left the queue when it was sent."""


class Window:
    def __init__(self) -> None:
        self.size = _FIRST
        self.rate = 0.0
        """Flows a second that leave the queue."""
        self._shortest = math.inf
        self._sent = self._drained = 0
        self._batches = deque[_Batch]()

    def room(self, queueing: int, wanted: int) -> int:
        """How many to send now. Each batch costs every stage a commit, so there is no room for a very small one."""
        free = self.size - queueing
        return min(free, wanted) if free >= min(wanted, self.size / 3) else 0

    def note_sent(self, count: int, at: float) -> None:
        self._sent += count
        self._batches.append(_Batch(at, self._sent, self._drained))

    def note_queueing(self, queueing: int, at: float, fair_rate: float) -> None:
        """`fair_rate` is the mean rate of the tenant's jobs. Equal queues in one pipeline make their rates equal."""
        self._drained = max(self._drained, self._sent - queueing)
        batch = None
        while self._batches and self._batches[0].last <= self._drained:
            batch = self._batches.popleft()
        if not batch or at <= batch.at:
            return
        seconds = at - batch.at
        # At its smallest the window makes no queue. If the trip is longer all the same, the path has changed.
        self._shortest = seconds if self.size == _SMALLEST else min(self._shortest, seconds)
        self.rate = (self._drained - batch.drained) / seconds
        wanted = self.rate * self._shortest + _QUEUE_SECONDS * min(2 * self.rate, fair_rate or self.rate)
        wanted = min(wanted, _GROWTH * self.size) if wanted > self.size else (wanted + self.size) / 2 - 1
        self.size = min(max(math.ceil(wanted), _SMALLEST), _LARGEST)

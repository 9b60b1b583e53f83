"""How many of a job's flows may be queueing in the pipeline at once.

A live event queues behind them, so the aim is a queue that is worked off in a fraction of a second, and is never
empty. As in TCP's delay-based congestion control, the window is the best recent rate times the shortest trip seen,
plus that queue.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

_QUEUE_SECONDS = 0.35
_QUEUE_SECONDS_ALONE = 3
"""Without a server there are no live events, and larger batches cost less for each row."""
_SMALLEST, _FIRST, _LARGEST = 2, 16, 4_000
_GROWTH = 3
_RATE_SECONDS = 3
"""The best rate of this time counts. By the latest alone, slow trips would close the window though nothing queues."""
_LONG_QUEUE = 3
"""A queue of this many times the aim shows that the path has slowed."""


@dataclass
class _Batch:
    at: float
    first: int
    last: int
    """The places of its flows among all that have been sent."""
    drained: int
    """How many had left the queue when it was sent."""
    has_begun: bool = False


class Window:
    def __init__(self, siblings: Callable[[], list["Window"]], *, is_alone: bool = False) -> None:
        """`siblings` gives the windows of all the tenant's jobs, this one's included."""
        self._siblings = siblings
        self._queue_seconds = _QUEUE_SECONDS_ALONE if is_alone else _QUEUE_SECONDS
        self._size: float = _FIRST
        self._rate = 0.0
        self._rates = list[tuple[float, float]]()
        """When each recent rate was measured, and that rate."""
        self._shortest = math.inf
        self._sent = self._drained = 0
        self._batches = deque[_Batch]()
        self._moved_at = self._steady_since = -math.inf
        """When a flow last left the queue, and since when flows have been leaving it without a gap."""

    def room(self, queueing: int, wanted: int) -> int:
        """How many to send now. Each batch costs every stage a commit, so there is no room for a very small one."""
        free = round(self._size) - queueing
        # On a long path half the window is more than the queue, which would run empty meanwhile.
        smallest = min(self._size / 2, max(self._size / 3, self._rate * self._queue_seconds))
        return min(free, wanted) if free >= min(wanted, smallest) else 0

    def note_sent(self, count: int, at: float) -> None:
        self._batches.append(_Batch(at, self._sent + 1, self._sent + count, self._drained))
        self._sent += count

    def note_queueing(self, queueing: int, at: float) -> None:
        if self._sent - queueing > self._drained:
            if at - self._moved_at > self._queue_seconds:
                self._steady_since = at
            self._drained, self._moved_at = self._sent - queueing, at
        ended = None
        while self._batches and (batch := self._batches[0]).first <= self._drained:
            if not batch.has_begun:
                # The smallest window makes no queue. If the trip is longer all the same, the path has changed.
                self._shortest = min(at - batch.at, math.inf if self._size == _SMALLEST else self._shortest)
                batch.has_begun = True
            if batch.last > self._drained:
                break
            ended = self._batches.popleft()
        if ended and at > ended.at:
            # A long trip while flows kept leaving was spent in a queue, so the earlier rates no longer hold.
            if at - max(ended.at, self._steady_since) > self._shortest + _LONG_QUEUE * self._queue_seconds:
                self._rates.clear()
            self._rates = [each for each in self._rates if at - each[0] < _RATE_SECONDS]
            self._rates.append((at, (self._drained - ended.drained) / (at - ended.at)))
            self._rate = max(rate for _, rate in self._rates)
            self._resize()

    def _resize(self) -> None:
        """Jobs that keep equally many flows in one queue get equal rates. A much slower job has a queue elsewhere."""
        rates = [window._rate for window in self._siblings() if window._rate] or [self._rate]
        share = min(sum(rates) / len(rates), 2 * self._rate)
        # A job that starts later never sees the pipeline empty, and by its own trips would keep a larger share.
        wanted = (
            self._rate * min(window._shortest for window in (self, *self._siblings())) + self._queue_seconds * share
        )
        wanted = min(wanted, _GROWTH * self._size) if wanted > self._size else (wanted + self._size) / 2
        self._size = min(wanted, _LARGEST) if wanted > _SMALLEST + 0.5 else _SMALLEST

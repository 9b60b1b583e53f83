"""Tells a server that hangs from a query that is slow, for callers who have a person waiting."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from airlock.domain.errors import Unavailable

_T = TypeVar("_T")
_PING_EVERY = 0.25
_ANSWER_WITHIN, _ANSWER_WITHIN_ONCE_SILENT = 1.5, 0.25
_PING_ANEW_AFTER = 3
_SOMEONE_WAITS = ContextVar("someone_waits", default=False)


@contextmanager
def someone_waiting() -> Iterator[None]:
    """Within this, and in the threads that it starts, a call to a log that has gone silent soon raises Unavailable."""
    token = _SOMEONE_WAITS.set(True)
    try:
        yield
    finally:
        _SOMEONE_WAITS.reset(token)


class Liveness:
    """A call may take any time while the server answers pings. All callers share one ping."""

    def __init__(self, ping: Callable[[], object]) -> None:
        self._ping = ping
        self._latest: tuple[Future[object], float] | None = None
        """The last ping, and when it was sent."""
        self._is_silent = False
        self._lock = threading.Lock()

    def call(self, function: Callable[[], _T]) -> _T:
        """A call that is given up may still reach the server, so it must be safe to repeat."""
        if not _SOMEONE_WAITS.get():
            return function()
        if self._is_silent:  # or each page would leave one more thread hanging
            self._require_an_answer()
        result = _in_a_thread(function)
        while not wait([result], _PING_EVERY).done:
            self._require_an_answer()
        return result.result()

    def _require_an_answer(self) -> None:
        with self._lock:
            now = time.monotonic()
            if not self._latest or self._latest[0].done() or now - self._latest[1] > _PING_ANEW_AFTER:
                self._latest = _in_a_thread(self._ping), now
            ping, sent_at = self._latest
        within = _ANSWER_WITHIN_ONCE_SILENT if self._is_silent else _ANSWER_WITHIN
        self._is_silent = is_silent = not wait([ping], max(0, sent_at + within - now)).done
        if is_silent:
            raise Unavailable("the decision log does not answer")


def _in_a_thread(function: Callable[[], _T]) -> Future[_T]:
    """Not a pool's, since a process cannot exit while one of those hangs."""
    result = Future[_T]()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="log", daemon=True).start()
    return result

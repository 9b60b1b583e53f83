"""Keeps lanes in step, so that they share the costs that do not depend on a batch's size.

Two hundred tenants with one event each would otherwise need two hundred threads, commits and requests to Kafka. A
cohort is the lanes that asked for the same thing while the last cohort was being served, so it grows with the load. Its
lanes are answered together, and meet again at their next step. One that is slow or fails is left to go on alone.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

import structlog

from airlock.adapters.batcher import Batcher
from airlock.adapters.failures import is_locked, is_time_out
from airlock.domain.errors import without_data
from airlock.runtime.isolation import is_outage

log = structlog.get_logger()

_Request = TypeVar("_Request")
_Answer = TypeVar("_Answer")
_Call = tuple[Callable[[], Any], Future[Any]]

_MOST_LANES = 100
_SMALL_BATCH = 100
_THREADS = 4
_CALL_PATIENCE = 0.02
"""A cohort that begins fewer than `_THREADS` calls in this time is waiting for tenants' systems, not for the CPU."""
_IDLE_SHARE = 0.25
"""A process that uses less of a core than this can afford a thread for every call that is left."""
_COMMIT_PATIENCE = 0.1


class SharedThreads:
    """Runs a cohort's calls on a few threads, which is cheaper than on many. Slow calls get more."""

    def __init__(self, threads: Executor | None) -> None:
        self._threads = threads
        self._cohorts = Batcher(self._run_all, most=_MOST_LANES)

    async def run(self, call: Callable[[], _Answer]) -> _Answer:
        result = Future[_Answer]()
        try:
            await self._cohorts.ask((call, result))
            return result.result() if result.done() else await asyncio.wrap_future(result)
        finally:
            result.cancel()  # a call must not begin once its lane has given up

    async def _run_all(self, calls: list[_Call]) -> list[None]:
        loop, left = asyncio.get_running_loop(), deque(calls)
        workers, more = list[asyncio.Future[None]](), _THREADS
        while len(workers) < len(calls):
            before, cpu = len(left), time.process_time()
            workers += (loop.run_in_executor(self._threads, _work_off, left) for _ in range(min(more, before)))
            _, busy = await asyncio.wait(workers, timeout=_CALL_PATIENCE)
            if not (busy and before):  # the last calls have had their time
                break
            if time.process_time() - cpu < _CALL_PATIENCE * _IDLE_SHARE:
                more = len(calls)
            else:
                more = len(workers) if before - len(left) <= _THREADS else 0
        return [None] * len(calls)


def _work_off(left: deque[_Call]) -> None:
    with suppress(IndexError):  # none is left
        while True:
            call, result = left.popleft()
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(call())
                except BaseException as error:
                    result.set_exception(error)


class SharedCommits(Generic[_Request, _Answer]):
    """Stores a cohort's small batches in one transaction. If that fails, each is stored in its own."""

    def __init__(self, threads: Executor | None, store: Callable[[list[_Request]], Sequence[_Answer]]) -> None:
        """`store` is one transaction. Given several requests, each has a tenant of its own."""
        self._threads, self._store = threads, store
        self._cohorts = Batcher(self._begin, most=_MOST_LANES)

    async def store(self, request: _Request, tenants: Sequence[str]) -> _Answer:
        """`tenants` has the tenant of each of the request's flows."""
        is_small = len(tenants) <= _SMALL_BATCH and len(set(tenants)) == 1
        shared = await self._cohorts.ask((tenants[0], request)) if is_small else None
        if shared and (answers := await asyncio.shield(shared)):
            return answers[tenants[0]]
        return (await asyncio.get_running_loop().run_in_executor(self._threads, self._store, [request]))[0]

    async def _begin(self, cohort: list[tuple[str, _Request]]) -> list[asyncio.Future[dict[str, _Answer]] | None]:
        """Each lane gets the transaction that it is in. A tenant that has asked twice is in none."""
        counts = Counter(tenant for tenant, _ in cohort)
        sharing = {tenant: request for tenant, request in cohort if counts[tenant] == 1}
        shared = asyncio.get_running_loop().run_in_executor(self._threads, self._store_together, sharing)
        await asyncio.wait([shared], timeout=_COMMIT_PATIENCE)
        return [shared if tenant in sharing else None for tenant, _ in cohort]

    def _store_together(self, requests: dict[str, _Request]) -> dict[str, _Answer]:
        """It gives no answers if the fault may be only one tenant's."""
        try:
            return dict(zip(requests, self._store(list(requests.values())), strict=True)) if requests else {}
        except Exception as error:
            cause = error.__cause__ or error
            if len(requests) == 1 or (is_outage(error) and not (is_locked(cause) or is_time_out(cause))):
                raise
            log.info("commit.not_shared", lanes=len(requests), error=without_data(error))
            return {}

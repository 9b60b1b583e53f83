"""Runs each agent's learning tasks on a schedule that is kept in the store, so that replicas share it."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple
from uuid import uuid4

import structlog

from airlock.adapters.store import learning_tasks
from airlock.adapters.store.database import Store
from airlock.adapters.store.learning_tasks import TaskKey, TaskRow
from airlock.contract.agent import Agent
from airlock.contract.tenant import Tenant
from airlock.domain.backoff import Backoff
from airlock.domain.clock import Clock
from airlock.domain.errors import AirlockError
from airlock.learning.child_process import Cancelled, Supervisor, fault_of
from airlock.runtime.contract_cache import ContractCache

log = structlog.get_logger()

_FIRST_POLL_AFTER = 30
"""Seconds. A service that has just started is catching up, and one that keeps crashing should start no task."""
_POLL = 15
_WITHOUT_A_RESULT = Backoff(first=60, longest=3_600)
_RENEWALS_A_LEASE = 4
_STOP_WITHIN = 5
_ABANDONED = "the process that ran it ended, or lost the store, before it had finished"


@dataclass(frozen=True)
class LearningTask:
    name: str
    every: timedelta
    """From one result to the next run."""
    applies: Callable[[Tenant, Agent], bool]
    """It is asked at every poll, so it may do no I/O."""
    run: Callable[[Tenant, Agent], object]
    """Returns a result to store as JSON, which may hold no text of any event. `learning_tasks.result` reads it back.

    None means that there was nothing new to learn from: the last result stays, and the task is soon asked again. Heavy
    work goes through `child_process.compute`. A run may be cut short at any point, and is then repeated.
    """
    service: str = "console"
    """The service that runs it. A command runs any task itself."""


class Outcome(NamedTuple):
    key: TaskKey
    result: object = None
    fault: str | None = None


class Learner:
    """One task runs at a time in a process, the longest overdue first."""

    def __init__(
        self, store: Store, contract_cache: ContractCache, tasks: Sequence[LearningTask], clock: Clock, lease: timedelta
    ) -> None:
        self.tasks = {task.name: task for task in tasks}
        self._store = store
        self._contract_cache = contract_cache
        self._clock = clock
        self._lease = lease
        self._one_at_a_time = threading.Lock()
        self._stopping = threading.Event()
        self._supervisor: Supervisor | None = None
        self._services: Collection[str] | None = None
        """Those that this process serves, if it is a server."""

    def run_due(self, task: str | None = None, tenant: str | None = None, agent: str | None = None) -> list[Outcome]:
        """Run what is due now, without resting. A failure is returned as a fault, not raised.

        Children run at normal priority, unless this process is a server.
        """
        due = self._due(task, tenant, agent)
        outcomes = (self._attempt(row, Supervisor(is_background=self._services is not None)) for row in due)
        return list(filter(None, outcomes))

    def run_now(self, tasks: Iterable[str], tenant: str | None = None, agent: str | None = None) -> list[Outcome]:
        """Run these tasks in this order, whether or not they are due. One of another service is only made due."""
        outcomes = []
        for task in tasks:
            keys = [row.key for row in self.schedule(task, tenant, agent)]
            with self._store.transaction() as transaction:
                learning_tasks.make_due(transaction, keys, self._clock())
            outcomes += self.run_due(task, tenant, agent)
        return outcomes

    def schedule(
        self, task: str | None = None, tenant: str | None = None, agent: str | None = None, *, only_reads: bool = False
    ) -> list[TaskRow]:
        """The tasks that apply, the longest overdue first. New agents get their rows, and removed ones lose them."""
        tenants = {each.name: each for each in self._contract_cache.tenants() if tenant in (None, each.name)}
        wanted = {
            TaskKey(of.name, one.name, each.name)
            for of in tenants.values()
            for one in of.agents.values()
            for each in self.tasks.values()
            if task in (None, each.name) and agent in (None, one.name) and each.applies(of, one)
        }
        with self._store.reading() as transaction:
            rows = learning_tasks.schedule(transaction, tenant)
        stored = {row.key for row in rows}
        if only_reads:  # one that has no row yet is shown as it would be stored
            now = self._clock()
            rows += (TaskRow(key, now, None, now, False, None) for key in wanted - stored)
            return [row for row in rows if row.key in wanted]
        gone = {key for key in stored if key.tenant in tenants and key.agent not in tenants[key.tenant].agents}
        if gone or wanted - stored:
            with self._store.transaction() as transaction:
                learning_tasks.remove(transaction, gone)
                learning_tasks.add(transaction, wanted - stored, self._clock())
                rows = learning_tasks.schedule(transaction, tenant)
        return [row for row in rows if row.key in wanted]

    @contextmanager
    def in_the_background(self, cpu_share: float, services: Collection[str] = ("console",)) -> Iterator[None]:
        """Until the block ends, run these services' tasks as they fall due, within this share of one core."""
        thread = threading.Thread(target=self._keep_learning, args=(cpu_share,), name="learner", daemon=True)
        self._services = services
        if is_learning := cpu_share and any(task.service in services for task in self.tasks.values()):
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            if supervisor := self._supervisor:
                supervisor.cancel()
            if is_learning:
                thread.join(_STOP_WITHIN)

    def _keep_learning(self, cpu_share: float) -> None:
        pause = _FIRST_POLL_AFTER
        while not self._stopping.wait(pause):
            pause = _POLL
            try:
                for row in self._due():
                    started, supervisor = time.monotonic(), Supervisor(is_background=True)
                    self._attempt(row, supervisor)
                    busy = time.monotonic() - started - supervisor.idle_seconds
                    if self._stopping.wait(rest_after(busy, supervisor.idle_seconds, cpu_share)):
                        return
            except Exception as error:  # the store's or a bug's; a task's own faults end in `_attempt`
                log.warning("learning.failed", error=fault_of(error))

    def _due(self, task: str | None = None, tenant: str | None = None, agent: str | None = None) -> list[TaskRow]:
        ours = {name for name, each in self.tasks.items() if self._services is None or each.service in self._services}
        return [
            row for row in self.schedule(task, tenant, agent) if row.due_at <= self._clock() and row.key.task in ours
        ]

    def _attempt(self, row: TaskRow, supervisor: Supervisor) -> Outcome | None:
        """None if another process has taken the task, or this one is stopping."""
        owner = uuid4().hex
        with self._one_at_a_time:
            self._supervisor = supervisor
            with self._store.transaction() as transaction:
                until = self._clock() + self._lease
                if self._stopping.is_set() or not learning_tasks.take(transaction, row, owner, until):
                    return None
            try:
                # If the task itself killed its last owner, to run it again at once would kill every replica in turn.
                outcome = Outcome(row.key, fault=_ABANDONED) if row.owner else self._run(row.key, owner, supervisor)
            except Cancelled:
                with self._store.transaction() as transaction:
                    learning_tasks.release(transaction, row.key, owner, row.due_at, row.fault)
                return None
            self._record(row, owner, outcome)
            return outcome

    def _run(self, key: TaskKey, owner: str, supervisor: Supervisor) -> Outcome:
        try:
            tenant, task = self._contract_cache.tenant(key.tenant), self.tasks[key.task]
            if not ((agent := tenant.agents.get(key.agent)) and task.applies(tenant, agent)):
                return Outcome(key)  # its contract has changed since the poll
            with self._renewing(key, owner, supervisor.cancel), supervisor.watching():
                return Outcome(key, task.run(tenant, agent))
        except Cancelled:
            raise
        except Exception as error:
            return Outcome(key, fault=fault_of(error))

    def _record(self, row: TaskRow, owner: str, outcome: Outcome) -> None:
        now, every = self._clock(), self.tasks[row.key.task].every
        with self._store.transaction() as transaction:
            if outcome.result is not None:
                learning_tasks.finish(transaction, row.key, owner, outcome.result, now, now + every)
            else:
                overdue = now - row.finished_at - every * row.has_result
                delay = min(timedelta(seconds=_WITHOUT_A_RESULT.after(overdue.total_seconds())), every)
                learning_tasks.release(transaction, row.key, owner, now + delay, outcome.fault)
        if outcome.fault:
            log.warning("learning.failed", **row.key._asdict(), error=outcome.fault)
        elif outcome.result is not None and self._services is not None:
            log.info("learning.finished", **row.key._asdict())

    @contextmanager
    def _renewing(self, key: TaskKey, owner: str, on_loss: Callable[[], None]) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while not done.wait(self._lease.total_seconds() / _RENEWALS_A_LEASE):
                with suppress(AirlockError), self._store.transaction() as transaction:
                    if not learning_tasks.renew(transaction, key, owner, self._clock() + self._lease):
                        on_loss()

        threading.Thread(target=renew, name="learner-lease", daemon=True).start()
        try:
            yield
        finally:
            done.set()


def rest_after(busy_seconds: float, idle_seconds: float, cpu_share: float) -> float:
    """The seconds to wait, so that a task and the rest after it average this share of a core."""
    return max(0, busy_seconds / cpu_share - busy_seconds - idle_seconds)

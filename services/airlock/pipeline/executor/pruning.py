"""Deletes the markers that can no longer be needed from tenants' databases, a page at a time and apart from any act."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self
from uuid import uuid4

import structlog
from sqlalchemy import URL, Connection, inspect
from sqlalchemy.exc import SQLAlchemyError

from airlock.actions import markers
from airlock.actions.sql import RunSql
from airlock.adapters.facts.databases import Databases, cause_of, url_of
from airlock.adapters.failures import is_locked
from airlock.adapters.store import flows
from airlock.adapters.store.guard import RestoreGuard
from airlock.contract.cel.scope import Unreachable
from airlock.domain.clock import Clock
from airlock.runtime.contract_cache import ContractCache

log = structlog.get_logger()

_SECONDS_PER_RUN = 0.5
_PAGE = 2_000
_SHORTEST_REST, _LONGEST_REST = timedelta(minutes=10), timedelta(days=1)
_REST_PER_SECOND_OF_WORK = timedelta(hours=1)


@dataclass
class _Scan:
    """One pass over a table. It starts anywhere and wraps round, so that short-lived processes cover all of it too."""

    due_at: datetime
    start: str
    after: str
    has_wrapped: bool = False
    seconds: float = 0

    @classmethod
    def new(cls, due_at: datetime) -> Self:
        return cls(due_at, start := uuid4().hex, start)

    def move_on(self, last: str | None) -> bool:
        """`last` ended the page, or is None at the table's end. Returns whether the pass is complete."""
        is_complete = self.has_wrapped and (last is None or last >= self.start)
        self.after, self.has_wrapped = last or "", self.has_wrapped or last is None
        return is_complete


class MarkerPruner:
    """A marker goes once it is older than `markers.KEPT_FOR`, and the store has forgotten its flow."""

    def __init__(self, guard: RestoreGuard, contract_cache: ContractCache, databases: Databases, clock: Clock) -> None:
        self._guard, self._contract_cache, self._databases, self._clock = guard, contract_cache, databases, clock
        self._scans: dict[URL, _Scan] = {}

    def run(self) -> None:
        """Go on with the tables that are due, for a short time. Raises StaleStore."""
        deadline, now, targets = time.monotonic() + _SECONDS_PER_RUN, self._clock(), dict(self._targets())
        self._scans = {url: self._scans.get(url) or _Scan.new(now) for url in targets}
        for url, scan in sorted(self._scans.items(), key=lambda each: each[1].due_at):
            if scan.due_at > now or time.monotonic() > deadline:
                return
            self._scans[url] = self._go_on(url, *targets[url], scan, deadline)

    def _targets(self) -> Iterator[tuple[URL, tuple[str, str]]]:
        for tenant in self._contract_cache.tenants():
            runs = (action.run for agent in tenant.agents.values() for action in agent.actions.values())
            for name in {run.sql.database for run in runs if isinstance(run, RunSql)}:
                try:
                    yield url_of(name, tenant.writable.get(name)), (tenant.name, name)
                except Unreachable:  # its actions report that
                    continue

    def _go_on(self, url: URL, tenant: str, name: str, scan: _Scan, deadline: float) -> _Scan:
        started = time.monotonic()
        try:
            with self._databases.connect(name, url, wary=True) as connection:
                is_complete = not inspect(connection).has_table(markers.TABLE)
                while not is_complete:
                    is_complete = scan.move_on(self._prune(connection, scan.after))
                    if time.monotonic() > deadline:
                        break
        except (Unreachable, SQLAlchemyError) as error:
            is_busy = is_locked(error)
            if not is_busy:
                log.warning("markers.not_pruned", tenant=tenant, database=name, error=cause_of(error))
            scan.due_at = self._clock() + (timedelta() if is_busy else _SHORTEST_REST)
            return scan
        scan.due_at, scan.seconds = self._clock(), scan.seconds + time.monotonic() - started
        rest = min(max(scan.seconds * _REST_PER_SECOND_OF_WORK, _SHORTEST_REST), _LONGEST_REST)
        return _Scan.new(scan.due_at + rest) if is_complete else scan

    def _prune(self, connection: Connection, after: str) -> str | None:
        """Returns the page's last DFID, unless the table ends there."""
        before = self._clock() - markers.KEPT_FOR
        old, last = markers.old_in_page(connection, after, _PAGE, before)
        if old:
            with self._guard.transaction() as transaction:  # a restored store lacks flows that it has not forgotten
                remembered = flows.look_up(transaction, old)
            markers.delete(connection, old - remembered.keys(), before)
        return last

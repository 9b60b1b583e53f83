"""Delivers the alerts in the outbox, at least once. A destination that is down holds up no other."""

import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import msgspec
import structlog

from airlock.alerting.posts import post
from airlock.contract.destinations import Destination
from airlock.flow.alert import Alert
from airlock.flow.clock import Clock
from airlock.flow.errors import Unavailable
from airlock.flow.steps import Queue
from airlock.runner.catalog import Catalog
from airlock.runner.shifts import next_in_turn
from airlock.store import alerts, waiting
from airlock.store.database import Store
from airlock.store.journal import Journal
from airlock.store.waiting import Lease

log = structlog.get_logger()

_A_TENANT = 20
_SECONDS_A_TURN = 2
_AT_ONCE = 32
_LONGEST_PAUSE = 300
_KEPT_WITHOUT_A_DESTINATION = timedelta(days=1)

_Due = dict[int, datetime | None]
"""Row -> when to try it again, or None if it is done with."""


class Courier:
    def __init__(
        self, store: Store, journal: Journal, catalog: Catalog, for_all: Sequence[Destination], clock: Clock
    ) -> None:
        self._store = store
        self._journal = journal
        self._catalog = catalog
        self._for_all = for_all
        self._clock = clock
        self._last_served = ""
        self._down: dict[str, tuple[int, datetime]] = {}
        """Destination -> its failures in a row, and until when it is left alone."""

    def take_turn(self) -> bool:
        """Returns whether any alert was due."""
        if not (tenants := next_in_turn(self._journal.lines_due(Queue.ALERT), self._last_served)):
            return False
        self._last_served = tenants[-1]
        lease = self._journal.lease(Queue.ALERT, dict.fromkeys(tenants, _A_TENANT))
        due: _Due = {}
        unaddressed: dict[int, tuple[Alert, set[str]]] = {}
        addressed: dict[Destination, dict[int, Alert]] = defaultdict(dict)
        for row, (message,) in sorted(lease.rows.items()):
            try:
                alert = msgspec.json.decode(message.payload(), type=Alert)
                known = (*self._for_all, *self._catalog.tenant(alert.tenant).destinations)
            except (Unavailable, msgspec.ValidationError):  # a later release's, which will have it after this lease
                continue
            if not message.key:
                unaddressed[row] = alert, {each.key for each in known if each.wants(alert)}
            elif destination := next((each for each in known if each.key == message.key), None):
                addressed[destination][row] = alert
            else:  # it may be known to another process, or come back
                is_kept = self._clock() - alert.at < _KEPT_WITHOUT_A_DESTINATION
                due[row] = self._clock() + timedelta(minutes=1) if is_kept else None
        with ThreadPoolExecutor(_AT_ONCE, "courier") as threads:
            for delivered in threads.map(self._deliver, addressed.keys(), addressed.values()):
                due |= delivered
        self._settle(lease, due, unaddressed)
        return True

    def _deliver(self, destination: Destination, rows: dict[int, Alert]) -> _Due:
        """In order, so that a reset is not heard of before its trip."""
        due: _Due = {}
        deadline = time.monotonic() + _SECONDS_A_TURN
        failures, until = self._down.get(destination.key, (0, self._clock()))
        for row, alert in rows.items():
            if until > self._clock() or time.monotonic() > deadline:
                due[row] = min(until, alert.at) if until <= self._clock() else until
            elif (failure := post(destination, alert)) is None:
                due[row], failures = None, 0
            else:
                log.warning(
                    "alert.undelivered", to=destination.kind, tenant=alert.tenant, id=alert.id, error=failure.cause
                )
                if failure.is_the_alerts:
                    due[row] = self._clock() + timedelta(seconds=_LONGEST_PAUSE)
                    continue
                pause = min(max(failure.retry_after or 0, 2 ** min(failures, 10)), _LONGEST_PAUSE)
                due[row] = until = self._clock() + timedelta(seconds=pause)
                failures += 1
        self._down[destination.key] = failures, until
        return due

    def _settle(self, lease: Lease, due: _Due, unaddressed: dict[int, tuple[Alert, set[str]]]) -> None:
        with self._store.transaction() as transaction:
            for row, (alert, destinations) in unaddressed.items():
                if not waiting.finish(transaction, Lease(lease.owner, {row: lease.rows[row]})):
                    for key in sorted(destinations):
                        alerts.address(transaction, alert, key, alert.at)
            waiting.finish(transaction, Lease(lease.owner, {row: [] for row, at in due.items() if at is None}))
            for at in set(filter(None, due.values())):
                waiting.renew(transaction, lease.owner, [row for row in due if due[row] == at], at)

"""Tells the other services how far the log has got. When it falls silent, they hold the agents that have monitors."""

import asyncio
from datetime import datetime, timedelta

from airlock.bus.base import Bus
from airlock.flow.clock import Clock
from airlock.flow.status import Stage
from airlock.log.decisions import DecisionLog
from airlock.runner.catalog import Catalog
from airlock.store import releases, watermarks
from airlock.store.database import Store

_BEATS_A_TIMEOUT = 8


class Heartbeat:
    def __init__(
        self, store: Store, catalog: Catalog, log: DecisionLog, bus: Bus, clock: Clock, timeout: timedelta
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._log = log
        self._bus = bus
        self._clock = clock
        self._every = timeout / _BEATS_A_TIMEOUT
        self._reported: dict[str, datetime] = {}

    async def beat(self) -> None:
        now = self._clock()
        if not (tenants := await asyncio.to_thread(self._due, now)):
            return
        await asyncio.to_thread(self._log.ping)
        positions = [each for each in await self._bus.positions(Stage.MONITOR, tenants) if each.tenant]
        reached = [(p.tenant, p.partition, None if p.behind is None else now - p.behind) for p in positions]
        await asyncio.to_thread(self._report, reached, now)
        self._reported |= {tenant: now for tenant, _, at in reached if at}

    def _due(self, now: datetime) -> set[str]:
        """A release waits for each report, so its tenant gets one at every beat."""
        if not (monitored := {tenant.name for tenant in self._catalog.tenants() if tenant.has_monitors}):
            return set()
        with self._store.reading() as transaction:
            releasing = {release.tenant for release in releases.listing(transaction)}
        recent = {tenant for tenant, at in self._reported.items() if now - at < self._every}
        return monitored - (recent - releasing)

    def _report(self, reached: list[tuple[str, int, datetime | None]], now: datetime) -> None:
        with self._store.transaction() as transaction:
            watermarks.report(transaction, reached, now)

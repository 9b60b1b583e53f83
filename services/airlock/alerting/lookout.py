"""Tells, once, that monitors cannot be evaluated, and again when they can. It cannot be left to the monitor."""

from dataclasses import dataclass

import structlog

from airlock.flow.alert import Alert
from airlock.flow.clock import Clock
from airlock.runner.catalog import Catalog
from airlock.store import alerts, blind_spots, waiting, watermarks
from airlock.store.database import Store

log = structlog.get_logger()


@dataclass(frozen=True)
class Lookout:
    store: Store
    catalog: Catalog
    clock: Clock

    def expect_heartbeats(self) -> None:
        monitored = {tenant.name for tenant in self.catalog.tenants() if tenant.has_monitors}
        with self.store.reading() as transaction:
            if watermarks.expected(transaction) == monitored:
                return
        with self.store.transaction() as transaction:
            watermarks.expect(transaction, monitored, self.clock())

    def look(self) -> None:
        monitored = [tenant.name for tenant in self.catalog.tenants() if tenant.has_monitors]
        blind = self.catalog.blind_spots(monitored)
        with self.store.reading() as transaction:
            told = blind_spots.told(transaction)
        # Where a whole tenant is unwatched, each of its agents is no news.
        new = {(t, a) for t, a in blind.keys() - told if not (a and (t, watermarks.EVERY_AGENT) in blind)}
        if not (new or told - blind.keys()):
            return
        with self.store.transaction() as transaction:
            now = self.clock()
            for tenant, agent in blind_spots.tell(transaction, new):
                log.warning("monitor.unavailable", tenant=tenant, agent=agent or None)
                detail = f"{blind[tenant, agent]} The flows that they watch are held meanwhile."
                alerts.sound(
                    transaction,
                    Alert(kind="monitor.unavailable", at=now, tenant=tenant, agent=agent or None, detail=detail),
                )
            for tenant, agent in sorted(told - blind.keys()):
                if blind_spots.clear(transaction, (tenant, agent)):
                    detail = f"The monitors of {agent or tenant} are being evaluated again."
                    alerts.sound(
                        transaction,
                        Alert(kind="monitor.recovered", at=now, tenant=tenant, agent=agent or None, detail=detail),
                    )
                    waiting.hasten(transaction, tenant, now)

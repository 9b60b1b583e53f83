"""Lets a backlog go in waves. Each waits until the monitors have seen the last, and so could have tripped again."""

from dataclasses import dataclass
from datetime import timedelta

from airlock.flow.clock import Clock, from_micros
from airlock.flow.status import Status
from airlock.runner.catalog import Catalog
from airlock.store import flows, releases, watermarks
from airlock.store.database import Store
from airlock.store.releases import Release

LARGEST_WAVE = 2_000
_STRAGGLERS_GET = timedelta(minutes=5)


@dataclass(frozen=True)
class Pacer:
    store: Store
    catalog: Catalog
    clock: Clock

    def take_turn(self) -> bool:
        """Returns whether any release moved on."""
        with self.store.reading() as transaction:
            under_way = releases.listing(transaction)
        tenants = {tenant.name: tenant for tenant in self.catalog.tenants()} if under_way else {}
        has_moved = False
        for release in (each for each in under_way if each.tenant in tenants):
            if (decided := self._decided(release)) is None:
                continue
            agent = tenants[release.tenant].agents.get(release.agent)
            enough = [max(1, monitor.min_decisions) for monitor in (agent.monitors if agent else ()) if monitor.trips]
            size = min(max(min(enough), 2 * decided), LARGEST_WAVE) if enough else None
            with self.store.transaction() as transaction:
                releases.next_wave(transaction, release, size, self.clock())
            has_moved = True
        return has_moved

    def _decided(self, release: Release) -> int | None:
        """How many of the last wave were decided. None until all are, and have been seen.

        Waves that an outage holds would otherwise pile up, and all run at once when it ends.
        """
        with self.store.reading() as transaction:
            wave = flows.look_up(transaction, release.wave).values()
            moved = [each for each in wave if each.status != Status.HELD]
            if len(moved) < len(wave) and self.clock() - release.at < _STRAGGLERS_GET:
                return None
            last = from_micros(max((each.at or 0 for each in moved), default=0))
            behind = watermarks.behind(transaction, [release.tenant], last)
        if behind.keys() & {(release.tenant, release.agent), (release.tenant, watermarks.EVERY_AGENT)}:
            return None
        return len(moved)

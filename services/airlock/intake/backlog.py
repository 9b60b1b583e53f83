"""The limit on each tenant's waiting work. Only intake ever pauses, so no tenant blocks a shared topic."""

import time
from collections import Counter

from airlock.runner.catalog import Catalog
from airlock.store import waiting
from airlock.store.database import Store

_FRESH_FOR = 1.0


class Backlog:
    def __init__(self, store: Store, catalog: Catalog, limit: int) -> None:
        self.limit = limit
        self._store = store
        self._catalog = catalog
        self._full: set[str] = set()
        self._counted_at = -_FRESH_FOR

    def turned_away(self, tenants: set[str]) -> set[str]:
        """Those that are over the limit, and those whose contracts have not been applied yet."""
        return (tenants & self.full()) | (tenants - self._catalog.revisions().keys())

    def full(self) -> set[str]:
        if time.monotonic() - self._counted_at >= _FRESH_FOR:
            totals: Counter[str] = Counter()
            with self._store.reading() as transaction:
                for (tenant, _), number in waiting.count(transaction).items():
                    totals[tenant] += number
            self._full = {tenant for tenant, total in totals.items() if total >= self.limit}
            self._counted_at = time.monotonic()
        return self._full

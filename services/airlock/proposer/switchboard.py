"""What all of one proposer's flows share: endpoints, classifiers, the ledger and recent answers."""

import asyncio
from contextlib import suppress

import structlog

from airlock.contract.judgment import LanguageModel
from airlock.facts.reader import Sources
from airlock.flow.alert import Alert, AlertKind
from airlock.flow.clock import Clock
from airlock.flow.errors import Unavailable
from airlock.flow.status import Refusal
from airlock.models.endpoint import Endpoint
from airlock.models.library import Library
from airlock.proposer.local import LocalModels
from airlock.proposer.readers import Readers
from airlock.proposer.sharing import SharedRounds
from airlock.proposer.trips import Trips
from airlock.runner.catalog import Catalog
from airlock.runner.gathering import Gathering
from airlock.runner.metrics import Metrics
from airlock.store import alerts, spending
from airlock.store.database import Store
from airlock.store.spending import Booking, Reservation, Settlement

log = structlog.get_logger()

_RETRY_BOOKING = 0.2
_BOOKING_TRIES = 30


class Switchboard:
    def __init__(
        self, store: Store, catalog: Catalog, sources: Sources, library: Library, metrics: Metrics, clock: Clock
    ) -> None:
        self.metrics = metrics
        self.trips = Trips(store)
        self.clock = clock
        self.shared = SharedRounds(clock)
        self._store = store
        self._catalog = catalog
        self.local = LocalModels(library)
        self.readers = Readers(sources)
        self._endpoints: dict[tuple[str, str], Endpoint] = {}
        self._retired: list[Endpoint] = []
        self._ledger = Gathering(self._book_all, linger=0.05)

    def endpoint(self, tenant: str, model: LanguageModel) -> Endpoint:
        """Each tenant has its own limits, even on a server that several share."""
        known = self._endpoints.get((tenant, model.name))
        if known is None or known.model != model:
            self._retired += [known] if known else []
            known = self._endpoints[tenant, model.name] = Endpoint(model)
        return known

    async def book(self, entry: Reservation | Settlement) -> Booking | Refusal:
        while (booked := await self._ledger.ask(entry)) is Booking.BLOCKED:  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_BOOKING)  # the calls in its way may be another replica's
        return booked

    async def alert(self, tenant: str, endpoint: Endpoint, kind: AlertKind, detail: str) -> None:
        """Once, not for each flow."""
        if kind not in endpoint.alerted:
            endpoint.alerted.add(kind)
            log.warning(kind, tenant=tenant, model=endpoint.model.name)
            alert = Alert(kind=kind, at=self.clock(), tenant=tenant, detail=detail)
            await asyncio.to_thread(alerts.sound_alone, self._store, alert)

    async def close(self) -> None:
        for endpoint in (*self._retired, *self._endpoints.values()):
            await endpoint.close()
        self.trips.close()
        self.local.close()
        self.readers.close()

    async def _book_all(self, entries: list[Reservation | Settlement]) -> list[Booking | Refusal]:
        def book() -> list[Booking | Refusal]:
            # Read now, so that a budget that is lowered also binds the flows in hand.
            limits = {name: self._catalog.tenant(name).nano_usd_per_day for name in {each.tenant for each in entries}}
            with self._store.transaction() as transaction:
                return spending.book(transaction, entries, limits, self.clock())

        # Answers that are paid for are worth holding on to while the store restarts.
        for _ in range(_BOOKING_TRIES):
            with suppress(Unavailable):
                return await asyncio.to_thread(book)
            await asyncio.sleep(1)
        return await asyncio.to_thread(book)

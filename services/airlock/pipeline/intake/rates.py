"""Each tenant's limit on events a second, over all processes. A tenant without one costs no call to the store."""

from dataclasses import dataclass

from airlock.adapters.store import buckets
from airlock.adapters.store.database import Store
from airlock.domain.clock import Clock
from airlock.domain.job import Job
from airlock.domain.rate import Bucket
from airlock.runtime.contract_cache import ContractCache

_SECONDS_OF_BURST = 2
"""Paused topics are checked once a second, so a smaller burst would keep a tenant below its rate."""


@dataclass(frozen=True)
class Rates:
    store: Store
    contract_cache: ContractCache
    clock: Clock

    def take_some(self, tenant: str, events: int) -> int:
        """How many of these events may come in now. They are counted."""
        if not (bucket := self._bucket(tenant)):
            return events
        with self.store.transaction() as transaction:
            tokens = buckets.lock(transaction, [bucket], self.clock())[tenant]
            tokens.left -= (taken := min(events, tokens.available()))
            buckets.save(transaction, [tokens])
        return taken

    def take_for_a_job(self, job: Job, rows: int) -> int:
        """How many of these rows may come in now. A job leaves half of its tenant's burst for live events."""
        own = job.rate and job.rate.bucket(f"{job.tenant}//{job.name}", in_bursts=True)
        if not (wanted := [bucket for bucket in (own, self._bucket(job.tenant)) if bucket]):
            return rows
        with self.store.transaction() as transaction:
            locked = buckets.lock(transaction, wanted, self.clock()).values()
            spare = (each.available() - (0 if each.bucket == own else int(each.bucket.size / 2)) for each in locked)
            if taken := max(0, min(rows, *spare)):
                for tokens in locked:
                    tokens.left -= taken
                buckets.save(transaction, locked)
        return taken

    def take_all(self, tenant: str, events: int) -> float:
        """Count all of a request's events and return 0, or count none and return the seconds to wait.

        A request that is larger than the burst needs a full bucket, and leaves a debt.
        """
        if not (bucket := self._bucket(tenant)):
            return 0
        with self.store.transaction() as transaction:
            tokens = buckets.lock(transaction, [bucket], self.clock())[tenant]
            if not (seconds := tokens.seconds_until(min(events, bucket.size))):
                tokens.left -= events
                buckets.save(transaction, [tokens])
        return seconds

    def seconds_to_wait(self, tenant: str) -> float:
        if not (bucket := self._bucket(tenant)):
            return 0
        with self.store.reading() as transaction:
            return buckets.read(transaction, [bucket], self.clock())[tenant].seconds_until()

    def _bucket(self, tenant: str) -> Bucket | None:
        if not (limit := self.contract_cache.tenant(tenant).rate_limit):
            return None
        return Bucket(tenant, limit.burst or max(1, _SECONDS_OF_BURST * limit.per_second), limit.per_second)

"""Each job's tally. Whoever gives a job's flow a status locks the tally, as the last lock of that transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.jobs import JobKey
from airlock.domain.codec import decode, encode
from airlock.domain.flow import Flow
from airlock.domain.tally import Tally

_KEY = "tenant name"


class Changes(defaultdict[JobKey, Tally]):
    """What one transaction adds to tallies."""

    def __init__(self) -> None:
        super().__init__(Tally)

    def count(self, flow: Flow, change: int) -> None:
        if flow.job:
            self[flow.tenant, flow.job.name].count(flow, change)

    def move(self, before: Flow, after: Flow) -> None:
        """For a flow that has a new record."""
        if before.job:
            tally = self[before.tenant, before.job.name]
            tally.count(before, -1)
            tally.count(after, 1)
            tally.charge(after, before.recorded_usd)

    def restore(self, later: Flow, recorded_usd: float) -> None:
        """For a flow that a restored store has in an earlier state. Counts are made afresh when recovery ends."""
        if later.job:
            self[later.tenant, later.job.name].charge(later, recorded_usd)


def read(transaction: Transaction, keys: Iterable[JobKey]) -> defaultdict[JobKey, Tally]:
    sql = "SELECT tenant, name, tally FROM job_tallies WHERE (tenant, name) IN (SELECT * FROM batch)"
    return defaultdict(Tally, {(t, name): decode(tally, Tally) for t, name, tally in transaction.over(keys, _KEY, sql)})


def of(transaction: Transaction, tenant: str, name: str) -> Tally:
    return read(transaction, [(tenant, name)])[tenant, name]


def add(transaction: Transaction, changes: Mapping[JobKey, Tally]) -> dict[JobKey, Tally]:
    """Returns the tallies as they now are."""
    sql = """
        INSERT INTO job_tallies (tenant, name, tally) SELECT tenant, name, '{}' FROM batch WHERE true
        ON CONFLICT (tenant, name) DO UPDATE SET tally = job_tallies.tally RETURNING tenant, name, tally
    """
    tallies = {(t, name): decode(tally, Tally) for t, name, tally in transaction.over(changes, _KEY, sql)}
    for key, tally in tallies.items():
        tally.add(changes[key])
    save(transaction, tallies)
    return tallies


def save(transaction: Transaction, tallies: Mapping[JobKey, Tally]) -> None:
    sql = """
        INSERT INTO job_tallies (tenant, name, tally) SELECT * FROM batch WHERE true
        ON CONFLICT (tenant, name) DO UPDATE SET tally = excluded.tally
    """
    transaction.over(((*key, encode(tally).decode()) for key, tally in tallies.items()), f"{_KEY} tally", sql)


def remove(transaction: Transaction, keys: Iterable[JobKey]) -> None:
    transaction.over(keys, _KEY, "DELETE FROM job_tallies WHERE (tenant, name) IN (SELECT * FROM batch)")

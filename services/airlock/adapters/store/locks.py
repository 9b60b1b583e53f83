"""Locks on facts, which keep a check true from the executor's last read until its act has ended.

Which facts a flow reads is known only once it has read them, so the lock is taken afterwards, in its claim. That is
as good as taking it before, provided that nobody has released it in between. Each release therefore counts up the
tenant's version, and the executor notes that version before it reads.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import delete, select, text, tuple_

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import locks
from airlock.domain.claim import Inherited, Lock
from airlock.domain.clock import to_micros
from airlock.domain.flow import Flow
from airlock.domain.grouping import grouped

_REMEMBERED_FOR = timedelta(hours=1)


class Versions(NamedTuple):
    """Tenants' versions, from just before facts were read."""

    of: Mapping[str, int]
    at: datetime


class Holder(NamedTuple):
    name: str
    """A DFID or, for a lock that a child or a step has inherited, its DFID, a slash and that of the taker."""
    is_exclusive: bool
    released: int | None = None
    until: int | None = None
    """Only for a lock that outlasts its release, so that clocks matter nowhere else."""

    @property
    def dfid(self) -> str:
        return self.name.partition("/")[0]

    @property
    def taker(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def is_inherited(self) -> bool:
        return "/" in self.name


def locks_of(flow: Flow) -> tuple[Lock, ...]:
    claim = flow.workflow_run.claim if flow.workflow_run else flow.claim
    return claim.locks if claim else ()


def versions(transaction: Transaction, tenants: Collection[str], now: datetime) -> Versions:
    sql = "SELECT tenant, version FROM lock_versions WHERE tenant IN (SELECT t FROM batch)"
    return Versions(dict(transaction.over(((tenant,) for tenant in tenants), "t", sql)), now)


class LockTable:
    """The locks that these flows want. No other claim can take one of their tenants' until the transaction ends."""

    def __init__(self, transaction: Transaction, flows: Sequence[Flow], seen: Versions, now: datetime) -> None:
        self._seen, self._now = seen, now
        wanting = [flow for flow in flows if locks_of(flow)]
        _count_up(transaction, {flow.tenant for flow in wanting}, by=0)
        self._holders = holders(transaction, {lock.key for flow in wanting for lock in locks_of(flow)})

    def conflict(self, flow: Flow, ended: Collection[str]) -> tuple[Lock, Holder] | None:
        """A lock that is in the way, or was since the flow read its fact. Acts in `ended` ended before that read."""
        family = {flow.dfid, flow.parent if flow.is_a_workflow_step else None}
        family.update(each.root for each in _generations(flow))
        is_long_ago = self._now - self._seen.at > _REMEMBERED_FOR / 2
        for lock in locks_of(flow):
            for holder in self._holders[lock.key]:
                if holder.taker in family or holder.name in ended:
                    continue
                if not (lock.is_exclusive or holder.is_exclusive):
                    continue
                if self._was_held_since_the_read(holder, flow.tenant) if lock.name else is_held(holder, self._now):
                    return lock, holder
            if is_long_ago and lock.name:  # a release may have been forgotten
                return lock, Holder("", lock.is_exclusive, released=0, until=0)
        return None

    def _was_held_since_the_read(self, holder: Holder, tenant: str) -> bool:
        return is_held(holder, self._seen.at) or (holder.released or 0) > self._seen.of.get(tenant, 0)

    def reserve(self, flow: Flow) -> None:
        for lock in locks_of(flow):
            self._holders[lock.key].append(Holder(flow.dfid, lock.is_exclusive))


def is_held(holder: Holder, now: datetime) -> bool:
    return holder.released is None or (holder.until or 0) > to_micros(now)


def sole_heirs(held: Sequence[Holder]) -> list[str]:
    """The DFIDs that have inherited this lock from every flow that has taken it, and so need not wait for it."""
    everyone = {each.taker for each in held}
    heirs = grouped((each for each in held if each.is_inherited), lambda each: each.dfid)
    return [dfid for dfid, own in heirs.items() if len(own) == len(everyone)]


def holders(transaction: Transaction, keys: Iterable[str]) -> dict[str, list[Holder]]:
    found = defaultdict(list)
    sql = "SELECT lock_key, dfid, is_exclusive, released, CASE WHEN lingers THEN until END FROM locks"
    sql += " WHERE lock_key IN (SELECT k FROM batch)"
    for key, *holder in transaction.over(((key,) for key in keys), "k", sql):
        found[key].append(Holder(*holder))
    return found


def take(transaction: Transaction, claimed: Sequence[Flow], now: datetime) -> None:
    rows = [(lock.key, flow.dfid, int(lock.is_exclusive)) for flow in claimed for lock in locks_of(flow)]
    # An exclusive lock will be released at a higher version than those before it, so they need not be remembered.
    # An inherited one cannot stand in for them, since the taker's family does not wait for it.
    ended = "DELETE FROM locks WHERE until <= :now AND lock_key IN (SELECT k FROM batch)"
    transaction.over({(key,) for key, _, is_exclusive in rows if is_exclusive}, "k", ended, now=to_micros(now))
    _insert(transaction, rows)


def inherit(transaction: Transaction, children: Iterable[Flow]) -> None:
    """Each child or step keeps these until its final status, through a review too."""
    rows = sorted((lock.key, name, int(lock.is_exclusive)) for child in children for lock, name in inherited_by(child))
    # A flow in an earlier format may list a lock twice. The exclusive one sorts last, and wins.
    _insert(transaction, list({row[:2]: row for row in rows}.values()))


def inherited_by(flow: Flow) -> list[tuple[Lock, str]]:
    """Each lock with its holder's name."""
    return [(lock, f"{flow.dfid}/{each.root}") for each in _generations(flow) for lock in each.locks]


def inheritance_of(transaction: Transaction, dfids: Collection[str]) -> dict[str, Inherited]:
    """What each of these flows keeps, by the table alone. It reads the whole table."""
    sql = "SELECT lock_key, dfid, is_exclusive FROM locks WHERE released IS NULL AND dfid LIKE '%/%' ORDER BY lock_key"
    found = dict[str, Inherited]()
    for name, rows in grouped(transaction.connection.execute(text(sql)) if dfids else (), attrgetter("dfid")).items():
        dfid, taker = name.split("/")
        if dfid in dfids:
            kept = tuple(Lock(row.lock_key, bool(row.is_exclusive)) for row in rows)
            found[dfid] = Inherited(taker, kept, found.get(dfid))
    return found


def release_inherited(transaction: Transaction, ended: Iterable[Flow], now: datetime) -> set[str]:
    """Returns the keys of the locks."""
    rows = {(lock.key, name, flow.tenant, to_micros(now)) for flow in ended for lock, name in inherited_by(flow)}
    release_rows(transaction, list(rows), now)
    return {key for key, *_ in rows}


def _generations(flow: Flow) -> list[Inherited]:
    return flow.inherited.generations() if flow.inherited else []


def _insert(transaction: Transaction, rows: Sequence[tuple[str, str, int]]) -> None:
    sql = """
        INSERT INTO locks (lock_key, dfid, is_exclusive) SELECT k, d, x = 1 FROM batch WHERE true
        ON CONFLICT (lock_key, dfid) DO UPDATE SET is_exclusive = excluded.is_exclusive, released = NULL, until = NULL
    """
    transaction.over(rows, "k d x:int", sql)


def release(transaction: Transaction, ending: Sequence[tuple[Flow, datetime]], now: datetime) -> None:
    """Each flow comes with the time at which its locks end."""
    rows = [(lock.key, flow.dfid, flow.tenant, to_micros(at)) for flow, at in ending for lock in locks_of(flow)]
    release_rows(transaction, rows, now)


def release_rows(transaction: Transaction, rows: Sequence[tuple[str, str, str, int]], now: datetime) -> None:
    """Each has a key, a DFID, a tenant and an end."""
    _count_up(transaction, {tenant for _, _, tenant, _ in rows}, by=1)
    shared = """
        DELETE FROM locks WHERE NOT is_exclusive AND (lock_key, dfid) IN (SELECT k, d FROM batch WHERE u <= :now)
    """
    transaction.over(rows, "k d t u:int", shared, now=to_micros(now))
    sql = """
        UPDATE locks SET released = (SELECT version FROM lock_versions WHERE tenant = t), until = u,
            lingers = u > :now
        FROM batch WHERE lock_key = k AND dfid = d AND (released IS NULL OR until > u)
    """
    transaction.over(rows, "k d t u:int", sql, now=to_micros(now))


def forget(now: datetime, transaction: Transaction, limit: int) -> int:
    key = tuple_(locks.c.lock_key, locks.c.dfid)
    old = select(*key.clauses).where(locks.c.until < to_micros(now - _REMEMBERED_FOR)).limit(limit)
    return transaction.connection.execute(delete(locks).where(key.in_(old.with_for_update(skip_locked=True)))).rowcount


def _count_up(transaction: Transaction, tenants: Collection[str], by: int) -> None:
    sql = f"""
        INSERT INTO lock_versions (tenant, version) SELECT t, {by} FROM batch WHERE true
        ON CONFLICT (tenant) DO UPDATE SET version = lock_versions.version + {by}
    """
    transaction.over(((tenant,) for tenant in tenants), "t", sql)

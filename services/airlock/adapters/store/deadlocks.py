"""Finds flows that wait for each other. One of them has inherited a lock, since no other keeps one as it waits."""

from collections.abc import Collection, Mapping
from datetime import datetime

from airlock.adapters.store import locks, order, waiting
from airlock.adapters.store.database import Transaction
from airlock.domain.flow import Flow


class WaitsFor:
    """Who waits for whom: a flow for a key, and a key for its head or its holders. Each is read once, if needed."""

    def __init__(self, transaction: Transaction, blocked_by: Mapping[str, str], now: datetime) -> None:
        """`blocked_by` has the keys of the flows at hand, for which the store is out of date."""
        self._transaction, self._now = transaction, now
        self._key_of: dict[str, str | None] = dict(blocked_by)
        self._holders: dict[str, list[locks.Holder]] = {}

    def deadlocked_with(self, flow: Flow) -> str | None:
        """A flow that waits for this one, and that this one waits for, directly or through others."""
        seen = last = {flow.dfid}
        while last:
            awaited = self._awaited_by(last)
            if waiters := [dfid for dfid, others in awaited.items() if flow.dfid in others]:
                return min(waiters)
            last = set[str]().union(*awaited.values()) - seen
            seen = seen | last
        return None

    def remove(self, flow: Flow) -> None:
        """It no longer waits."""
        self._key_of[flow.dfid] = None

    def _awaited_by(self, dfids: Collection[str]) -> dict[str, set[str]]:
        unknown = [dfid for dfid in dfids if dfid not in self._key_of]
        self._key_of |= dict.fromkeys(unknown) | waiting.keys_awaited(self._transaction, unknown)
        keys = {dfid: key for dfid in dfids if (key := self._key_of[dfid])}
        self._read(set(keys.values()) - self._holders.keys())
        return {dfid: _outside_the_family(dfid, self._holders[key]) for dfid, key in keys.items()}

    def _read(self, keys: Collection[str]) -> None:
        heads, holders = order.heads(self._transaction, keys), locks.holders(self._transaction, keys)
        for key in keys:
            held = [each for each in holders[key] if locks.is_held(each, self._now)]
            self._holders[key] = [locks.Holder(heads[key], is_exclusive=True)] if key in heads else held


def _outside_the_family(dfid: str, holders: list[locks.Holder]) -> set[str]:
    """A flow does not wait for those that have inherited the lock together with it."""
    takers = {each.taker for each in holders if each.dfid == dfid}
    return {each.dfid for each in holders if each.taker not in takers}

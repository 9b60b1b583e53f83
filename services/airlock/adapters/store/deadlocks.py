"""Finds flows that wait for each other. One of them has inherited a lock, since no other keeps one as it waits."""

from collections.abc import Collection, Mapping
from datetime import datetime

from airlock.adapters.store import locks, order, waiting
from airlock.adapters.store.database import Transaction
from airlock.domain.flow import Flow


class WaitsFor:
    """Who waits for whom: a flow for a key, a key for its head or holders, and a parent for its step or children."""

    def __init__(self, transaction: Transaction, blocked_by: Mapping[str, str], now: datetime) -> None:
        """`blocked_by` has the keys of the flows at hand, for which the store is out of date."""
        self._transaction, self._now = transaction, now
        self._key_of: dict[str, str | None] = dict(blocked_by)
        self._holders: dict[str, list[locks.Holder]] = {}
        self._children: dict[str, set[str]] = {}

    def deadlocked_with(self, flow: Flow) -> str | None:
        """A flow that waits for this one, and that this one waits for, directly or through others."""
        seen = last = {flow.dfid}
        while last:
            awaited = self._awaited_by(last)
            if flow.dfid in awaited:  # a step shares its workflow's place in line, and so never waits for it
                awaited[flow.dfid] -= {flow.parent}
            if waiters := [dfid for dfid, others in awaited.items() if flow.dfid in others]:
                return min(waiters)
            last = set[str]().union(*awaited.values()) - seen
            seen = seen | last
        return None

    def all_awaited_by(self, dfid: str) -> set[str]:
        """Directly or through others."""
        seen, last = set[str](), {dfid}
        while last := set[str]().union(*self._awaited_by(last).values()) - seen:
            seen |= last
        return seen

    def remove(self, flow: Flow) -> None:
        """It no longer waits."""
        self._key_of[flow.dfid] = None

    def _awaited_by(self, dfids: Collection[str]) -> dict[str, set[str]]:
        unknown = [dfid for dfid in dfids if dfid not in self._key_of]
        self._key_of |= dict.fromkeys(unknown) | waiting.keys_awaited(self._transaction, unknown)
        if others := [dfid for dfid in unknown if not self._key_of[dfid]]:
            self._children |= {
                each.dfid: _children_awaited(each) for each in waiting.flows_of(self._transaction, others)
            }
        keys = {dfid: key for dfid in dfids if (key := self._key_of[dfid])}
        self._read(set(keys.values()) - self._holders.keys())
        parents = {dfid: self._children[dfid] for dfid in dfids if dfid in self._children}
        return parents | {dfid: _outside_the_family(dfid, self._holders[key]) for dfid, key in keys.items()}

    def _read(self, keys: Collection[str]) -> None:
        heads, holders = order.heads(self._transaction, keys), locks.holders(self._transaction, keys)
        for key in keys:
            held = [each for each in holders[key] if locks.is_held(each, self._now)]
            self._holders[key] = [locks.Holder(heads[key], is_exclusive=True)] if key in heads else held


def _children_awaited(flow: Flow) -> set[str]:
    steps = (each.child for each in flow.steps[-1:] if each.child and each.outcome == "waiting")
    return {*steps, *(flow.awaited_children or ())}


def _outside_the_family(dfid: str, holders: list[locks.Holder]) -> set[str]:
    """A flow does not wait for those that have inherited the lock together with it."""
    takers = {each.taker for each in holders if each.dfid == dfid}
    return {each.dfid for each in holders if each.taker not in takers}

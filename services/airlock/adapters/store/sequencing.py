"""The part of a claim that admits a flow only in its turn: after those ahead of it, and with the locks on its facts."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec.structs import replace

from airlock.adapters.store import flows, locks, order
from airlock.adapters.store.blocked import Blocked, Waits
from airlock.adapters.store.child_lines import lines_of_children
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.turns import with_passing_lock
from airlock.domain.flow import Flow
from airlock.domain.grouping import grouped
from airlock.domain.status import Reason, Refusal
from airlock.domain.steps import Step, Stop


class Line:
    """The order of one batch's flows. They must come in the order of their positions."""

    def __init__(self, transaction: Transaction, batch: Sequence[Flow], ended: Collection[str] = ()) -> None:
        """`ended` has the flows whose acts have ended, though the store does not know yet."""
        self._ahead, self._ended = order.just_ahead(transaction, batch), ended
        self._admitted: dict[str, Flow] = {}

    def ahead_of(self, flow: Flow) -> str | None:
        """The DFID that it has to wait for. It need not wait for one that it can follow in the same transaction."""
        if (ahead := self._ahead.get(order.row_of(flow))) is None or ahead in self._ended:
            return None
        return None if ahead in self._admitted and _can_follow(self._admitted[ahead], flow) else ahead

    def admit(self, flow: Flow) -> None:
        self._admitted[flow.dfid] = flow


def _lines_awaited(flow: Flow) -> tuple[str, ...]:
    """One that keeps locks already must not wait."""
    return () if flow.inherited else lines_of_children(flow)


def _can_follow(earlier: Flow, later: Flow) -> bool:
    """Inline actions of one kind, on one database, run in the order given, and none is left for later alone."""
    one, other = earlier.claim, later.claim
    if not (one and other and earlier.order) or earlier.order.waits_for_review:
        return False
    if (one.children and one.children.waits) or _lines_awaited(later):
        return False
    if one.target or other.target or one.workflow or other.workflow or bool(one.children) != bool(other.children):
        return False
    return (one.effect and one.effect.database) == (other.effect and other.effect.database)


class Sequencer:
    def __init__(
        self,
        transaction: Transaction,
        batch: Sequence[Flow],
        seen: locks.Versions,
        ended: Collection[str],
        now: datetime,
    ) -> None:
        self._transaction, self._ended, self._now = transaction, ended, now
        keys = Counter(flow.order.key for flow in batch if flow.order)
        # If a flow turned out to be a copy only later, the one that follows it here would pass the real one.
        # All are locked, in one order, since a part of them could deadlock with another executor's copies.
        needs_locking = any(locks.locks_of(f) or (f.order and keys[f.order.key] > 1) for f in batch)
        self.copies = flows.moved_on(transaction, batch if needs_locking else (), lock=True)
        self._line = Line(transaction, batch, ended)
        reviewed = grouped(order.reviewed(transaction, keys), lambda row: row.key)
        self.flows = [_with_lock_if_reviewed(f, reviewed.get(f.order.key, ())) if f.order else f for f in batch]
        """The batch, with all the locks that each flow needs."""
        self._locks = locks.LockTable(transaction, self.flows, seen, now)
        # Read again now that no flow can release its lock, and so overtake one of these unseen.
        self._overtaken = {row.dfid: row.overtaken_by for row in order.reviewed(transaction, reviewed)}
        self._heads = order.heads(transaction, {key for flow in batch for key in _lines_awaited(flow)})
        self._blocked: list[Blocked] = []

    def ahead_of(self, flow: Flow) -> str | None:
        return self._line.ahead_of(flow) if flow.order else None

    def is_blocked(self, flow: Flow) -> bool:
        """If it is, `waits` will have its step."""
        if flow.order and (ahead := self.ahead_of(flow)):
            self._blocked.append(Blocked(flow, flow.order.key, ahead))
        elif conflict := self._locks.conflict(flow, self._ended):
            lock, holder = conflict
            self._blocked.append(Blocked(flow, lock.key, holder.dfid, lock, holder))
        elif busy := [key for key in _lines_awaited(flow) if key in self._heads]:
            self._blocked.append(Blocked(flow, busy[0], self._heads[busy[0]], is_for_a_child=True))
        else:
            return False
        return True

    def overtaken(self, flow: Flow) -> Stop | None:
        if not (flow.order and (by := self._overtaken.get(order.row_of(flow)))) or flow.order.was_overtaken:
            return None
        detail = f"A later event with its key overtook it while it waited: {by}. Approve it again to run it anyway."
        return Stop(replace(flow, order=replace(flow.order, was_overtaken=True)), Refusal(Reason.STALE_CONTEXT, detail))

    def admit(self, flow: Flow) -> None:
        self._line.admit(flow)
        self._locks.reserve(flow)

    def waits(self) -> list[Step]:
        """The steps of the flows that were blocked."""
        return Waits(self._transaction, self._blocked, self._now).steps() if self._blocked else []


def _with_lock_if_reviewed(flow: Flow, reviewed: Sequence[order.Reviewed]) -> Flow:
    """With the lock that it needs if it, or a flow ahead of it, has been with a person.

    A child may have been let ahead of a flow whose call got no answer, and must give that time to land too.
    """
    is_past_any = flow.inherited and any(row.state == order.ASIDE for row in reviewed)
    if not (flow.claim and (is_past_any or any(row.position <= order.position_of(flow) for row in reviewed))):
        return flow
    return with_passing_lock(flow, is_exclusive=any(row.dfid == order.row_of(flow) for row in reviewed))

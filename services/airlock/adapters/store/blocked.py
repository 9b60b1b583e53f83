"""What becomes of a flow whose turn has not come: whether it is held, and when it looks again."""

import random
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from airlock.adapters.store import alerts, flows, jobs, locks, order, waiting
from airlock.adapters.store.child_lines import has_any_behind, let_ahead
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.deadlocks import WaitsFor
from airlock.adapters.store.turns import NOTICED_WITHIN
from airlock.domain.alert import Alert
from airlock.domain.claim import Lock
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.flow import Flow
from airlock.domain.status import FINAL, Reason, Refusal, Stage, Status
from airlock.domain.steps import Queue, Step, Stop, Wait

_SOONEST_POLL = timedelta(seconds=0.1)
_SOONEST_RECHECK = timedelta(seconds=2)
_RECHECK_WHEN_HELD = timedelta(seconds=30)
_JITTER_SECONDS = 1, 20
_LATEST_RECHECK = timedelta(minutes=10)
_LOST_AFTER = timedelta(minutes=5)
_MAY_BE_DEADLOCKED_AFTER = timedelta(minutes=1)


class Blocked(NamedTuple):
    flow: Flow
    key: str
    """The order key, or the lock's key, that it waits for."""
    dfid: str
    """Of the flow that is in its way."""
    lock: Lock | None = None
    holder: locks.Holder | None = None
    is_for_a_child: bool = False
    """It is a hand-over, and the order key is its child's."""

    @property
    def behind(self) -> str | None:
        """The key that wakes it. A line wakes only its own flows, so a hand-over polls."""
        return None if self.is_for_a_child else self.key


class Waits:
    def __init__(self, transaction: Transaction, blocked: Sequence[Blocked], now: datetime) -> None:
        self._transaction, self._blocked, self._now = transaction, blocked, now
        self._heads = heads = order.heads(transaction, {each.key for each in blocked if not each.lock})
        self._rows = flows.look_up(transaction, [*heads.values(), *(each.dfid for each in blocked)])
        self._in_line = in_line = {each.flow.dfid: each.dfid for each in blocked if not each.lock}
        self._asleep = waiting.asleep(transaction, {*in_line.values(), *heads.values()} - in_line.keys(), now)
        self._paused = jobs.paused_among(transaction, map(self._first, blocked))
        self._lost = self._unseen_heads()
        self._graph = WaitsFor(transaction, blocked_by={b.flow.dfid: b.key for b in blocked}, now=now)

    def steps(self) -> list[Step]:
        return list(map(self._step, self._blocked))

    def _first(self, blocked: Blocked) -> str:
        """The head of the line, or the holder of the lock."""
        return self._heads.get(blocked.key, blocked.dfid)

    def _step(self, blocked: Blocked) -> Step:
        flow, first, holder = blocked.flow, self._first(blocked), blocked.holder
        row = self._rows.get(first)
        if row is None or row.status in FINAL or (holder and not locks.is_held(holder, self._now)):
            self._clear(blocked)
            return wait_unclaimed(flow, self._now, blocked.behind)
        if ahead := self._let_ahead(blocked):
            return wait_unclaimed(ahead, self._now, blocked.behind)
        # The flow in its way may be waiting for a lock that this one has inherited.
        if flow.inherited and self._now - flow.trail[0].at > _MAY_BE_DEADLOCKED_AFTER:
            return self._broken_off(blocked) or self._held(blocked, self._why_stuck(blocked, row))
        is_still_held = flow.reason is Reason.ORDER_WAITING and not self._is_next(blocked)
        if (why := self._why_stuck(blocked, row)) or first in self._lost or is_still_held:
            return self._held(blocked, why)
        return wait_unclaimed(flow, self._now + self._pause(blocked), blocked.behind)

    def _why_stuck(self, blocked: Blocked, row: flows.FlowRow) -> str | None:
        first, is_stuck = row.dfid, row.status in (Status.HELD, Status.ESCALATED)
        if row.reason == Reason.ORDER_WAITING:  # a flow keeps that reason after its turn has come
            is_stuck = self._asleep.get(first) is Queue.HELD or bool(blocked.holder and blocked.holder.is_inherited)
        if is_stuck:
            return f"{first} is {row.status} ({row.reason})"
        return f"{first} is of the job {self._paused[first]}, which is paused" if first in self._paused else None

    def _is_next(self, blocked: Blocked) -> bool:
        """Only the next flow in line looks again soon. If all did, a long line would leave no time for its head."""
        if blocked.lock or blocked.dfid == self._first(blocked):
            return True
        return not (blocked.dfid in self._in_line or blocked.dfid in self._asleep)

    def _pause(self, blocked: Blocked) -> timedelta:
        waited = self._now - _as_granted(blocked.flow).trail[-1].at
        if blocked.is_for_a_child:
            return min(max(waited / 10, _SOONEST_POLL), _SOONEST_RECHECK)
        if self._is_next(blocked) or blocked.flow.inherited:
            return min(max(waited, _SOONEST_RECHECK), NOTICED_WITHIN)
        return _LATEST_RECHECK

    def _held(self, blocked: Blocked, why: str | None) -> Stop:
        flow, holder = blocked.flow, blocked.holder
        until = self._now + (_RECHECK_WHEN_HELD if self._is_next(blocked) else _LATEST_RECHECK)
        if flow.inherited:
            # A held flow shows no key while it looks again. Two that always looked together would hide their deadlock.
            until += timedelta(seconds=random.uniform(*_JITTER_SECONDS))
        until = min(until, from_micros(holder.until)) if holder and holder.until else until
        refusal = Refusal(Reason.ORDER_WAITING, _detail(blocked, why or f"{self._first(blocked)} has not ended"))
        is_slow = bool(flow.claim and flow.claim.target)
        return Stop(_as_granted(flow), refusal, until=until, behind=blocked.behind, is_slow=is_slow)

    def _let_ahead(self, blocked: Blocked) -> Flow | None:
        """A child at its new place, if the head of its line waits for it or for a child behind it."""
        flow = blocked.flow
        if not flow.inherited or flow.is_a_workflow_step or blocked.lock:
            return None
        has_been_moved = (head := self._first(blocked)) == flow.dfid
        if has_been_moved or self._graph.deadlocked_with(flow):
            return let_ahead(self._transaction, flow)
        awaited = self._graph.all_awaited_by(head)
        is_in_a_deadlock = head in awaited and has_any_behind(self._transaction, flow, awaited)
        return let_ahead(self._transaction, flow) if is_in_a_deadlock else None

    def _broken_off(self, blocked: Blocked) -> Stop | None:
        """In a deadlock a step fails, so that its workflow can end. A child that cannot pass is left to a person."""
        if not (other := self._graph.deadlocked_with(flow := blocked.flow)):
            return None
        why = f"{flow.dfid} and {other} wait for each other"
        if flow.is_a_workflow_step:
            self._graph.remove(flow)
            return Stop(flow, Refusal(Reason.STALE_CONTEXT, _detail(blocked, why)))
        self._alert(flow, f"{why}, and each would have to give up a lock or its place. Cancel one of them.")
        return self._held(blocked, why)

    def _unseen_heads(self) -> set[str]:
        """The first flows of lines that have waited for long, if the store has never seen them. Each gets an alert."""
        waited_long = (each for each in self._blocked if self._now - _in_line_since(each.flow) > _LOST_AFTER)
        behind = {self._heads[each.key]: each.flow for each in waited_long if each.key in self._heads}
        unseen = {first: flow for first, flow in behind.items() if first in self._rows and not self._rows[first].status}
        in_the_store = waiting.flows_of(self._transaction, unseen) if unseen else []
        for dfid in sorted(lost := unseen.keys() - {flow.dfid for flow in in_the_store}):
            detail = (
                f"Flows wait behind {dfid}, which was accepted and has not been seen since. If a topic has lost it, "
                f"publish its event again, or give up its place with `airlock decisions cancel {dfid}`."
            )
            self._alert(unseen[dfid], detail)
        return lost

    def _alert(self, flow: Flow, detail: str) -> None:
        alert = Alert(kind="order.stuck", at=self._now, tenant=flow.tenant, agent=flow.agent, detail=detail)
        alerts.emit_once(self._transaction, alert, flow.agent)

    def _clear(self, blocked: Blocked) -> None:
        """A flow that was erased, or was finished by a copy that lacked its place, leaves its rows behind."""
        if blocked.holder:
            row = blocked.key, blocked.holder.name, blocked.flow.tenant, to_micros(self._now)
            locks.release_rows(self._transaction, [row], self._now)
        else:
            order.remove_stray(self._transaction, blocked.key, self._first(blocked))


def _in_line_since(flow: Flow) -> datetime:
    return from_micros(flow.order.position) if flow.order else flow.arrived


def _detail(blocked: Blocked, why: str) -> str:
    if blocked.lock and blocked.lock.name:
        which = f"has read facts.{blocked.lock.name} with the same values"
    else:
        which = "has its child's order key" if blocked.is_for_a_child else "has the same order key"
    return f"It waits its turn behind {blocked.dfid}, which {which}; {why}."


def wait_unclaimed(flow: Flow, until: datetime, key: str | None = None) -> Wait:
    """It keeps its grant, and is checked again when its turn comes."""
    return Wait(_as_granted(flow), Queue.ACTION if flow.claim and flow.claim.target else Queue.TURN, until, behind=key)


def _as_granted(flow: Flow) -> Flow:
    assert flow.grant
    grant = replace(flow.grant, version=flow.version) if flow.grant.version is None else flow.grant
    trail = flow.trail[:-1] if flow.trail[-1].stage == Stage.EXECUTOR else flow.trail
    return replace(flow, claim=None, grant=grant, trail=trail)

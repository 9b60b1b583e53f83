"""Makes a batch's steps durable, in one transaction."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from uuid import uuid4

from airlock.flow.clock import Clock
from airlock.flow.courses import as_workflows_have_it, told
from airlock.flow.flow import Flow, latest_copies
from airlock.flow.message import INBOX, Channel, Message, encode
from airlock.flow.record import Record
from airlock.flow.status import Reviewer, Stage
from airlock.flow.steps import Defer, Done, Forward, Queue, Step, Stop, Wait
from airlock.flow.transitions import Transition, transition
from airlock.store import breakers, caps, flows, once, waiting
from airlock.store.database import Store, Transaction
from airlock.store.waiting import Lease


@dataclass(frozen=True)
class Result:
    """What a stage made of a batch."""

    steps: Sequence[Step] = ()
    lease: Lease | None = None
    """The waiting rows that these steps bring to an end."""
    unreadable: Sequence[Message] = ()


@dataclass(frozen=True)
class Dispatch:
    """What is left to do: send the messages, then finish the outbox row that keeps them safe until then."""

    messages: list[Message]
    outbox: Lease | None = None
    records: list[Record] = field(default_factory=list)


class Journal:
    def __init__(
        self, store: Store, clock: Clock, lease: timedelta, stakes: Callable[[Flow], float] = lambda _: 0
    ) -> None:
        self._stakes = stakes
        self._store = store
        self._clock = clock
        self.lease_time = lease

    def record(self, stage: Stage, result: Result) -> Dispatch:
        """Apply the steps. Those of a copy, or of a lease that was lost, change nothing and send nothing."""
        steps = result.steps
        if not (result.lease or result.unreadable) and all(type(step) is Forward for step in steps):
            return Dispatch(_forwards(steps))
        with self._store.transaction() as transaction:
            if result.lease and (lost := waiting.finish(transaction, result.lease)):
                steps = [step for step in steps if step.flow.dfid not in lost]
            if result.unreadable:
                waiting.keep(transaction, Queue.UNREADABLE, result.unreadable, self._clock(), until=None)
            if result.lease:
                return self.write(transaction, stage, steps)
            dispatch = self.write(transaction, stage, [step for step in steps if type(step) is not Forward])
        # An offset that is not yet committed stands behind these, so they need no outbox.
        return replace(dispatch, messages=dispatch.messages + _forwards(steps))

    def write(self, transaction: Transaction, stage: Stage | Reviewer, steps: Sequence[Step]) -> Dispatch:
        """Apply steps that start in the store. All that they send is kept in the outbox until it is sent."""
        now = self._clock()
        records = _apply(transaction, stage, steps, now, self._stakes)
        owed = [
            Message(Channel.DECISIONS, r.tenant, r.dfid, encode(r), None, r.traceparent, decoded=r) for r in records
        ] + _forwards(steps)
        outbox = waiting.keep(transaction, Queue.OUTBOX, owed, now, now + self.lease_time) if owed else None
        return Dispatch(owed, outbox, records)

    def sent(self, outbox: Lease) -> None:
        with self._store.transaction() as transaction:
            waiting.finish(transaction, outbox)

    def lines_due(self, queue: Queue) -> list[str]:
        with self._store.reading() as transaction:
            return waiting.lines_due(transaction, queue, self._clock())

    def lease(self, queue: Queue, shares: Mapping[str, int], owner: str | None = None) -> Lease:
        with self._store.transaction() as transaction:
            now = self._clock()
            return waiting.lease(transaction, queue, shares, owner or uuid4().hex, now, now + self.lease_time)

    def renew(self, owner: str, rows: Collection[int]) -> None:
        with self._store.transaction() as transaction:
            waiting.renew(transaction, owner, rows, self._clock() + self.lease_time)


def _forwards(steps: Sequence[Step]) -> list[Message]:
    forwards = ((step.to, step.flow) for step in steps if type(step) is Forward)
    return [Message(INBOX[to], flow.tenant, flow.dfid, flow, None, flow.event.traceparent) for to, flow in forwards]


def _apply(
    transaction: Transaction,
    stage: Stage | Reviewer,
    steps: Sequence[Step],
    now: datetime,
    stakes: Callable[[Flow], float],
) -> list[Record]:
    stored = (as_workflows_have_it(step) for step in steps if not isinstance(step, Forward))
    changes = [(step, transition(step, stage, now)) for step in stored]
    behind_breakers = [(c.flow.tenant, c.flow.agent) for _, c in changes if c.queue is Queue.BREAKER]
    still_open = breakers.refusals(transaction, behind_breakers, lock=True)

    def due(change: Transition) -> datetime | None:
        # A reset that came after the stage looked has already released the others, and would miss this one.
        is_missed = change.queue is Queue.BREAKER and (change.flow.tenant, change.flow.agent) not in still_open
        return now if is_missed else change.due

    latest = latest_copies(change.flow for _, change in changes)
    won = flows.advance(transaction, latest, now)
    changes = [(step, c) for step, c in changes if c.flow.dfid in won and latest[c.flow.dfid] is c.flow]
    _give_back(
        transaction, [step.flow for step, _ in changes if isinstance(step, Stop | Done) and step.gives_back], now
    )
    waiting.park(transaction, [(c.flow, c.queue, due(c)) for _, c in changes if c.queue], now, stakes)
    records = [change.record for _, change in changes if change.record]
    born = (child for step, _ in changes if isinstance(step, Done | Wait) for child in step.children)
    family: list[Step] = [Defer(each, at_once=True, to=Stage.GATE if each.errand else Stage.ROUTER) for each in born]
    family += filter(None, (_tell_parent(transaction, c.record) for _, c in changes if c.record and c.flow.errand))
    return records + _apply(transaction, stage, family, now, stakes) if family else records


def _tell_parent(transaction: Transaction, child: Record) -> Step | None:
    """In the transaction that stores the child's status, so that no crash comes between the two."""
    parent = waiting.find(transaction, Queue.STEP, child.parent or "")
    if parent and parent.flow.steps[-1].child == child.dfid and (step := told(parent.flow, child)):
        return step if waiting.take(transaction, Queue.STEP, parent.flow.dfid) else None
    return None


def _give_back(transaction: Transaction, claimed: Sequence[Flow], now: datetime) -> None:
    """Free the keys and the shares of caps that these flows took, because they provably had no effect."""
    once.give_back(transaction, [(f.claim.once_key, f.dfid) for f in claimed if f.claim and f.claim.once_key])
    caps.Ledger(transaction, claimed, now).give_back(claimed)

"""Makes a batch's steps durable, in one transaction."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from operator import attrgetter
from typing import TypeVar
from uuid import uuid4

from airlock.adapters.store import (
    alerts,
    breaker_holds,
    breakers,
    child_lines,
    credit,
    fan_in,
    flows,
    holds,
    job_tallies,
    locks,
    order,
    parking,
    reversals,
    turns,
    unclaiming,
    waiting,
)
from airlock.adapters.store.action_rates import SHORT_WAIT
from airlock.adapters.store.batch_claims import BatchClaim, joined
from airlock.adapters.store.database import Store, Transaction
from airlock.adapters.store.guard import RestoreGuard
from airlock.adapters.store.holds import Failure
from airlock.adapters.store.renewal import LeaseRenewal
from airlock.adapters.store.waiting import Lease
from airlock.domain.alert import Alert
from airlock.domain.clock import Clock
from airlock.domain.codec import encode
from airlock.domain.errors import AirlockError, StaleStore
from airlock.domain.flow import Flow, latest_copies
from airlock.domain.grouping import grouped
from airlock.domain.message import INBOX, Channel, Message
from airlock.domain.record import Record
from airlock.domain.snapshot import History, Snapshot, snapshot_messages
from airlock.domain.status import REVIEW, Reviewer, Stage
from airlock.domain.steps import Done, Forward, Queue, Step, Stop, Wait
from airlock.domain.transitions import Transition, transition
from airlock.domain.workflow_runs import adjusted_for_workflow, after_child, begin_child

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class BatchResult:
    """What a stage made of a batch."""

    steps: Sequence[Step] = ()
    lease: Lease | None = None
    """The waiting rows that these steps bring to an end."""

    @property
    def only_forwards(self) -> bool:
        """The store then has nothing to record."""
        return not self.lease and all(type(step) is Forward for step in self.steps)


@dataclass(frozen=True)
class Dispatch:
    """What is left to do: send the messages, then finish the outbox row that keeps them safe until then."""

    messages: list[Message]
    outbox: Lease | None = None
    records: list[Record] = field(default_factory=list)


class Journal:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        lease: timedelta,
        stakes: Callable[[Flow], float] = lambda _: 0,
        history: History | None = None,
    ) -> None:
        self.stakes = stakes
        self.lease_time = lease
        self.clock = clock
        self.guard = RestoreGuard(store, history, clock)
        self.transaction = self.guard.transaction
        """Every transaction that admits, claims or moves a flow begins here."""
        self.renewing = LeaseRenewal(store, clock, lease).of
        self._store = store
        self._history = history

    def record(self, stage: Stage, result: BatchResult) -> Dispatch:
        """Apply the steps. Those of a copy, or of a lease that was lost, change nothing and send nothing."""
        return self.record_each(stage, [result])[0]

    def record_each(self, stage: Stage, results: Sequence[BatchResult]) -> list[Dispatch]:
        """In one transaction. If there are several, each is one tenant's, and gets an outbox row of its own."""
        if all(result.only_forwards for result in results):
            return [Dispatch(_forwards(result.steps)) for result in results]
        with _shared(self.transaction(), results) as transaction:
            lost, awaited = waiting.finish(transaction, *(result.lease for result in results if result.lease))
            stored = [
                [step for step in result.steps if step.flow.dfid not in lost]
                if result.lease
                # Forwards need no outbox: if they are lost, the uncommitted offset brings the batch again.
                else [step for step in result.steps if type(step) is not Forward]
                for result in results
            ]
            dispatches = self._write_each(transaction, stage, stored)
            # A flow that was woken for a lock may not have taken it. Those that go back to the gate still may.
            if awaited and any(type(step) is not Forward for result in results for step in result.steps):
                turns.wake(transaction, awaited, self.clock())
            # Nothing may fail after the commit: each lane would then store its batch again, alone.
            return [
                dispatch if result.lease else replace(dispatch, messages=dispatch.messages + _forwards(result.steps))
                for result, dispatch in zip(results, dispatches, strict=True)
            ]

    def write(self, transaction: Transaction, stage: Stage | Reviewer, steps: Sequence[Step]) -> Dispatch:
        """Apply steps that start in the store. All that they send is kept in the outbox until it is sent."""
        return self._write_each(transaction, stage, [steps])[0]

    def _write_each(
        self, transaction: Transaction, stage: Stage | Reviewer, batches: Sequence[Sequence[Step]]
    ) -> list[Dispatch]:
        now, steps = self.clock(), [step for batch in batches for step in batch]
        if stage == REVIEW:
            order.set_state(transaction, filter(turns.steps_aside, (each.flow for each in steps)), order.RETURNED)
        changes = _apply(transaction, stage, steps, now, self.stakes, counted := job_tallies.Changes())
        alerts.emit_for_holds(transaction, steps, (change.flow for change in changes), now)
        job_tallies.add(transaction, counted)
        tenants = [batch[0].flow.tenant if batch else "" for batch in batches]
        owed, records = [], []
        for batch, own in zip(batches, _shares(changes, attrgetter("flow.tenant"), tenants), strict=True):
            records.append([change.record for change in own if change.record])
            parked = (Snapshot(change.flow, now, change.queue, change.due) for change in own if change.queue)
            owed.append(self.copies(parked) + messages_of(records[-1]) + _forwards(batch))
        sending = self.send_later(transaction, *owed)
        return [replace(dispatch, records=own) for dispatch, own in zip(sending, records, strict=True)]

    def claim(self, asked: Sequence[tuple[BatchClaim, str]]) -> list[tuple[Lease, list[Step]]]:
        """Keep each owner's claimed flows in one leased row, so that a successor resumes them if the lease runs out.

        If there are several requests, each is one tenant's.
        """
        requests, owners = zip(*asked, strict=True)
        tenants = [request.granted[0].tenant for request in requests]
        with _shared(self.transaction(), asked) as transaction:
            claimed, refused = joined(requests).take(transaction, now := self.clock())
            messages = [Message(Channel.EXECUTOR, flow.tenant, flow.dfid, flow) for flow in claimed]
            batches = list(map(waiting.Batch, _shares(messages, attrgetter("tenant"), tenants), owners, tenants))
            leases = waiting.keep_each(transaction, Queue.CLAIM, batches, now, now + self.lease_time)
            return list(zip(leases, _shares(refused, attrgetter("flow.tenant"), tenants), strict=True))

    def release(self, lease: Lease) -> None:
        """Let a worker have these rows now. If that fails, it gets them when the lease runs out."""
        with suppress(AirlockError), self._store.transaction() as transaction:
            waiting.renew(transaction, {lease.owner: lease.rows}, until=self.clock())

    def copies(self, snapshots: Iterable[Snapshot] = (), retries: Iterable[bytes] = ()) -> list[Message]:
        """The messages that let waiting work outlast a restore. Without Kafka, only work of which no record tells."""
        if self._history is None:
            return []
        if self._history.has_snapshots:
            return snapshot_messages(snapshots, retries)
        return snapshot_messages(
            each for each in snapshots if each.queue is not Queue.CLAIM and _is_beyond_records(each.flow)
        )

    def send_later(self, transaction: Transaction, *batches: list[Message]) -> list[Dispatch]:
        now = self.clock()
        rows = waiting.keep_each(
            transaction, Queue.OUTBOX, list(map(waiting.Batch, batches)), now, now + self.lease_time
        )
        return [Dispatch(messages, row if messages else None) for messages, row in zip(batches, rows, strict=True)]

    def keep_forwards(self, transaction: Transaction, steps: Sequence[Step]) -> Lease | None:
        """For a caller who sends them itself."""
        return self.send_later(transaction, _forwards(steps))[0].outbox

    def sent(self, outbox: Lease | None, refused: Sequence[Message] = ()) -> None:
        """End the row. Messages that the bus refused stay in the outbox, each tenant's apart, to be tried again."""
        self.sent_each([(outbox, refused)])

    def sent_each(self, sends: Sequence[tuple[Lease | None, Sequence[Message]]]) -> list[None]:
        with _shared(self._store.transaction(), sends) as transaction:
            lost, awaited = waiting.finish(transaction, *(outbox for outbox, _ in sends if outbox))
            for outbox, refused in sends:
                if refused and not (outbox and any(message.key in lost for message in outbox.messages())):
                    for own in grouped(refused, attrgetter("tenant")).values():
                        waiting.put_off(transaction, Queue.OUTBOX, own, self.clock())
            turns.wake(transaction, awaited, self.clock())
        return [None] * len(sends)

    def hold(self, stage: Stage, failures: Sequence[Failure], as_bytes: bool = False) -> Dispatch:
        """Keep the messages on which a stage failed. With `as_bytes`, even flows are kept as they came."""
        with self.transaction() as transaction:
            steps, retries = holds.of_messages(transaction, stage, failures, self.clock(), as_bytes=as_bytes)
            dispatch = self.write(transaction, stage, steps)
        return replace(dispatch, messages=dispatch.messages + self.copies(retries=retries))

    def hold_rows(self, stage: Stage, owner: str, errors: Mapping[int, Exception]) -> Dispatch:
        """Hold the flows of the leased rows on which a worker failed."""
        with self.transaction() as transaction:
            rows = [(*row, errors[id]) for id, row in waiting.take_leased(transaction, owner, errors).items()]
            return self.write(transaction, stage, holds.of_rows(transaction, stage, rows, self.clock()))

    def alert_once(self, alert: Alert, subject: str) -> bool:
        with self._store.transaction() as transaction:
            return alerts.emit_once(transaction, alert, subject)

    def events_put_off(self, tenants: Collection[str]) -> dict[tuple[str, str], set[datetime]]:
        with self._store.reading() as transaction:
            return waiting.events_put_off(transaction, tenants)

    def lines_due(self, queue: Queue) -> list[str]:
        with self._store.reading() as transaction:
            return waiting.lines_due(transaction, queue, self.clock())

    def has_turns_soon(self) -> bool:
        with self._store.reading() as transaction:
            return waiting.has_turns_before(transaction, self.clock() + timedelta(seconds=SHORT_WAIT))

    def release_strays(self) -> None:
        with self.transaction() as transaction:
            breaker_holds.release_strays(transaction, self.clock())

    def awaits_credit(self, queue: Queue) -> bool:
        with self._store.reading() as transaction:
            return credit.is_about_to_return(transaction, queue, self.clock())

    def lease(self, queue: Queue, shares: Mapping[str, int], owner: str | None = None) -> Lease:
        begin = self._store.transaction if queue in (Queue.OUTBOX, Queue.ALERT) else self.transaction
        if queue is Queue.OUTBOX:
            # Alerts must go out from a stale store too. It is checked first, as its old records would hide newer ones.
            with suppress(StaleStore):
                self.guard.check()
        with begin() as transaction:
            now = self.clock()
            return waiting.lease(transaction, queue, shares, owner or uuid4().hex, now, now + self.lease_time)


def messages_of(records: Sequence[Record]) -> list[Message]:
    return [Message(Channel.DECISIONS, r.tenant, r.dfid, encode(r), None, r.traceparent, decoded=r) for r in records]


@contextmanager
def _shared(beginning: AbstractContextManager[Transaction], lanes: Sized) -> Iterator[Transaction]:
    """Several lanes must not wait long for a lock that only one of them needs."""
    with beginning as transaction:
        if len(lanes) > 1:
            transaction.wait_briefly_for_locks()
        yield transaction


def _shares(items: list[_Item], tenant_of: Callable[[_Item], str], tenants: Sequence[str]) -> list[list[_Item]]:
    """Each tenant's items. A batch that is stored alone may mix tenants, and gets all."""
    if len(tenants) == 1:
        return [items]
    by_tenant = grouped(items, tenant_of)
    assert by_tenant.keys() <= set(tenants)
    return [by_tenant.get(tenant, []) for tenant in tenants]


def _is_beyond_records(flow: Flow) -> bool:
    """Whether it has no record yet, or waits for its children or is waited for, which no record tells."""
    return not flow.seq or flow.is_awaited or flow.awaited_children is not None


def _forwards(steps: Sequence[Step]) -> list[Message]:
    forwards = ((step.to, step.flow) for step in steps if type(step) is Forward)
    return [Message(INBOX[to], flow.tenant, flow.dfid, flow, None, flow.event.traceparent) for to, flow in forwards]


def _apply(
    transaction: Transaction,
    stage: Stage | Reviewer,
    steps: Sequence[Step],
    now: datetime,
    stakes: Callable[[Flow], float],
    counted: job_tallies.Changes,
) -> list[Transition]:
    """Returns the changes that took effect, and counts those of jobs."""
    stored = (adjusted_for_workflow(step) for step in steps if not isinstance(step, Forward))
    changes = [(step, transition(step, stage, now)) for step in stored]
    still_held = breakers.still_holding(transaction, [c.flow for _, c in changes if c.queue is Queue.BREAKER])
    unused = [step.flow for step, c in changes if stage != REVIEW and _leaves_credit_unused(step.flow, c)]
    # Locked before the flows, as claims do. Credit that came back while flows were being parked would not wake them.
    awaited = credit.accounts_in(step.behind for step, _ in changes if type(step) is Wait and step.behind)
    credits = credit.read(transaction, (*awaited, *map(credit.account_of, unused)), lock=True)

    def due(change: Transition) -> datetime | None:
        # If the breaker was reset after the stage checked it, the reset has missed this flow, so it is due at once.
        is_missed = change.queue is Queue.BREAKER and change.flow.dfid not in still_held
        return now if is_missed else change.due

    latest = latest_copies(change.flow for _, change in changes)
    won = flows.advance(transaction, latest, now)
    changes = [(step, c) for step, c in changes if c.flow.dfid in won and latest[c.flow.dfid] is c.flow]
    unclaiming.give_back(
        transaction, [step.flow for step, _ in changes if isinstance(step, Stop | Done) and step.gives_back], now
    )
    freed = credit.give_back(transaction, credits, (flow for flow in unused if flow.dfid in won))
    reversals.give_back(transaction, (c.record for _, c in changes if c.record and c.flow.reverses))
    behind = {step.flow.dfid: step.behind for step, _ in changes if isinstance(step, Wait | Stop) and step.behind}
    slow = {step.flow.dfid for step, _ in changes if type(step) is Stop and step.is_slow} if behind else ()
    parking.park(transaction, [(c.flow, c.queue, due(c)) for _, c in changes if c.queue], now, stakes, behind, slow)
    born = [(step.flow, child) for step, _ in changes if isinstance(step, Done | Wait) for child in step.children]
    new = flows.register(transaction, {child.dfid: child for _, child in born}, now)
    for child in (child for _, child in born if child.dfid in new):
        counted.count(child, 1)
    for step, change in (each for each in changes if each[1].record):
        counted.move(step.flow, change.flow)
    locks.inherit(transaction, (child for _, child in born))
    in_turn = [(step.flow, c.flow) for step, c in changes if turns.takes_turns(step.flow)]
    paused = [c.flow for _, c in changes if c.queue is Queue.HELD and c.due is None]
    # The one that a flow waits for may have ended since its claim was refused.
    turns.wake(transaction, turns.pass_on(transaction, in_turn, now, paused).union(behind.values(), freed), now)
    made = [change for _, change in changes]
    family: list[Step] = [begin_child(each) for each in child_lines.enlist(transaction, born, now)]
    family += filter(
        None, (_notify_parent(transaction, c.record) for _, c in changes if c.record and c.flow.is_a_workflow_step)
    )
    made += _apply(transaction, stage, family, now, stakes, counted) if family else []
    parents = [c.flow for step, c in changes if c.queue is Queue.STEP and type(step) is Wait and c.flow.claim]
    children = [(step.flow, c.flow, c.record) for step, c in changes if c.record and c.flow.is_awaited]
    if (parents or children) and (moved := fan_in.note(transaction, fan_in.begin(transaction, parents), children, now)):
        made += _apply(transaction, Stage.EXECUTOR, moved, now, stakes, counted)
    return made


def _leaves_credit_unused(before: Flow, change: Transition) -> bool:
    """Whether a claim has ended with no effect for the monitors to evaluate."""
    claim = before.held_claim
    if not (claim and claim.allowance) or (change.record and change.record.is_an_effect):
        return False
    # One that is held may wait for days, and its steps or its children need credit anyway.
    if change.flow.is_running_a_workflow or change.queue is Queue.STEP:
        return change.record is not None
    return not (change.flow.claim and change.queue in (Queue.CLAIM, Queue.ACTION))


def _notify_parent(transaction: Transaction, child: Record) -> Step | None:
    """Done in the transaction that stores the child's status, so that a crash cannot separate the two."""
    parent = waiting.find(transaction, Queue.STEP, child.parent or "")
    if parent and (step := after_child(parent.flow, child)):
        return step if waiting.take(transaction, Queue.STEP, parent.flow.dfid) else None
    return None

"""Brings a restored store up to date from what was published after its backup.

The store stays marked as stale throughout, so nothing else moves a flow. Each step only moves flows forward, so a run
that is cut short can be repeated.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from airlock.adapters.facts.reader import FactReader, FactSources
from airlock.adapters.store import (
    alerts,
    audit,
    breakers,
    fan_in,
    flows,
    holds,
    job_recovery,
    order,
    overdue,
    parking,
    registry,
    restoring,
    reversals,
    spending,
    waiting,
)
from airlock.adapters.store.breakers import Breaker
from airlock.adapters.store.database import Store, Transaction
from airlock.adapters.store.guard import published_in, unknown_to
from airlock.adapters.store.journal import Dispatch, Journal, messages_of
from airlock.adapters.store.row_format import unpack
from airlock.contract.cel.scope import Unknown
from airlock.domain.claim import Claim
from airlock.domain.clock import Clock, from_micros
from airlock.domain.errors import AirlockError, StaleStore, UnknownTenant, UnreadableMessage
from airlock.domain.flow import FORMAT, Flow, latest_copies
from airlock.domain.message import INBOX, Channel, Message
from airlock.domain.rebuilding import snapshot_of
from airlock.domain.record import Record, waiting_record
from airlock.domain.snapshot import Snapshot, Snapshots
from airlock.domain.status import FINAL, Reason, Refusal, Stage
from airlock.domain.steps import Defer, Queue, Step, Stop, Wait
from airlock.domain.workflow_runs import has_workflow_history
from airlock.operations.reopening import reopen
from airlock.pipeline.executor.binding import claim_for
from airlock.runtime.contract_cache import ContractCache, FlowContext

_AT_ONCE = 500
_LATEST_STAGE_FIRST = (Stage.EXECUTOR, Stage.GATE, Stage.PROPOSER, Stage.ROUTER)
_AFTER_A_CLAIM = (Reason.TARGET_UNAVAILABLE, Reason.FACTS_UNAVAILABLE, Reason.INTERNAL_ERROR)
"""Holds that can follow an act. Facts are read after it for its `verify`."""


class Recovered(Struct):
    records: dict[str, int] = field(default_factory=Counter)
    """The decision records that the store lacked, by status. A flow may have several."""
    resumed: int = 0
    """Flows that were between two stages, and go on from there."""
    unknown: int = 0
    """Flows that were escalated as OUTCOME_UNKNOWN."""
    breakers: list[str] = []
    """Those that were opened, as TENANT/AGENT."""
    jobs: list[str] = []
    """Those that were paused, as TENANT/NAME."""


class Recovery:
    def __init__(
        self, store: Store, journal: Journal, contract_cache: ContractCache, sources: FactSources, clock: Clock
    ) -> None:
        self.tally = Recovered()
        self._store, self._journal, self._contract_cache = store, journal, contract_cache
        self._sources, self._clock = sources, clock
        self._guard = journal.guard
        self._has_snapshots = True

    def run(self, *, despite_gaps: bool) -> Iterator[Dispatch]:
        """Yields what is to be sent as it goes."""
        history = self._guard.history
        assert history
        with suppress(StaleStore):
            self._guard.check()
            if not history.has_snapshots:  # there is nothing to go by but the log, and the store has all of that
                return
        since = from_micros(self._guard.mark_stale(alert=False).lost_since or 0)
        if not despite_gaps and (expired := history.expired(since)):
            raise AirlockError(
                f"{', '.join(expired[:3])} may no longer have all that was published after the backup, so effects "
                "could be repeated; restore a later backup, or accept that with --despite-gaps"
            )
        with ExitStack() as readers:  # an error must not leave their connections open
            for stage in _LATEST_STAGE_FIRST:
                for messages in readers.enter_context(closing(history.unread(INBOX[stage], since))):
                    self._keep_places(messages)
            yield from self._catch_up(lambda channel: readers.enter_context(closing(history.read(channel, since))))

    def _catch_up(self, read: Callable[[Channel], Iterator[list[Message]]]) -> Iterator[Dispatch]:
        self._split_claims()
        unpublished, parents = self._restore_snapshots(read(Channel.RECOVERY)), []
        undone, redriven = list[Record](), job_recovery.RedrivenRows()
        for messages in read(Channel.DECISIONS):
            self._restore_records(records := published_in(messages).records, unpublished)
            parents += [record for record in records if record.children]
            undone += filter(reversals.is_executed_reversal, records)
            redriven.note(records)
        # Last, since a reversal's record may be read before that of the decision which it reverses.
        with self._store.transaction() as transaction:
            reversals.give_back(transaction, undone)
        yield from self._publish(list(unpublished))
        self._has_snapshots = self._guard.state().has_snapshots
        for stage in _LATEST_STAGE_FIRST:
            for messages in read(INBOX[stage]):
                yield self._resume(stage, messages)
        # Only now is it known which calls no flow accounts for.
        for messages in read(Channel.RECOVERY):
            with self._store.transaction() as transaction:
                spending.charge_lost(transaction, published_in(messages).calls)
        yield from map(self._escalate_lost_children, parents)
        yield from self._escalate_unknown()
        raised = [alert for messages in read(Channel.ALERTS) for alert in published_in(messages).alerts]
        with self._store.transaction() as transaction:
            self.tally.breakers += reopen(transaction, raised, self._clock())
            for alert in {each.id: each for each in alerts.unknown(transaction, raised)}.values():
                audit.note(transaction, alert.tenant, alert.kind, alert.at, alert)
            redriven.forget(transaction)
            fan_in.forget_ended(transaction)
            self.tally.jobs = job_recovery.recount_and_pause(transaction, raised, self._clock())
            order.assume_overtaking(transaction)
            waiting.wake_all(transaction, self._clock())
            transaction.skip_ids("waiting")
            audit.note(transaction, "", "store.recovered", self._clock(), self.tally)
            self._guard.mark_recovered(transaction)

    def _split_claims(self) -> None:
        """A row of many claims would be resumed whole, even for the flows that have moved on since."""
        with self._store.transaction() as transaction:
            claimed = waiting.take_batches(transaction, Queue.CLAIM)
            parking.park(transaction, [(flow, Queue.CLAIM, self._clock()) for flow in claimed], self._clock())

    def _restore_snapshots(self, batches: Iterator[list[Message]]) -> dict[tuple[str, int], bool]:
        """Returns each new status among them, as a DFID and a sequence number, with whether the store lacked it."""
        statuses: dict[tuple[str, int], bool] = {}
        for message in chain.from_iterable(batches):
            with suppress(UnreadableMessage), self._store.transaction() as transaction:
                copies = message.decoded_as(Snapshots)
                for body in copies.retries:
                    holds.retry_later(transaction, unpack(body)[0], self._clock())
                rows = flows.look_up(transaction, (each.flow.dfid for each in copies.flows))
                for flow in (s.flow for s in copies.flows if s.flow.seq and s.flow.trail[-1].at == s.at):
                    statuses.setdefault((flow.dfid, flow.seq), flow.dfid not in rows or rows[flow.dfid].seq < flow.seq)
                later = sorted(unknown_to(transaction, list(copies.flows)), key=lambda each: each.flow.version)
                self._overwrite(transaction, latest := list({each.flow.dfid: each for each in later}.values()))
                overdue.release_restored(transaction, latest)
        return statuses

    def _restore_records(self, records: list[Record], unpublished: dict[tuple[str, int], bool]) -> None:
        with self._store.reading() as transaction:
            latest = {each.dfid: each for each in sorted(unknown_to(transaction, records), key=lambda each: each.seq)}
            rows = flows.look_up(transaction, latest)
            rebuilt = [snapshot_of(each, rows[dfid].version if dfid in rows else 0) for dfid, each in latest.items()]
            rebuilt = restoring.with_inherited_locks(transaction, rebuilt)
        claimed = [self._with_claim(each) for each in rebuilt]
        with self._store.transaction() as transaction:
            self._overwrite(transaction, [known or each for known, each in zip(claimed, rebuilt, strict=True)])
            flows.set_times(transaction, records)
            fan_in.restore_results(transaction, records)
            for each in (each for known, each in zip(claimed, rebuilt, strict=True) if known is None):
                self._stop_agent(transaction, each.flow)
            if any(each.queue for each in rebuilt):  # it waits, so it had a snapshot if any were being taken
                self._guard.note_no_snapshots(transaction)
        for record in records:
            if unpublished.pop((record.dfid, record.seq), False) or latest.get(record.dfid) is record:
                self.tally.records[record.status] += 1

    def _overwrite(self, transaction: Transaction, later: Sequence[Snapshot]) -> None:
        if missing := sorted({each.flow.tenant for each in later} - registry.current(transaction).keys()):
            raise UnknownTenant(f"the store has no contracts for {', '.join(missing)}; apply them, and recover again")
        restoring.overwrite(transaction, later, self._clock(), self._journal.stakes)

    def _with_claim(self, rebuilt: Snapshot) -> Snapshot | None:
        """Where a flow may have acted and its record names no claim, work that out again. None if that fails."""
        flow = rebuilt.flow
        if flow.claim or not flow.proposal or not flow.has_had_an_effect:
            return rebuilt
        try:
            tenant = self._contract_cache.tenant(flow.tenant)
            agent = tenant.agents.get(flow.agent)
            if not (agent and (action := agent.actions.get(flow.proposal.action)) and (action.once_per or action.caps)):
                return rebuilt
            with FactReader(self._sources) as facts:
                scope = facts.scope(flow, tenant, agent, action.params.view(flow.proposal.params))
                claim = claim_for(FlowContext(flow, tenant, agent), action, scope)
        except (Unknown, UnknownTenant):
            return None
        used = replace(Claim(**asdict(claim.claimed)), charged_at=rebuilt.at)
        return replace(rebuilt, flow=replace(flow, claim=used))

    def _stop_agent(self, transaction: Transaction, flow: Flow) -> None:
        if (seen := breakers.of(transaction, (flow.tenant, flow.agent))).state == "closed":
            detail = f"the store was restored, and the once_per key or the cap that {flow.dfid} used is unknown."
            new = Breaker(tenant=flow.tenant, agent=flow.agent, state="open", detail=detail)
            breakers.change(transaction, seen, new, self._clock())
            self.tally.breakers.append(f"{flow.tenant}/{flow.agent}")

    def _escalate_lost_children(self, parent: Record) -> Dispatch:
        """Of a child that left no trace, only its parent's event is known."""
        with self._store.transaction() as transaction:
            rows, flow = flows.look_up(transaction, parent.children), snapshot_of(parent, 0).flow
            is_remembered = parent.at > flows.forgotten_until(transaction)
            lost = [dfid for dfid in parent.children if is_remembered and dfid not in rows]
            blank = Flow(
                FORMAT, flow.dfid, flow.tenant, flow.agent, flow.revision, flow.event, parent=flow.dfid, job=flow.job
            )
            return self._journal.write(
                transaction, Stage.EXECUTOR, [self._unknown(replace(blank, dfid=d)) for d in lost]
            )

    def _publish(self, statuses: list[tuple[str, int]]) -> Iterator[Dispatch]:
        """A process can die between a flow's snapshot and its record."""
        for start in range(0, len(statuses), _AT_ONCE):
            wanted = set(statuses[start : start + _AT_ONCE])
            with self._store.transaction() as transaction:
                rows = flows.look_up(transaction, dfids := [dfid for dfid, _ in wanted])
                waits = (flow for flow in waiting.flows_of(transaction, dfids) if (flow.dfid, flow.seq) in wanted)
                records = [waiting_record(flow, from_micros(rows[flow.dfid].at or 0)) for flow in waits]
                dispatch = self._journal.send_later(transaction, messages_of(records))[0]
            yield dispatch

    def _flows_in(self, messages: list[Message]) -> dict[str, Flow]:
        copies = []
        for message in messages:
            with suppress(UnreadableMessage):
                copies.append(replace(message.flow(), claim=None))
        return latest_copies(flow for flow in copies if flow.tenant in self._contract_cache.revisions())

    def _keep_places(self, unread: list[Message]) -> None:
        """These go on from their topics, but the flows behind them must know that they are there, and so must a job."""
        ordered = {dfid: f for dfid, f in self._flows_in(unread).items() if (f.order or f.job) and not f.version}
        with self._store.transaction() as transaction:
            order.put_back(transaction, map(ordered.__getitem__, flows.register(transaction, ordered, self._clock())))

    def _resume(self, stage: Stage, messages: list[Message]) -> Dispatch:
        """Take over the flows that the stage has read, and of which neither the store nor a record knows more."""
        latest = self._flows_in(messages)
        with self._store.transaction() as transaction:
            rows = flows.look_up(transaction, latest)
            waits = {flow.dfid for flow in waiting.flows_of(transaction, latest)}
            adrift = [
                flow
                for dfid, flow in latest.items()
                if dfid not in waits
                and not (dfid in rows and (rows[dfid].status in FINAL or rows[dfid].version > flow.version))
            ]
            flows.overwrite(transaction, as_of_now := [(flow, self._clock()) for flow in adrift])
            order.put_back(transaction, adrift)
            spending.restore(transaction, as_of_now, replaced=())
            may_have_acted = stage is Stage.EXECUTOR and not self._has_snapshots
            steps: list[Step] = [self._unknown(f) if may_have_acted else Defer(f, at_once=True) for f in adrift]
            self.tally.resumed += 0 if may_have_acted else len(adrift)
            return self._journal.write(transaction, stage, steps)

    def _escalate_unknown(self) -> Iterator[Dispatch]:
        after, recounted = 0, set[str]()
        while True:
            with self._store.transaction() as transaction:
                queues = Queue.ACTION, Queue.TURN, Queue.HELD, Queue.BREAKER, Queue.STEP
                if not (rows := waiting.listing(transaction, queues, None, None, after, _AT_ONCE)):
                    return
                doubtful = waiting.take_all(transaction, [row for row in rows if self._may_have_acted(row)])
                steps: list[Step] = [self._unknown(row.flow) for row in doubtful]
                # A running executor may still hold copies of these from the lost store. A new version voids those
                # copies.
                unsent = [row for row in rows if row.queue is Queue.ACTION and not row.flow.claim]
                steps += (Defer(row.flow, at_once=True) for row in waiting.take_all(transaction, unsent))
                # A parent that begins to wait again has its children counted again.
                parents = [r for r in rows if r.queue is Queue.STEP and r.flow.claim and r.flow.dfid not in recounted]
                recounted.update(row.flow.dfid for row in parents)
                steps += (Wait(row.flow, Queue.STEP, None) for row in waiting.take_all(transaction, parents))
                dispatch, after = self._journal.write(transaction, Stage.EXECUTOR, steps), rows[-1].id
            yield dispatch

    def _may_have_acted(self, row: waiting.WaitingRow) -> bool:
        """Snapshots show each claim of a slow action. Without them, any flow that was near one may have been sent."""
        flow = row.flow
        if flow.awaited_children is not None:  # it has handed over, and only its `verify` is left
            return False
        if flow.claim and flow.claim.target:
            return not flow.claim.target.idempotent and not flow.claim.acted
        has_met_the_executor = row.queue is Queue.ACTION or flow.claim or flow.reason in _AFTER_A_CLAIM
        return bool(has_met_the_executor or has_workflow_history(flow) or flow.parent) and not self._has_snapshots

    def _unknown(self, flow: Flow) -> Stop:
        self.tally.unknown += 1
        detail = "It may or may not have taken effect: the store was restored. Look at its target, then settle it."
        return Stop(flow, Refusal(Reason.OUTCOME_UNKNOWN, detail), keeps_claim=True)

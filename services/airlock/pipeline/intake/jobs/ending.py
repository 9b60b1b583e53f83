"""Pauses a job at its limits, ends the flows of a cancelled one, and announces one that is done."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import msgspec

from airlock.adapters.store import alerts, answers, flows, job_flows, job_tallies, jobs, order, waiting
from airlock.adapters.store.database import Store, Transaction
from airlock.adapters.store.journal import Dispatch, Journal
from airlock.adapters.store.waiting import WaitingRow
from airlock.contract.tenant import Tenant
from airlock.domain.alert import Alert
from airlock.domain.codec import encode
from airlock.domain.job import DONE_EVENT, DONE_SOURCE, Job, Move, next_move
from airlock.domain.message import Channel, Message
from airlock.domain.status import REVIEW, TO_SETTLE, Stage, Status
from airlock.domain.steps import Defer, Queue, Step, Stop
from airlock.domain.tally import Tally, by_reason, by_status
from airlock.domain.workflow_runs import is_partly_done
from airlock.pipeline.intake.stage import arrive, dead_letter
from airlock.runtime.contract_cache import ContractCache

_AT_ONCE = 500
_CANCELLED_IN = (Queue.REVIEW, Queue.HELD, Queue.BREAKER, Queue.MODEL, Queue.ACTION, Queue.TURN)


@dataclass(frozen=True)
class Ending:
    store: Store
    journal: Journal
    contract_cache: ContractCache

    def conclude(self, seen: Job) -> Dispatch:
        """Pause or end the job, if that is still its next move once it is locked."""
        tenant = self.contract_cache.tenant(seen.tenant)
        with self.journal.transaction() as transaction:
            jobs.lock_out_claims(transaction, seen.tenant, seen.name)
            job = jobs.find(transaction, seen.tenant, seen.name, lock=True)
            if not job or job.ended_at or job.state == "paused":
                return Dispatch([])
            tally, now = job_tallies.of(transaction, job.tenant, job.name), self.journal.clock()
            move, why = next_move(job, tally, is_backlog_half_full=False)
            if move is Move.PAUSE:
                pause_by_itself(transaction, job, why, now)
            elif move is Move.END and job.state == "cancelled":
                jobs.change(transaction, job, ended_at=now)
            elif move is Move.END:
                jobs.change(transaction, job, state="done", ended_at=now, has_announced=True)
                if not job.has_announced:
                    return self.journal.write(
                        transaction, Stage.INTAKE, _announce(transaction, tenant, job, tally, now)
                    )
        return Dispatch([])

    def cancel_waiting_flows(self, job: Job) -> Iterator[Dispatch]:
        """Those that a worker has in hand are left to it. They are cancelled when they next wait, or at their claim."""
        for queue in _CANCELLED_IN:
            after = 0
            while True:
                with self.store.reading() as transaction:
                    rows = job_flows.unleased(transaction, job, queue, after, _AT_ONCE)
                if harmless := list(filter(_had_no_effect, rows)):
                    yield self._cancel(job, harmless)
                if len(rows) < _AT_ONCE:
                    break
                after = rows[-1].id

    def _cancel(self, job: Job, rows: list[WaitingRow]) -> Dispatch:
        with self.journal.transaction() as transaction:
            taken = [row.flow for row in waiting.take_all(transaction, rows)]
            answers.withdraw(transaction, [flow.dfid for flow in taken])
            return self.journal.write(transaction, REVIEW, [Stop(flow, jobs.cancellation(job)) for flow in taken])


def pause_by_itself(transaction: Transaction, job: Job, why: str, now: datetime) -> None:
    jobs.change(transaction, job, state="paused", detail=why, changed_by=None, changed_key=None)
    detail = f"The job {job.name} has paused. {why}"
    alerts.emit(transaction, Alert(kind="job.halted", at=now, tenant=job.tenant, job=job.name, detail=detail))


def _had_no_effect(row: WaitingRow) -> bool:
    return not (row.flow.claim or row.flow.reason in TO_SETTLE or is_partly_done(row.flow))


def _announce(transaction: Transaction, tenant: Tenant, job: Job, tally: Tally, now: datetime) -> list[Step]:
    """Raise the alert. Returns the first step of the `job.done` event, if an agent handles that."""
    counts = by_status(tally.rows)
    listed = ", ".join(f"{number:,} {status}" for status, number in counts.items()) or "it had no rows"
    detail = f"The job {job.name} is done: {listed}."
    alerts.emit(transaction, Alert(kind="job.done", at=now, tenant=job.tenant, job=job.name, detail=detail))
    if DONE_EVENT not in tenant.handlers:
        return []
    data = {"name": job.name, "total": job.total, "counts": {status.value: 0 for status in Status} | counts}
    sums = {key: msgspec.Raw(f"{amount:f}") for key, amount in tally.sums.items()}
    data |= {"reasons": by_reason(tally.rows), "sums": sums, "cost_usd": tally.cost_usd}
    event = encode({"id": job.name, "type": DONE_EVENT, "source": DONE_SOURCE, "data": data})
    arrival = arrive(tenant, Message(Channel.EVENTS, job.tenant, "", event), now)
    if arrival.refusal:
        return [dead_letter(arrival, arrival.refusal)]
    is_new = flows.register(transaction, {arrival.flow.dfid: arrival.flow}, now)
    placed = order.enlist(transaction, [arrival.flow] * len(is_new), now)
    return [Defer(flow, at_once=True, to=Stage.ROUTER) for flow in placed]

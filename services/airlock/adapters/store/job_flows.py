"""Where a job's unfinished flows are in the store."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Select, exists, func, select, update

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import calls, flows, unchecked, waiting
from airlock.adapters.store.waiting import CLAIMED, WaitingRow, parked
from airlock.domain.clock import to_micros
from airlock.domain.job import Job
from airlock.domain.status import Reason, Status
from airlock.domain.steps import Queue
from airlock.domain.tally import Tally

_ROW = waiting.c


def not_queueing(transaction: Transaction, job: Job, calling_agents: Collection[str]) -> int:
    """The flows with no status that a live event would not have to queue behind.

    They are with a model or a target already, or wait for their children. `calling_agents` ask language models.
    """
    has_a_call = exists().where(calls.c.dfid == _ROW.dfid, calls.c.settled == 0)
    at_a_model = (
        (_ROW.queue == Queue.MODEL) & _ROW.owner.is_not(None) & (_ROW.agent.not_in(calling_agents) | has_a_call)
    )
    counted = _count(job, Queue.MODEL, Queue.ACTION, Queue.STEP).where(_ROW.reason.is_(None))
    return _number(transaction, counted.where(at_a_model | (_ROW.cause == CLAIMED) | (_ROW.queue == Queue.STEP)))


def returning(transaction: Transaction, job: Job, tally: Tally) -> int:
    """The flows that an answer, a reset or a child has sent on. They keep their old status until they get another."""
    in_review = _number(transaction, _count(job, Queue.REVIEW))
    stopped = _count(job, Queue.BREAKER, Queue.ACTION, Queue.CLAIM).where(_ROW.reason == Reason.BREAKER_OPEN)
    # One that has a claim waits in the queue of its action, which tries it again from time to time.
    stopped = stopped.where(_ROW.due_at.is_(None) | (_ROW.behind.is_(None) & (_ROW.queue != Queue.BREAKER)))
    were_reset = tally.with_reason([Reason.BREAKER_OPEN]) - _number(transaction, stopped)
    parents = _count(job, Queue.STEP).where(_ROW.reason == Reason.STEP_WAITING)
    need_not_wait = tally.with_reason([Reason.STEP_WAITING]) - _number(transaction, parents)
    return sum(max(0, each) for each in (tally.with_status(Status.ESCALATED) - in_review, were_reset, need_not_wait))


def unchecked_effects(transaction: Transaction, job: Job) -> int:
    its_job = select(flows.c.job).where(flows.c.dfid == unchecked.c.dfid).scalar_subquery()
    return _number(transaction, select(func.count()).where(unchecked.c.tenant == job.tenant, its_job == job.name))


def has_held(transaction: Transaction, job: Job) -> bool:
    """Of those that have no claim."""
    return bool(_number(transaction, _count(job, Queue.HELD, Queue.BREAKER)))


def has_paused_ones(transaction: Transaction, job: Job) -> bool:
    return bool(_number(transaction, _count(job, Queue.HELD).where(_ROW.due_at.is_(None))))


def release_paused_ones(transaction: Transaction, job: Job, now: datetime) -> None:
    paused = update(waiting).filter_by(tenant=job.tenant, job=job.name, queue=Queue.HELD, due_at=None)
    transaction.connection.execute(paused.values(due_at=to_micros(now)))


def unleased(transaction: Transaction, job: Job, queue: Queue, after: int, limit: int) -> list[WaitingRow]:
    rows = select(waiting).filter_by(tenant=job.tenant, job=job.name, queue=queue, owner=None).where(_ROW.id > after)
    return list(map(parked, transaction.connection.execute(rows.order_by(_ROW.id).limit(limit))))


def first_without_status(transaction: Transaction, job: Job) -> int | None:
    first = select(func.min(flows.c.job_row)).filter_by(tenant=job.tenant, job=job.name, status=None)
    number: int | None = transaction.connection.scalar(first)
    return number


def _count(job: Job, *queues: Queue) -> Select[Any]:
    return select(func.count()).where(_ROW.tenant == job.tenant, _ROW.job == job.name, _ROW.queue.in_(queues))


def _number(transaction: Transaction, count: Select[Any]) -> int:
    return transaction.connection.scalar(count) or 0

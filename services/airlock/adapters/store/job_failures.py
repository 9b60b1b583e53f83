"""A job's dead letters and escalations, by their cause. The counts come from an index alone."""

from typing import NamedTuple

from sqlalchemy import func, select

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import waiting
from airlock.adapters.store.waiting import WaitingRow, parked
from airlock.domain.job import Job
from airlock.domain.status import Reason

_ROW = waiting.c


class Group(NamedTuple):
    reason: Reason
    cause: str
    size: int


def largest_groups(transaction: Transaction, job: Job, limit: int) -> tuple[list[Group], int]:
    """Also returns how many flows the other groups have."""
    keys, size = (_ROW.reason, _ROW.failure), func.count()
    groups = select(*keys, size, func.sum(size).over()).filter_by(tenant=job.tenant, job=job.name)
    groups = groups.where(_ROW.failure.is_not(None)).group_by(*keys).order_by(size.desc(), *keys).limit(limit)
    rows = transaction.connection.execute(groups).all()
    found = [Group(Reason[reason], cause, number) for reason, cause, number, _ in rows]
    return found, int(rows[0][-1]) - sum(each.size for each in found) if rows else 0


def listing(transaction: Transaction, job: Job, reason: Reason, cause: str, after: int, limit: int) -> list[WaitingRow]:
    rows = select(waiting).filter_by(tenant=job.tenant, job=job.name, reason=reason, failure=cause)
    rows = rows.where(_ROW.id > after).order_by(_ROW.id).limit(limit)
    return list(map(parked, transaction.connection.execute(rows)))

"""The rows of the waiting table that wait for a person, the highest stakes and then the oldest first."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, and_, false, func, or_, select, tuple_

from airlock.adapters.store import waiting as waiting_rows
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import overruns, waiting
from airlock.adapters.store.waiting import WaitingRow

Place = tuple[float, int, int]
"""A row's position in the review queue: its rank, its time and its id."""

_ROW = waiting.c
_PLACE = _ROW.rank, _ROW.escalated_at, _ROW.id
_ORDER = tuple_(*_PLACE)


class QueueShare(NamedTuple):
    """Some of an agent's flows: those with these actions or, if `is_the_rest`, all the others."""

    actions: Collection[str]
    is_the_rest: bool


class EscalationGroup(NamedTuple):
    agent: str
    reason: str
    action: str | None
    cause: str | None
    size: int


def counts(transaction: Transaction, tenants: Collection[str]) -> dict[str, int]:
    rows = select(_ROW.tenant, func.count()).where(_ROW.rank.is_not(None), _ROW.tenant.in_(tenants))
    return dict(transaction.connection.execute(rows.group_by(_ROW.tenant)).all())


def place_of(transaction: Transaction, tenant: str, position: int) -> Place | None:
    """The position of the row that has this many rows before it."""
    query = select(*_PLACE).where(*_of(tenant)).order_by(*_PLACE).offset(position).limit(1)
    row = transaction.connection.execute(query).first()
    return row and (row.rank, row.escalated_at, row.id)


def listing(
    transaction: Transaction,
    tenant: str,
    shares: Mapping[str, QueueShare] | None,
    start: Place | None,
    end: Place | None,
    limit: int,
    job: str | None = None,
) -> list[tuple[Place, WaitingRow]]:
    """From `start`, up to but not including `end`."""
    query = select(waiting).where(*_of(tenant), within(waiting, shares)).order_by(*_PLACE).limit(limit)
    query = query.where(_ROW.job == job) if job else query
    query = query.where(tuple_(*start) <= _ORDER) if start else query
    query = query.where(tuple_(*end) > _ORDER) if end else query
    return [
        ((row.rank, row.escalated_at, row.id), waiting_rows.parked(row))
        for row in transaction.connection.execute(query)
    ]


def count(
    transaction: Transaction, tenant: str, shares: Mapping[str, QueueShare] | None, job: str | None, end: Place | None
) -> int:
    query = select(func.count()).select_from(waiting).where(*_of(tenant), within(waiting, shares))
    query = query.where(_ROW.job == job) if job else query
    return transaction.connection.scalar(query.where(tuple_(*end) > _ORDER) if end else query) or 0


def within(table: Table, shares: Mapping[str, QueueShare] | None) -> ColumnElement[bool]:
    def of(agent: str, share: QueueShare) -> ColumnElement[bool]:
        listed = func.coalesce(table.c.action, "").in_(share.actions)
        return and_(table.c.agent == agent, ~listed if share.is_the_rest else listed)

    return ~false() if shares is None else or_(false(), *(of(*each) for each in shares.items()))


def largest_groups(transaction: Transaction, tenant: str, limit: int) -> list[EscalationGroup]:
    keys = (_ROW.agent, _ROW.reason, _ROW.action, _ROW.cause)
    query = select(*keys, func.count()).where(*_of(tenant)).group_by(*keys).order_by(func.count().desc(), *keys)
    return [EscalationGroup(*row) for row in transaction.connection.execute(query.limit(limit))]


def note_overrun(transaction: Transaction, tenant: str, today: date) -> bool:
    """Returns whether it is the first today."""
    sql = """
        INSERT INTO overruns (tenant, day) SELECT tenant, day FROM batch WHERE true
        ON CONFLICT (tenant) DO UPDATE SET day = excluded.day WHERE overruns.day < excluded.day RETURNING tenant
    """
    return bool(transaction.over([(tenant, today.toordinal())], "tenant day:int", sql))


def overrun_today(transaction: Transaction, today: date) -> set[str]:
    return set(transaction.connection.scalars(select(overruns.c.tenant).where(overruns.c.day >= today.toordinal())))


def _of(tenant: str) -> tuple[Any, ...]:
    return _ROW.rank.is_not(None), _ROW.tenant == tenant

"""The dead letters that have been neither redriven nor dropped."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, func, select

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.stopped_flows import REASON
from airlock.adapters.store.tables import waiting
from airlock.adapters.store.waiting import WaitingRow, parked
from airlock.domain.status import Reason
from airlock.domain.steps import Queue

_ROW = waiting.c


class Chosen(NamedTuple):
    """All that are given must hold."""

    tenant: str
    reason: Reason | None = None
    job: str | None = None
    dfids: Sequence[str] = ()
    up_to: int | None = None


class Count(NamedTuple):
    by_reason: dict[str, int]
    last: int
    """The place of the newest."""


def listing(transaction: Transaction, chosen: Chosen, after: int, limit: int) -> list[WaitingRow]:
    """The oldest first."""
    rows = _of(select(waiting), chosen).where(_ROW.id > after).order_by(_ROW.id).limit(limit)
    return list(map(parked, transaction.connection.execute(rows)))


def count(transaction: Transaction, chosen: Chosen) -> Count:
    rows = _of(select(REASON.label("why"), _ROW.id), chosen).subquery()
    counts = select(rows.c.why, func.count(), func.max(rows.c.id)).group_by(rows.c.why).order_by(rows.c.why)
    found = transaction.connection.execute(counts).all()
    return Count({why: number for why, number, _ in found}, max((last for *_, last in found), default=0))


def _of(rows: Select[Any], chosen: Chosen) -> Select[Any]:
    rows = rows.where(_ROW.queue == Queue.DEAD, _ROW.tenant == chosen.tenant)
    rows = rows.where(REASON.in_([chosen.reason])) if chosen.reason else rows
    rows = rows.where(_ROW.job == chosen.job) if chosen.job else rows
    rows = rows.where(_ROW.dfid.in_(chosen.dfids)) if chosen.dfids else rows
    return rows if chosen.up_to is None else rows.where(_ROW.id <= chosen.up_to)

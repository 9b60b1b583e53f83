"""Alerts. Each is written to the audit table and to both outboxes, with the change that it reports."""

from datetime import UTC, datetime
from typing import get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from airlock.flow.alert import RUNBOOKS, Alert, AlertKind
from airlock.flow.clock import to_micros
from airlock.flow.errors import NotFound
from airlock.flow.message import Channel, Message, encode
from airlock.flow.selection import Stoppage
from airlock.flow.steps import Queue
from airlock.store import audit, tables, waiting
from airlock.store.database import Store, Transaction

_PAGE = 500
_AUDIT = tables.audit.c


class AlertPage(Struct, frozen=True):
    alerts: list[Alert]
    next: int | None
    """What to give as `after` for the next page."""


def sound(transaction: Transaction, alert: Alert) -> None:
    owner = select(tables.breakers.c.owner).filter_by(tenant=alert.tenant, agent=alert.agent or "")
    runbook = f"docs/runbooks.md#{RUNBOOKS[alert.kind]}" if alert.kind in RUNBOOKS else None
    alert = replace(alert, owner=transaction.connection.scalar(owner), runbook=runbook)
    audit.note(transaction, alert.tenant, alert.kind, alert.at, alert)
    message = Message(Channel.ALERTS, alert.tenant, f"{alert.tenant}/{alert.agent or ''}", encode(alert))
    waiting.keep(transaction, Queue.OUTBOX, [message], alert.at, until=alert.at)
    address(transaction, alert, "", alert.at)


def sound_alone(store: Store, alert: Alert) -> None:
    """For an alert that reports no change in the store."""
    with store.transaction() as transaction:
        sound(transaction, alert)


def address(transaction: Transaction, alert: Alert, destination: str, due: datetime) -> None:
    """Queue it for one destination or, with none, for whoever knows the destinations."""
    message = Message(Channel.ALERTS, alert.tenant, destination, encode(alert))
    waiting.keep(transaction, Queue.ALERT, [message], alert.at, due, tenant=alert.tenant)


def page(transaction: Transaction, tenant: str | None, since: datetime, after: int) -> AlertPage:
    wanted = (_AUDIT.at >= to_micros(since), _AUDIT.id > after, _AUDIT.kind.in_(get_args(AlertKind)))
    query = select(_AUDIT.id, _AUDIT.entry).where(*wanted).order_by(_AUDIT.id).limit(_PAGE)
    rows = transaction.connection.execute(query.where(_AUDIT.tenant == tenant) if tenant else query).all()
    found = [msgspec.json.decode(entry, type=Alert) for _, entry in rows]
    return AlertPage(found, rows[-1].id if len(rows) == _PAGE else None)


def stoppage(transaction: Transaction, tenant: str, trip: str) -> Stoppage:
    entries = select(_AUDIT.entry).filter_by(tenant=tenant, kind="breaker.tripped").order_by(_AUDIT.at)
    trips = [msgspec.json.decode(entry, type=Alert) for entry in transaction.connection.scalars(entries)]
    if not (first := next((each for each in trips if each.id == trip), None)):
        raise NotFound(f"{tenant} has had no trip with the id {trip}; `airlock breaker history` shows them")
    later = (each.at for each in trips if each.agent == first.agent and each.at > first.at)
    return Stoppage(first.agent or "", first.at, next(later, datetime(2200, 1, 1, tzinfo=UTC)))

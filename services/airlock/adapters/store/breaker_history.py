"""What the audit trail knows of agents' breakers, beyond their present state."""

from collections import defaultdict
from datetime import datetime

from msgspec import Struct
from sqlalchemy import select

from airlock.adapters.store import audit, tables
from airlock.adapters.store.database import Transaction
from airlock.domain.alert import Alert
from airlock.domain.clock import to_micros
from airlock.domain.codec import decode

_STOPPED_AGAIN = "breaker.stopped_again"
_ROW = tables.audit.c


class FurtherStop(Struct, frozen=True):
    """A person's reason to stop an agent that was stopped already."""

    agent: str
    trip: str | None
    at: datetime
    by: str
    key: str | None
    detail: str


def note_stop(transaction: Transaction, tenant: str, stop: FurtherStop) -> None:
    audit.note(transaction, tenant, _STOPPED_AGAIN, stop.at, stop)


def further_stops(transaction: Transaction, tenant: str, agent: str, since: datetime) -> list[FurtherStop]:
    stops = (decode(entry, FurtherStop) for entry in _entries(transaction, tenant, _STOPPED_AGAIN, since))
    return [stop for stop in stops if stop.agent == agent]


def resets(transaction: Transaction, tenant: str, since: datetime) -> dict[str, list[Alert]]:
    """For each agent, the oldest first. Those of single groups are left out."""
    found = defaultdict(list)
    for alert in (decode(entry, Alert) for entry in _entries(transaction, tenant, "breaker.reset", since)):
        if not alert.group_key:
            found[alert.agent or ""].append(alert)
    return dict(found)


def _entries(transaction: Transaction, tenant: str, kind: str, since: datetime) -> list[str]:
    rows = select(_ROW.entry).filter_by(tenant=tenant, kind=kind).where(_ROW.at >= to_micros(since))
    return list(transaction.connection.scalars(rows.order_by(_ROW.at)))

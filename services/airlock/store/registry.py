"""Numbered revisions of each tenant's contracts."""

from datetime import datetime

import msgspec
from msgspec import Struct
from sqlalchemy import func, insert, select

from airlock.contract.agent import Tenant
from airlock.contract.bundle import Bundle
from airlock.flow.clock import to_micros
from airlock.store import breakers, waiting
from airlock.store.database import Transaction
from airlock.store.tables import revisions


class Applied(Struct, frozen=True):
    tenant: str
    revision: int
    changed: bool


def apply(transaction: Transaction, bundle: Bundle, compiled: Tenant, now: datetime) -> Applied:
    """Store the bundle as the next revision, unless it is the current one already."""
    mine = select(revisions.c.number, revisions.c.digest).where(revisions.c.tenant == bundle.tenant)
    latest = transaction.connection.execute(mine.order_by(revisions.c.number.desc()).limit(1)).first()
    number, digest = latest or (0, None)
    if digest == bundle.digest():
        return Applied(bundle.tenant, number, changed=False)
    row = {
        "tenant": bundle.tenant,
        "number": number + 1,
        "digest": bundle.digest(),
        "applied_at": to_micros(now),
    }
    transaction.connection.execute(insert(revisions), row | {"bundle": msgspec.json.encode(bundle)})
    breakers.provide(transaction, compiled, now)
    waiting.hasten(transaction, bundle.tenant, now)
    return Applied(bundle.tenant, number + 1, changed=True)


def current(transaction: Transaction) -> dict[str, int]:
    latest = select(revisions.c.tenant, func.max(revisions.c.number)).group_by(revisions.c.tenant)
    return dict(transaction.connection.execute(latest).all())


def read(transaction: Transaction, tenant: str, number: int) -> Bundle:
    stored = select(revisions.c.bundle).where(revisions.c.tenant == tenant, revisions.c.number == number)
    return msgspec.json.decode(transaction.connection.execute(stored).scalar_one(), type=Bundle)

"""Numbered revisions of each tenant's contracts."""

from datetime import datetime

import msgspec
from msgspec import Struct
from sqlalchemy import func, insert, select

from airlock.contract.agent import Tenant
from airlock.contract.bundle import Bundle
from airlock.contract.changes import changes
from airlock.flow.clock import from_micros, to_micros
from airlock.flow.errors import NotFound
from airlock.store import audit, breakers, waiting, watches
from airlock.store.audit import Signed
from airlock.store.database import Transaction
from airlock.store.tables import revisions


class Applied(Struct, frozen=True):
    tenant: str
    revision: int
    changed: bool


class Revision(Struct, frozen=True):
    tenant: str
    revision: int
    applied_at: datetime
    by: str | None
    note: str | None
    changes: list[str]
    """From the revision before."""


def apply(
    transaction: Transaction, bundle: Bundle, compiled: Tenant, now: datetime, by: Signed, note: str | None = None
) -> Applied:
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
        "applied_by": by.name,
        "note": note,
    }
    transaction.connection.execute(insert(revisions), row | {"bundle": msgspec.json.encode(bundle)})
    breakers.provide(transaction, compiled, now)
    waiting.hasten(transaction, bundle.tenant, now)
    watches.hasten(transaction, compiled, now)
    entry = {"revision": number + 1, "by": by.name, "key": by.key, "detail": note}
    audit.note(transaction, bundle.tenant, "revision.applied", now, entry)
    return Applied(bundle.tenant, number + 1, changed=True)


def current(transaction: Transaction) -> dict[str, int]:
    latest = select(revisions.c.tenant, func.max(revisions.c.number)).group_by(revisions.c.tenant)
    return dict(transaction.connection.execute(latest).all())


def read(transaction: Transaction, tenant: str, number: int) -> Bundle:
    stored = select(revisions.c.bundle).where(revisions.c.tenant == tenant, revisions.c.number == number)
    if not 0 < number < 2**31 or (bundle := transaction.connection.scalar(stored)) is None:
        raise NotFound(f"{tenant} has no revision {number}; `airlock revisions list` shows them")
    return msgspec.json.decode(bundle, type=Bundle)


def history(
    transaction: Transaction, tenant: str, limit: int, before: int | None = None, agent: str | None = None
) -> list[Revision]:
    """The newest first. Given an agent, each has only the changes that bear on it."""
    query = select(revisions).filter_by(tenant=tenant).order_by(revisions.c.number.desc()).limit(limit + 1)
    rows = transaction.connection.execute(query.where(revisions.c.number < before) if before else query).all()
    bundles = [msgspec.json.decode(row.bundle, type=Bundle) for row in rows] + [Bundle(tenant, {})]
    return [
        Revision(tenant, row.number, from_micros(row.applied_at), row.applied_by, row.note, changes(old, new, agent))
        for row, new, old in zip(rows[:limit], bundles, bundles[1:], strict=False)
    ]

"""Backlogs that a reset is letting go, a wave at a time."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import delete, insert, select, update

from airlock.flow.clock import from_micros, to_micros
from airlock.flow.message import encode
from airlock.store import waiting
from airlock.store.database import Transaction
from airlock.store.tables import releases


class Release(NamedTuple):
    tenant: str
    agent: str
    wave: list[str]
    at: datetime


def begin(transaction: Transaction, tenant: str, agent: str, now: datetime) -> None:
    transaction.connection.execute(insert(releases).values(tenant=tenant, agent=agent, wave="[]", at=to_micros(now)))


def end(transaction: Transaction, tenant: str, agent: str) -> None:
    transaction.connection.execute(delete(releases).filter_by(tenant=tenant, agent=agent))


def listing(transaction: Transaction) -> list[Release]:
    rows = transaction.connection.execute(select(releases))
    return [Release(row.tenant, row.agent, msgspec.json.decode(row.wave), from_micros(row.at)) for row in rows]


def next_wave(transaction: Transaction, seen: Release, size: int | None, now: datetime) -> None:
    """Nothing happens if a trip has ended the release since it was seen, or another replica has moved it on."""
    mine = update(releases).filter_by(tenant=seen.tenant, agent=seen.agent)
    unchanged = mine.filter_by(at=to_micros(seen.at), wave=encode(seen.wave).decode())
    if not transaction.connection.execute(unchanged.values(at=to_micros(now))).rowcount:
        return
    wave = waiting.release(transaction, seen.tenant, seen.agent, now, size)
    if size is None or len(wave) < size:
        end(transaction, seen.tenant, seen.agent)
    else:
        transaction.connection.execute(mine.values(wave=encode(wave).decode()))

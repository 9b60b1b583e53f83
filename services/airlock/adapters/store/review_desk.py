"""Who has a review open, and which ones each has skipped. Both are hints that expire: anyone may still answer."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import delete, select

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import review_reservations, review_skips
from airlock.domain.clock import to_micros

_RESERVED, _SKIPPED = review_reservations.c, review_skips.c


def reserve(transaction: Transaction, dfid: str, holder: str, name: str, now: datetime, until: datetime) -> bool:
    """False if someone else has it."""
    sql = """
        INSERT INTO review_reservations (dfid, holder, name, expires_at) SELECT * FROM batch WHERE true
        ON CONFLICT (dfid) DO UPDATE
        SET holder = excluded.holder, name = excluded.name, expires_at = excluded.expires_at
        WHERE review_reservations.holder = excluded.holder OR review_reservations.expires_at <= :now RETURNING dfid
    """
    row = dfid, holder, name, to_micros(until)
    return bool(transaction.over([row], "dfid holder name expires_at:int", sql, now=to_micros(now)))


def release(transaction: Transaction, dfid: str, holder: str) -> None:
    transaction.connection.execute(delete(review_reservations).filter_by(dfid=dfid, holder=holder))


def held_by_others(transaction: Transaction, dfids: Collection[str], holder: str, now: datetime) -> dict[str, str]:
    """DFID -> the name of the person who has it."""
    rows = select(_RESERVED.dfid, _RESERVED.name).where(_RESERVED.dfid.in_(dfids), _RESERVED.holder != holder)
    return dict(transaction.connection.execute(rows.where(_RESERVED.expires_at > to_micros(now))).all())


def skip(transaction: Transaction, dfid: str, holder: str, until: datetime) -> None:
    sql = """
        INSERT INTO review_skips (holder, dfid, expires_at) SELECT * FROM batch WHERE true
        ON CONFLICT (holder, dfid) DO UPDATE SET expires_at = excluded.expires_at
    """
    transaction.over([(holder, dfid, to_micros(until))], "holder dfid expires_at:int", sql)


def skipped(transaction: Transaction, holder: str, now: datetime) -> set[str]:
    rows = select(_SKIPPED.dfid).filter_by(holder=holder).where(_SKIPPED.expires_at > to_micros(now))
    return set(transaction.connection.scalars(rows))


def forget(transaction: Transaction, now: datetime) -> None:
    for table in (review_reservations, review_skips):
        transaction.connection.execute(delete(table).where(table.c.expires_at <= to_micros(now)))

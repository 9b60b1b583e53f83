"""Forms that were sent, and what came of each. All consoles share them, so a form that is sent twice acts once."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import delete, select

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import submissions
from airlock.domain.clock import to_micros
from airlock.domain.codec import decode, encode

_ROW = submissions.c


class Outcome(Struct, frozen=True, omit_defaults=True):
    page: str
    """Where the browser goes next."""
    notice: str = ""
    """What that page says of the form."""
    link: str = ""
    """A page with more about it."""
    is_a_warning: bool = False


def begin(transaction: Transaction, form_id: str, now: datetime, until: datetime) -> bool:
    """False if the form is being worked on, or has been."""
    sql = """
        INSERT INTO submissions (id, expires_at) SELECT * FROM batch WHERE true
        ON CONFLICT (id) DO UPDATE SET outcome = NULL, expires_at = excluded.expires_at
        WHERE submissions.expires_at < :now RETURNING id
    """
    return bool(transaction.over([(form_id, to_micros(until))], "id expires_at:int", sql, now=to_micros(now)))


def finish(transaction: Transaction, form_id: str, outcome: Outcome, until: datetime) -> None:
    sql = """
        INSERT INTO submissions (id, outcome, expires_at) SELECT * FROM batch WHERE true
        ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, expires_at = excluded.expires_at
    """
    transaction.over([(form_id, encode(outcome).decode(), to_micros(until))], "id outcome expires_at:int", sql)


def abandon(transaction: Transaction, form_id: str) -> None:
    transaction.connection.execute(delete(submissions).filter_by(id=form_id))


def outcome_of(transaction: Transaction, form_id: str) -> Outcome | None:
    stored = transaction.connection.scalar(select(_ROW.outcome).filter_by(id=form_id))
    return decode(stored, Outcome) if stored else None


def forget(now: datetime, transaction: Transaction, limit: int) -> int:
    old = select(_ROW.id).where(_ROW.expires_at < to_micros(now)).limit(limit)
    return transaction.connection.execute(delete(submissions).where(_ROW.id.in_(old))).rowcount

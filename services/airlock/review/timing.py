"""How long a person took over a verdict."""

from datetime import datetime, timedelta

from airlock.store import verdicts
from airlock.store.database import Transaction

_A_SITTING = timedelta(minutes=10)


def seconds_taken(
    transaction: Transaction, tenant: str, by: str, reported: float | None, now: datetime
) -> float | None:
    """A page reports for how long it was open. It cannot have been longer than since their last verdict."""
    last = verdicts.last_by(transaction, tenant, by, now - _A_SITTING)
    known = [seconds for seconds in (reported, (now - last).total_seconds() if last else None) if seconds is not None]
    return round(max(0, min(known)), 3) if known else None

"""Calls to models that belong to no flow, such as those that draft a contract.

Nothing would recover such a call's reservation if its command died. So the most that it can cost is charged at once,
and the rest is refunded when its cost is known. Each of the two is a row of the ledger.
"""

from datetime import date, datetime

from sqlalchemy import func, select

from airlock.adapters.store import spending
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import calls
from airlock.contract.prices import NANO
from airlock.domain.deliberation import CallOutcome, Sample
from airlock.domain.errors import AirlockError, NotFound

_PREPAID, _REFUNDED = 0, 1


def prepay(transaction: Transaction, tenant: str, call: str, most: int, limit: int | None, now: datetime) -> None:
    """Raises AirlockError if the day's budget has no room, and the transaction must then be rolled back."""
    day = (now.date() - date(1970, 1, 1)).days
    _charge(transaction, tenant, call, _PREPAID, day, most, now)  # this also locks the tenant's day
    out = select(func.sum(calls.c.nano_usd)).filter_by(settled=0, day=day, tenant=tenant)
    taken = spending.today(transaction, now)[tenant] + int(transaction.connection.scalar(out) or 0)
    if most and limit is not None and taken > limit:
        raise AirlockError(
            f"{tenant} has spent or reserved ${(taken - most) / NANO:g} of its budget of ${limit / NANO:g} today, "
            f"and the call could take ${most / NANO:g}"
        )


def refund(transaction: Transaction, tenant: str, call: str, cost: int, now: datetime) -> None:
    """Correct the charge to the call's real cost. Only the first correction counts."""
    prepaid = select(calls.c.day, calls.c.nano_usd).filter_by(dfid=_key(tenant, call), number=_PREPAID)
    if not (row := transaction.connection.execute(prepaid).first()):
        raise NotFound(f"no call {call} has been paid for")
    _charge(transaction, tenant, call, _REFUNDED, row.day, cost - row.nano_usd, now)


def _key(tenant: str, call: str) -> str:
    """No DFID looks like this."""
    return f"{tenant}/{call}"


def _charge(transaction: Transaction, tenant: str, call: str, number: int, day: int, cost: int, now: datetime) -> None:
    sql = """
        INSERT INTO calls (dfid, number, tenant, day, settled, nano_usd, sample)
        SELECT dfid, number, tenant, day, 0, 0, '' FROM batch WHERE true ON CONFLICT DO NOTHING
    """
    transaction.over([(key := _key(tenant, call), number, tenant, day)], "dfid number:int tenant day:int", sql)
    charged = Sample("", "", "", 0, CallOutcome.LOST, nano_usd=cost)
    spending.book(transaction, [spending.Settlement(key, number, tenant, charged)], {}, now)

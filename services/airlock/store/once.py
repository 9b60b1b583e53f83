"""`once_per` keys, each held by the one flow that may act on it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from airlock.flow.flow import Flow
from airlock.flow.status import Reason, Status
from airlock.store.database import Transaction

_HAS_ACTED = f"""(
    flows.dfid IS NULL OR status = '{Status.EXECUTED}'
    OR reason IN ('{Reason.OUTCOME_UNKNOWN}', '{Reason.VERIFICATION_FAILED}')
)"""
"""Or may have, for all that anyone will learn. A flow that is forgotten with a key in its name had acted."""


class Holder(NamedTuple):
    dfid: str
    status: str | None
    has_acted: bool


def take(transaction: Transaction, wanted: Mapping[str, Flow], now: int) -> set[str]:
    """Return the keys that were free, or whose `within` has passed since a flow acted on them."""
    spans = ((key, flow.claim.once_within if flow.claim else None) for key, flow in wanted.items())
    transaction.over(
        ((key, now - seconds * 1_000_000) for key, seconds in spans if seconds),
        "name cutoff:int",
        f"""
        DELETE FROM once_keys WHERE (once_key, at) IN (
            SELECT once_key, once_keys.at FROM batch JOIN once_keys ON once_key = name AND once_keys.at <= cutoff
            LEFT JOIN flows ON flows.dfid = once_keys.dfid WHERE {_HAS_ACTED}
        )
        """,
    )
    rows = transaction.over(
        ((key, flow.tenant, flow.dfid) for key, flow in wanted.items()),
        "once_key tenant dfid",
        """
        INSERT INTO once_keys (once_key, tenant, dfid, at) SELECT once_key, tenant, dfid, :now FROM batch
        WHERE true ON CONFLICT (once_key) DO NOTHING RETURNING once_key
        """,
        now=now,
    )
    return {row[0] for row in rows}


def holders(transaction: Transaction, keys: Iterable[str]) -> dict[str, Holder]:
    rows = transaction.over(
        ((key,) for key in keys),
        "once_key",
        f"""
        SELECT once_key, once_keys.dfid, status, {_HAS_ACTED}
        FROM once_keys LEFT JOIN flows ON flows.dfid = once_keys.dfid
        WHERE once_key IN (SELECT once_key FROM batch)
        """,
    )
    return {key: Holder(dfid, status, bool(has_acted)) for key, dfid, status, has_acted in rows}


def give_back(transaction: Transaction, held: Iterable[tuple[str, str]]) -> None:
    """Free each (key, DFID) pair."""
    sql = "DELETE FROM once_keys WHERE (once_key, dfid) IN (SELECT * FROM batch)"
    transaction.over(held, "once_key dfid", sql)

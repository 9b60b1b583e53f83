"""One row for each DFID: the data's digest, the status, and the turn that every change must match."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import delete, select

from airlock.flow.clock import to_micros
from airlock.flow.flow import Flow
from airlock.flow.status import FINAL
from airlock.store.database import Transaction
from airlock.store.tables import flows

_FINAL = ", ".join(sorted(f"'{status}'" for status in FINAL))


class Standing(NamedTuple):
    dfid: str
    tenant: str
    digest: str
    seq: int
    status: str | None
    reason: str | None
    decided_by: str | None
    at: int | None


def look_up(transaction: Transaction, dfids: Iterable[str]) -> dict[str, Standing]:
    rows = transaction.over(
        ((dfid,) for dfid in set(dfids)),
        "dfid",
        f"SELECT {', '.join(Standing._fields)} FROM flows WHERE dfid IN (SELECT dfid FROM batch)",
    )
    return {row[0]: Standing(*row) for row in rows}


def moved_on(transaction: Transaction, copies: Iterable[Flow]) -> set[str]:
    """The DFIDs of those that the store has at another turn."""
    sql = "SELECT flows.dfid FROM batch JOIN flows ON flows.dfid = batch.dfid WHERE flows.turn <> batch.turn"
    return {row[0] for row in transaction.over(((flow.dfid, flow.turn) for flow in copies), "dfid turn:int", sql)}


def register(transaction: Transaction, new: Mapping[str, Flow], now: datetime) -> set[str]:
    """Bind each DFID to its event's digest, and return those that had no row until now."""
    rows = transaction.over(
        ((dfid, flow.tenant, flow.event.digest) for dfid, flow in new.items()),
        "dfid tenant digest",
        """
        INSERT INTO flows (dfid, tenant, digest, seen_at, turn, seq)
        SELECT dfid, tenant, digest, :now, 0, 0 FROM batch WHERE true
        ON CONFLICT (dfid) DO NOTHING RETURNING dfid
        """,
        now=to_micros(now),
    )
    return {row[0] for row in rows}


def advance(transaction: Transaction, moved: Mapping[str, Flow], now: datetime) -> set[str]:
    """The compare-and-set. Store each flow whose turn is the next one, and return the DFIDs that won.

    A flow with no row gets one: a store restored from a backup must not swallow the flows in flight.
    """
    rows = transaction.over(
        (
            (dfid, f.tenant, f.event.digest, f.turn, f.seq, f.status, f.reason, f.decided_by)
            for dfid, f in moved.items()
        ),
        "dfid tenant digest turn:int seq:int status reason decided_by",
        f"""
        INSERT INTO flows (dfid, tenant, digest, seen_at, turn, seq, status, reason, decided_by, at)
        SELECT dfid, tenant, digest, :now, turn, seq, status, reason, decided_by,
               CASE WHEN seq > 0 THEN :now END
        FROM batch WHERE true
        ON CONFLICT (dfid) DO UPDATE SET
            turn = excluded.turn, seq = excluded.seq, status = excluded.status, reason = excluded.reason,
            decided_by = CASE WHEN excluded.seq > flows.seq THEN excluded.decided_by ELSE flows.decided_by END,
            at = CASE WHEN excluded.seq > flows.seq THEN excluded.at ELSE flows.at END
        WHERE flows.turn = excluded.turn - 1 AND flows.tenant = excluded.tenant
            AND (flows.status IS NULL OR flows.status NOT IN ({_FINAL}))
        RETURNING dfid
        """,
        now=to_micros(now),
    )
    return {row[0] for row in rows}


def forget(tenants: Collection[str], before: datetime, transaction: Transaction, limit: int) -> int:
    """Delete rows that reached a final status before this time. A flow that waits keeps its row."""
    cutoff = to_micros(before)
    old = select(flows.c.dfid).where(flows.c.seen_at < cutoff, flows.c.at < cutoff, flows.c.status.in_(FINAL))
    old = old.where(flows.c.tenant.in_(tenants))
    return transaction.connection.execute(delete(flows).where(flows.c.dfid.in_(old.limit(limit)))).rowcount


def remove(transaction: Transaction, dfids: Collection[str]) -> None:
    transaction.connection.execute(delete(flows).where(flows.c.dfid.in_(dfids)))

"""The marker table in a tenant's database: for each DFID, a digest of the statement that took effect there.

A marker with an empty `act` is a fence. It blocks the flow up to the version in `turn`, so that an executor that
has lost its lease cannot act after its claim was released.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from sqlalchemy import Connection, inspect, text

from airlock.adapters.facts.databases import start_time_limit
from airlock.adapters.store.database import Transaction

TABLE = "airlock_effects"
FENCE = ""
KEPT_FOR = timedelta(days=30)
"""At least. It is no setting, since installations that share a table prune each other's markers."""
RELIED_ON_FOR = KEPT_FOR - timedelta(days=1)
"""For a claim older than this, a missing marker proves nothing. The day is for clocks that differ."""

_CREATE = f"""
    CREATE TABLE IF NOT EXISTS {TABLE}
    (dfid TEXT PRIMARY KEY, act TEXT NOT NULL, turn INTEGER NOT NULL, at BIGINT NOT NULL)
"""
_MARK = f"""
    INSERT INTO {TABLE} (dfid, act, turn, at) SELECT dfid, act, turn, :now FROM batch WHERE true
    ON CONFLICT (dfid) DO UPDATE SET act = excluded.act, turn = excluded.turn, at = excluded.at
    WHERE {TABLE}.act = '{FENCE}' AND {TABLE}.turn < excluded.turn
    RETURNING dfid
"""
TRIAL = f"WITH batch AS (SELECT '' AS dfid, '' AS act, 0 AS turn) {_MARK.replace(':now', '0')}"
"""For `check --connect` to prepare. It needs the same columns and privileges as marking does."""
_FENCE = f"UPDATE {TABLE} SET act = '{FENCE}' WHERE dfid IN (SELECT dfid FROM batch)"
_READ = f"SELECT dfid, act FROM {TABLE} WHERE dfid IN (SELECT dfid FROM batch)"
_PAGE = f"SELECT dfid, at FROM {TABLE} WHERE dfid > :after ORDER BY dfid LIMIT :size"
_DELETE = f"DELETE FROM {TABLE} WHERE dfid IN (SELECT dfid FROM batch) AND at < :before"


def mark(connection: Connection, acts: Mapping[str, tuple[str, int]], now: datetime) -> dict[str, str]:
    """Begin a transaction and mark each DFID with its (digest, version). Return the markers that were there already.

    A second executor with the same DFID waits here until the first has committed or rolled back.
    """
    start_time_limit(connection)
    transaction, rows = Transaction(connection), ((dfid, *act) for dfid, act in acts.items())
    # Asked first, so that a user without the right to create tables can work with one made for it.
    if TABLE not in connection.info and not inspect(connection).has_table(TABLE):
        transaction.begin()
        transaction.lock({TABLE: True})  # of two that create it at once, PostgreSQL would fail one
        connection.execute(text(_CREATE))
        connection.commit()
    connection.info[TABLE] = True  # cached for this connection, which is discarded if marking fails
    transaction.begin()
    new = {row[0] for row in transaction.over(rows, "dfid act turn:int", _MARK, now=int(now.timestamp()))}
    return dict(transaction.over(((dfid,) for dfid in acts.keys() - new), "dfid", _READ))


def fence(connection: Connection, dfids: Iterable[str]) -> None:
    """Turn markers that this transaction wrote into fences, so that it can commit without their statements."""
    start_time_limit(connection)
    Transaction(connection).over(((dfid,) for dfid in dfids), "dfid", _FENCE)


def old_in_page(connection: Connection, after: str, size: int, before: datetime) -> tuple[set[str], str | None]:
    """Of the next markers by DFID: those from before that time, and the last DFID unless the table ends here.

    The table has no index on `at`, so a search for old markers alone might read all of it.
    """
    start_time_limit(connection)
    rows, cutoff = connection.execute(text(_PAGE), {"after": after, "size": size}).all(), before.timestamp()
    return {dfid for dfid, at in rows if at < cutoff}, rows[-1][0] if len(rows) == size else None


def delete(connection: Connection, dfids: Iterable[str], before: datetime) -> None:
    """It spares a marker that has been written again since it was read."""
    start_time_limit(connection)
    Transaction(connection).over(((dfid,) for dfid in dfids), "dfid", _DELETE, before=int(before.timestamp()))

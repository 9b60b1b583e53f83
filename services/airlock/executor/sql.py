"""`sql` actions, exactly once: each DFID goes into a marker table in the same transaction as its statement."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import SQLAlchemyError

from airlock.facts.databases import TIME_LIMIT, cause_of, is_outage, start_time_limit
from airlock.flow.flow import Statement
from airlock.store.database import Transaction

MARKERS = "airlock_effects"
_CREATE = f"CREATE TABLE IF NOT EXISTS {MARKERS} (dfid TEXT PRIMARY KEY, at BIGINT NOT NULL)"
_MARK = f"""
    INSERT INTO {MARKERS} (dfid, at) SELECT dfid, :now FROM batch WHERE true
    ON CONFLICT (dfid) DO NOTHING RETURNING dfid
"""
_BATCH_TIME_LIMIT = 3 * TIME_LIMIT


@dataclass(frozen=True, slots=True)
class Acted:
    rows: int | None
    """None when the marker was there already: an earlier executor acted, and stopped before it could say so."""


@dataclass(frozen=True, slots=True)
class Failed:
    """The database refused this statement. It had no effect."""

    cause: str


@dataclass(frozen=True, slots=True)
class Interrupted:
    cause: str
    may_have_acted: bool = False


Outcome = Acted | Failed | Interrupted


def run_all(connection: Connection, statements: Mapping[str, Statement], now: datetime) -> dict[str, Outcome]:
    """Run each DFID's statement, in order and, unless one fails, in one transaction."""
    outcomes: dict[str, Outcome] = {}
    errors = (SQLAlchemyError, connection.dialect.loaded_dbapi.Error, OverflowError)
    deadline = time.monotonic() + _BATCH_TIME_LIMIT
    pending = [list(statements)]
    while pending:
        dfids, stage = pending.pop(), "marking"
        try:
            new = _mark(connection, dfids, now)
            stage = "acting"
            rows = dict(_execute(connection, {dfid: statements[dfid] for dfid in dfids if dfid in new}))
            stage = "committing"
            connection.commit()
            outcomes |= {dfid: Acted(rows.get(dfid)) for dfid in dfids}
        except errors as error:
            cause = cause_of(error)
            if stage == "marking" or is_outage(error) or not _rolled_back(connection):
                connection.invalidate()
                outcomes |= dict.fromkeys(dfids, Interrupted(cause, may_have_acted=stage == "committing"))
                break
            if len(dfids) == 1:
                outcomes[dfids[0]] = Failed(cause)
            else:
                pending += dfids[len(dfids) // 2 :], dfids[: len(dfids) // 2]
        if time.monotonic() > deadline:
            cause = "the batch ran out of time before its turn came"
            break
    return {dfid: outcomes.get(dfid) or Interrupted(cause) for dfid in statements}


def _mark(connection: Connection, dfids: list[str], now: datetime) -> set[str]:
    """Return the DFIDs that had no marker. A second executor with the same DFID waits here for the first."""
    start_time_limit(connection)
    # Asked first, so that a user without the right to create tables can work with one made for it.
    if not inspect(connection).has_table(MARKERS):
        connection.execute(text(_CREATE))
        connection.commit()
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # left to itself, the driver would commit the markers alone
    rows = Transaction(connection).over(((dfid,) for dfid in dfids), "dfid", _MARK, now=int(now.timestamp()))
    return {row[0] for row in rows}


def _execute(connection: Connection, statements: Mapping[str, Statement]) -> Iterator[tuple[str, int]]:
    """The rows that each statement changed. SQLAlchemy would give only their sum, so this uses the driver."""
    cursor: Any = connection.connection.cursor()
    for sql, group in groupby(statements, key=lambda dfid: statements[dfid].sql):
        compiled, dfids = str(text(sql).compile(dialect=connection.dialect)), list(group)
        if connection.dialect.name == "sqlite":
            for dfid in dfids:
                start_time_limit(connection)
                cursor.execute(compiled, statements[dfid].values).fetchall()
                yield dfid, cursor.rowcount
        else:
            cursor.executemany(compiled, [statements[dfid].values for dfid in dfids], returning=True)
            for dfid in dfids:
                yield dfid, cursor.rowcount
                cursor.nextset()


def _rolled_back(connection: Connection) -> bool:
    try:
        connection.rollback()
        # After a commit that failed, SQLAlchemy takes the transaction as ended. SQLite keeps it open.
        connection.connection.rollback()
    except (SQLAlchemyError, connection.dialect.loaded_dbapi.Error):
        return False
    return True

"""`sql` actions, exactly once: each DFID goes into a marker table in the same transaction as its statement."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Dialect, text
from sqlalchemy.exc import SQLAlchemyError

from airlock.executor import markers
from airlock.facts.databases import TIME_LIMIT, cause_of, is_outage, start_time_limit
from airlock.flow.claim import Statement
from airlock.flow.identity import canonical, digest

_BATCH_TIME_LIMIT = 3 * TIME_LIMIT


class Act(Struct, frozen=True, gc=False):
    statement: Statement
    turn: int
    only_fence: bool
    """Do not act, and see to it that nobody else does on this claim."""

    def digest(self) -> str:
        return digest(canonical(self.statement))


class Acted(Struct, frozen=True, gc=False):
    rows: int | None
    """None when the marker was there already: an earlier executor acted, and stopped before it could say so."""


class Failed(Struct, frozen=True, gc=False):
    """The database refused this statement. It had no effect."""

    cause: str


class Interrupted(Struct, frozen=True, gc=False):
    cause: str
    may_have_acted: bool = False


class Fenced(Struct, frozen=True, gc=False):
    """It had no effect, and this claim never will have."""


Outcome = Acted | Failed | Interrupted | Fenced


def run_all(connection: Connection, acts: Mapping[str, Act], now: datetime) -> dict[str, Outcome]:
    """Run each DFID's statement, in order and, unless one fails, in one transaction."""
    outcomes: dict[str, Outcome] = {}
    errors = (SQLAlchemyError, connection.dialect.loaded_dbapi.Error, OverflowError)
    deadline = time.monotonic() + _BATCH_TIME_LIMIT
    pending = [list(acts)]
    while pending:
        dfids, stage = pending.pop(), "marking"
        try:
            marks = {d: (markers.FENCE if acts[d].only_fence else acts[d].digest(), acts[d].turn) for d in dfids}
            found = markers.mark(connection, marks, now)
            stage = "acting"
            due = {dfid: acts[dfid].statement for dfid in dfids if dfid not in found and not acts[dfid].only_fence}
            rows = dict(_execute(connection, due))
            stage = "committing"
            connection.commit()
            outcomes |= {d: Acted(rows[d]) if d in rows else _not_run(acts[d], found.get(d)) for d in dfids}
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
    return {dfid: outcomes.get(dfid) or Interrupted(cause) for dfid in acts}


def _not_run(act: Act, marker: str | None) -> Outcome:
    if marker in (None, markers.FENCE):
        return Fenced()
    if marker == act.digest():
        return Acted(None)
    # The store has forgotten the flow, or is a new one, and the event's id has come back with other data.
    return Failed(f"{markers.TABLE} shows that an earlier event with this id took effect with other values")


def _execute(connection: Connection, statements: Mapping[str, Statement]) -> Iterator[tuple[str, int]]:
    """The rows that each statement changed. SQLAlchemy would give only their sum, so this uses the driver."""
    cursor: Any = connection.connection.cursor()
    for sql, group in groupby(statements, key=lambda dfid: statements[dfid].sql):
        compiled, dfids = _compiled(sql, connection.dialect), list(group)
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


@lru_cache(1_024)
def _compiled(sql: str, dialect: Dialect) -> str:
    return str(text(sql).compile(dialect=dialect))


def _rolled_back(connection: Connection) -> bool:
    try:
        connection.rollback()
        # After a commit that failed, SQLAlchemy takes the transaction as ended. SQLite keeps it open.
        connection.connection.rollback()
    except (SQLAlchemyError, connection.dialect.loaded_dbapi.Error):
        return False
    return True

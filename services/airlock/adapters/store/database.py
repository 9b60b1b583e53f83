"""Connections and transactions. What differs between SQLite and PostgreSQL is here and nowhere else."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import accumulate
from typing import Any

import orjson
from sqlalchemy import URL, Connection, Engine, TextClause, create_engine, event, text
from sqlalchemy.exc import SQLAlchemyError

from airlock.adapters.failures import is_passing, is_time_out
from airlock.domain.errors import InternalError, Unavailable, first_line

_SWEPT_AT_ONCE = 10_000
_SQL_TYPES = {"int": "BIGINT", "real": "DOUBLE PRECISION", "place": "INTEGER"}


class Transaction:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.first_row: Sequence[Any] = ()
        self._is_postgres = connection.dialect.name == "postgresql"

    def begin(self, query: str = "") -> None:
        """Until then each statement is committed alone.

        `query` is sent in the same round trip as BEGIN. It must give one row, which is kept in `first_row`.
        """
        if not query:
            self.connection.exec_driver_sql("BEGIN" if self._is_postgres else "BEGIN IMMEDIATE")
        elif self._is_postgres:
            self.first_row = self.connection.exec_driver_sql(f"BEGIN; {query}").one()
        else:
            self.begin()
            self.first_row = self.connection.exec_driver_sql(query).one()

    def over(
        self, rows: Iterable[tuple[Any, ...]], columns: str, sql: str, *, by_index: bool = False, **values: Any
    ) -> Sequence[Any]:
        """Run one statement that reads `rows` as a table named `batch`, and return what it returns.

        `columns` names them, as in "dfid turn:int rank:real". The last may be of `:bytes`. The rows are sorted, so
        that two transactions lock the same keys in the same order.

        `by_index` has each row looked up in an index, which there must be. It is for tables that fill and empty faster
        than their statistics follow, and which PostgreSQL would then read whole for each batch.
        """
        if not (batch := sorted(rows)):
            return []
        if columns.endswith(":bytes"):  # JSON has none, so they travel in one parameter, and each row has its place
            values["bytes"], ends = b"".join(row[-1] for row in batch), accumulate(len(row[-1]) for row in batch)
            batch = [(*row[:-1], end - len(row[-1]) + 1, len(row[-1])) for row, end in zip(batch, ends, strict=True)]
        statement = _over_batch(self._is_postgres, columns, sql, by_index)
        result = self.connection.execute(statement, {"batch": orjson.dumps(batch).decode(), **values})
        return result.all() if result.returns_rows else []

    def skip_ids(self, table: str) -> None:
        """After a restore, a running process may remember ids that the table would otherwise give out again."""
        if self._is_postgres:
            sequence = f"pg_get_serial_sequence('{table}', 'id')"
            self.connection.execute(text(f"SELECT setval({sequence}, nextval({sequence}) + {2**32})"))

    def lock(self, names: Mapping[str, bool]) -> None:
        """Lock each name until the transaction ends: alone where it maps to true, and otherwise shared."""
        sql = """
            SELECT CASE WHEN alone = 1 THEN pg_advisory_xact_lock(hashtextextended(name, 0))
                ELSE pg_advisory_xact_lock_shared(hashtextextended(name, 0)) END FROM batch
        """
        if self._is_postgres:
            self.over(((name, int(is_alone)) for name, is_alone in names.items()), "name alone:int", sql)

    def wait_briefly_for_locks(self) -> None:
        """For a transaction that several tenants share, so that one's locked row does not stop them all."""
        if self._is_postgres:
            self.connection.exec_driver_sql("SET LOCAL lock_timeout = '250ms'")

    def row_lock(self, clause: str) -> str:
        """SQLite has no such clause and needs none: a transaction there has the whole file."""
        return clause if self._is_postgres else ""


@cache
def _over_batch(is_postgres: bool, columns: str, sql: str, by_index: bool) -> TextClause:
    def cell(position: int, kind: str) -> str:
        if kind == "bytes":
            return f"substr(:bytes, {cell(position, 'place')}, {cell(position + 1, 'place')})"
        found = f"value ->> {position}" if is_postgres else f"json_extract(value, '$[{position}]')"
        return f"CAST({found} AS {_SQL_TYPES[kind]})" if kind else found

    named = (column.partition(":") for column in columns.split())
    cells = [f"{cell(position, kind)} AS {name}" for position, (name, _, kind) in enumerate(named)]
    rows = "jsonb_array_elements(CAST(:batch AS jsonb))" if is_postgres else "json_each(:batch)"
    if by_index and is_postgres:  # always true, but the planner expects it to leave a single row
        rows += " WHERE jsonb_typeof(value) = 'array'"
    return text(f"WITH batch AS (SELECT {', '.join(cells)} FROM {rows}) {sql}")


class Store:
    """A failure of the database is raised as Unavailable if it will pass, and otherwise as InternalError."""

    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _sqlite(url) if self.is_sqlite else _postgres(url)
        # Threads queue here instead of in SQLite's busy handler, which sleeps and is not fair.
        self._one_writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def transaction(self, query: str = "") -> Iterator[Transaction]:
        """Durable once the block has ended. `query` is as for `begin`."""
        with self._one_writer, self.reading() as transaction:
            transaction.begin(query)
            yield transaction
            transaction.connection.commit()

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """Each statement stands alone, and sees what was committed when it began."""
        try:
            with self.engine.connect() as connection:
                yield Transaction(connection)
        except SQLAlchemyError as error:
            kind = Unavailable if is_passing(error) or is_time_out(error) else InternalError
            raise kind(f"the store failed: {first_line(error)}") from error

    def sweep(self, delete: Callable[[Transaction, int], int]) -> None:
        """Delete old rows a bounded number at a time, so that no transaction keeps others waiting for long."""
        deleted = _SWEPT_AT_ONCE
        while deleted >= _SWEPT_AT_ONCE:
            with self.transaction() as transaction:
                deleted = delete(transaction, _SWEPT_AT_ONCE)

    def close(self) -> None:
        self.engine.dispose()


def _sqlite(url: URL) -> Engine:
    # Each connection has its own cache of pages, so the last one that was used is the best one to use.
    arguments = {"isolation_level": None, "timeout": 30}
    engine = create_engine(url, connect_args=arguments, hide_parameters=True, pool_use_lifo=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-32000")

    return engine


def _postgres(url: URL) -> Engine:
    from airlock.adapters.postgres import engine_for  # the driver takes a tenth of a second to import

    # A frozen replica must not keep a breaker row locked, or no trip could commit.
    settings = {"idle_in_transaction_session_timeout": "30s", "jit": "off"}
    libpq = {"connect_timeout": 10, "tcp_user_timeout": 60_000}
    pool: dict[str, Any] = {"pool_size": 10, "max_overflow": 5, "pool_use_lifo": True}
    return engine_for(url, settings, libpq, writable=True, hide_parameters=True, **pool)

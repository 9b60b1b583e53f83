"""Connections to tenants' databases, with time limits, and what their errors mean."""

import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.exc import SQLAlchemyError

from airlock.contract.cel.scope import Unreachable
from airlock.contract.secrets import Address
from airlock.contract.urls import database_url
from airlock.flow.errors import UsageError, first_line

TIME_LIMIT = 5
"""Seconds for one statement, or for one connection to be made."""

_SQLITE_OUTAGES = ("BUSY", "LOCKED", "CANTOPEN", "IOERR", "FULL", "READONLY", "NOTADB", "CORRUPT", "NOMEM")
# Connection, read-only standby, credentials, deadlock, resources, lock not available, shutdown, system.
_POSTGRES_OUTAGES = ("08", "25006", "25P03", "28", "40", "53", "55P03", "57P", "58")


class Databases:
    def __init__(self, *, writable: bool) -> None:
        self._writable = writable
        self._engines: dict[URL, Engine] = {}
        self._down: dict[URL, tuple[float, str]] = {}
        self._opening = threading.Lock()

    def connect(self, name: str, url: URL) -> Connection:
        """Raises Unreachable. A database that was slow to fail is left alone for a while, as it delays others."""
        started = time.monotonic()
        retry_at, cause = self._down.get(url, (started, ""))
        if started >= retry_at:
            try:
                return self._engine(url).connect()
            except SQLAlchemyError as error:
                cause, now = cause_of(error), time.monotonic()
                self._down[url] = (now + 5 * (now - started), cause)
        raise Unreachable(f"database {name} cannot be reached: {cause}")

    def _engine(self, url: URL) -> Engine:
        with self._opening:
            if url not in self._engines:
                make: Callable[[URL, bool], Engine] = _sqlite if url.drivername == "sqlite" else _postgres
                self._engines[url] = make(url, self._writable)
            return self._engines[url]

    def close(self) -> None:
        for engine in self._engines.values():
            engine.dispose()


def url_of(name: str, address: Address | None) -> URL:
    """Raises Unreachable."""
    try:
        if address is None:
            raise UsageError("the contract no longer names it")
        return database_url(address.resolve(), address.folder)
    except UsageError as error:
        raise Unreachable(f"database {name} cannot be reached: {error}") from None


def start_time_limit(connection: Connection) -> None:
    """Call before each statement. PostgreSQL keeps the limit itself; SQLite has to be asked to look at the time."""
    driver = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        deadline = time.monotonic() + TIME_LIMIT
        driver.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)


def is_outage(error: BaseException) -> bool:
    """Whether the fault lies with the database, not with this statement or its values."""
    error = getattr(error, "orig", None) or error
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(_SQLITE_OUTAGES)
    if state := getattr(error, "sqlstate", None):
        return bool(state.startswith(_POSTGRES_OUTAGES))
    return type(error).__name__ in ("OperationalError", "InterfaceError")


def is_time_out(error: BaseException) -> bool:
    error = getattr(error, "orig", None) or error
    return getattr(error, "sqlstate", "") == "57014" or getattr(error, "sqlite_errorname", "") == "SQLITE_INTERRUPT"


def cause_of(error: BaseException) -> str:
    return (
        f"no answer within {TIME_LIMIT} s" if is_time_out(error) else first_line(getattr(error, "orig", None) or error)
    )


def _sqlite(url: URL, writable: bool) -> Engine:
    # Neither mode creates the file: a wrong path must not turn into an empty database.
    uri = f"{Path(url.database or '').as_uri()}?mode={'rw' if writable else 'ro'}"

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(uri, uri=True, timeout=TIME_LIMIT, isolation_level=None)
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=NullPool, paramstyle="named")


def _postgres(url: URL, writable: bool) -> Engine:
    engine = create_engine(
        url,
        connect_args={"connect_timeout": TIME_LIMIT, "tcp_user_timeout": 30_000},
        isolation_level="READ COMMITTED" if writable else "AUTOCOMMIT",
        pool_pre_ping=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(
            f"SET statement_timeout = '{TIME_LIMIT}s'; SET lock_timeout = '{TIME_LIMIT - 1}s'; "
            f"SET idle_in_transaction_session_timeout = '30s'; SET TIME ZONE 'UTC'"
        )
        if not writable:
            connection.execute("SET default_transaction_read_only = on")
        connection.commit()

    return engine

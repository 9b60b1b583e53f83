"""One batch's queries, over one connection to each database."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic

from sqlalchemy import URL, Connection, text
from sqlalchemy.exc import SQLAlchemyError

from airlock.adapters.facts import rows
from airlock.adapters.facts.databases import Databases, cause_of, is_wary, set_wary, start_time_limit, url_of
from airlock.adapters.facts.money import numbers_in, with_money_casts
from airlock.adapters.facts.parameters import for_driver
from airlock.adapters.failures import is_locked, is_passing, is_time_out
from airlock.contract.agent_keys.facts import Fact, Sql
from airlock.contract.cel.gaps import REPEATED_COLUMN
from airlock.contract.cel.scope import Rows, Unknown, Unreachable
from airlock.contract.secrets import Address
from airlock.contract.tenant import Tenant
from airlock.domain.flow import Json

TIME_OUTS_PER_BATCH = 2
"""Up to this many time-outs are blamed on their flows. With more the source counts as down, so the batch moves on."""
_ALONE = 4
_SHARED_FOR = 0.1

_Source = tuple[str, str]
"""Tenant and database."""
_Query = tuple[_Source, str]


class _SharedTransaction:
    """Lets queries that come in a row share a transaction on PostgreSQL, which saves sending settings with each.

    Each query still sees all that was committed before it. The transaction holds locks on tables, and a pooler's
    session, so it lasts only a moment. The first few queries go alone, since it costs two round trips.
    """

    def __init__(self) -> None:
        self.is_allowed = False
        self._connection: Connection | None = None
        self._queries = 0
        self._ends_at: float | None = None

    def before_query(self, connection: Connection, *, wary: bool) -> None:
        """Raises SQLAlchemyError."""
        if connection is not self._connection or wary != is_wary(connection):
            self.end()
        elif self._ends_at and monotonic() > self._ends_at:
            self._ends_at = None
            connection.rollback()
        set_wary(connection, wary)
        self._connection, self._queries = connection, self._queries + 1
        if self.is_allowed and self._queries > _ALONE and not self._ends_at and connection.dialect.name != "sqlite":
            self._ends_at = monotonic() + _SHARED_FOR
            connection.exec_driver_sql("BEGIN")

    def end(self) -> None:
        if self._connection and self._ends_at:
            with suppress(SQLAlchemyError):  # the connection is then replaced
                self._connection.rollback()
        self._queries, self._ends_at = 0, None


class Queries:
    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._open = ExitStack()
        self._urls: dict[_Source, URL] = {}
        self._connections: dict[URL, Connection] = {}
        """Tenants with the same URL share a pool, which would be exhausted if each kept a connection for the batch."""
        self._down: dict[_Source | _Query, Unreachable] = {}
        self._time_outs: Counter[_Query] = Counter()
        self._shared = _SharedTransaction()

    @contextmanager
    def in_a_row(self) -> Iterator[None]:
        """For a block that waits for nothing but its queries, or calls `pause` before it does."""
        self._shared.is_allowed = True
        try:
            yield
        finally:
            self._shared.is_allowed = False
            self.pause()

    def pause(self) -> None:
        self._shared.end()

    def ask(self, tenant: Tenant, fact: Fact, sql: Sql, values: Json) -> Rows:
        """Raises Unknown or Unreachable."""
        source, stalls = (tenant.name, sql.database), self._databases.stalls
        query = (source, sql.text)
        if down := self._down.get(source) or self._down.get(query):
            raise type(down)(str(down))
        try:
            connection = self._connection(source, tenant.readable.get(sql.database))
        except Unreachable as unreachable:
            self._down[source] = unreachable
            raise
        has_stalled = query in stalls
        try:
            self._shared.before_query(connection, wary=has_stalled)
            start_time_limit(connection)
            statement = text(with_money_casts(connection, sql.text, numbers_in(values)))
            with connection.execute(statement, for_driver(connection, sql.text, values)) as result:
                columns, found = list(result.keys()), result.fetchmany((fact.many or 1) + 1)
        except (SQLAlchemyError, OverflowError) as error:
            self.pause()  # an error spoils the transaction
            self._time_outs[query] += is_time_out(error)
            down = Unreachable(f"database {sql.database} failed: {cause_of(error)}")
            if is_locked(error) or self._time_outs[query] > (0 if has_stalled else TIME_OUTS_PER_BATCH):
                stalls.note(query, has_stalled=True)
                self._down[query] = down  # the database's other tables can still be read
            elif is_passing(error):
                self._connections.pop(self._urls[source]).invalidate()
                self._down[source] = down
            else:
                raise Unknown(f"its query failed: {cause_of(error)}") from None
            raise down from None
        if has_stalled:
            stalls.note(query, has_stalled=False)
        repeated = {column: REPEATED_COLUMN for column in columns if columns.count(column) > 1}
        return rows.of_query(fact, [dict(zip(columns, row, strict=True)) | repeated for row in found])

    def _connection(self, source: _Source, address: Address | None) -> Connection:
        _, database = source
        if source not in self._urls:
            self._urls[source] = url_of(database, address)
        if (url := self._urls[source]) not in self._connections:
            self.pause()
            self._connections[url] = self._open.enter_context(self._databases.connect(database, url))
        return self._connections[url]

    def close(self) -> None:
        self._open.close()

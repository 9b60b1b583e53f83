"""One batch's queries, over one connection to each database."""

from collections import Counter
from contextlib import ExitStack

from sqlalchemy import URL, Connection, text
from sqlalchemy.exc import SQLAlchemyError

from airlock.contract.agent import Tenant
from airlock.contract.cel.scope import Rows, Unknown, Unreachable
from airlock.contract.reads import Fact
from airlock.contract.runs import Sql
from airlock.contract.secrets import Address
from airlock.facts import rows
from airlock.facts.databases import Databases, cause_of, is_outage, is_time_out, start_time_limit, url_of
from airlock.flow.flow import Json

TIME_OUTS_A_BATCH = 2
"""One slow answer is that flow's problem. More than this are the source's, and would stall the partition."""

_Source = tuple[str, str]
"""Tenant and database."""


class Queries:
    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._open = ExitStack()
        self._urls: dict[_Source, URL] = {}
        self._connections: dict[URL, Connection] = {}
        """Tenants with the same URL share a pool, which would run dry if each kept a connection for the batch."""
        self._down: dict[_Source, str] = {}
        self._time_outs: Counter[_Source] = Counter()

    def ask(self, tenant: Tenant, fact: Fact, sql: Sql, values: Json) -> Rows:
        """Raises Unknown or Unreachable."""
        source = (tenant.name, sql.database)
        if source in self._down:
            raise Unreachable(self._down[source])
        try:
            connection = self._connection(source, tenant.readable.get(sql.database))
        except Unreachable as unreachable:
            self._down[source] = str(unreachable)
            raise
        try:
            start_time_limit(connection)
            with connection.execute(text(sql.text), values) as result:
                found = result.mappings().fetchmany((fact.many or 1) + 1)
        except (SQLAlchemyError, OverflowError) as error:
            self._time_outs[source] += is_time_out(error)
            if is_outage(error) or self._time_outs[source] > TIME_OUTS_A_BATCH:
                self._connections.pop(self._urls[source]).close()
                self._down[source] = f"database {sql.database} failed: {cause_of(error)}"
                raise Unreachable(self._down[source]) from None
            raise Unknown(f"its query failed: {cause_of(error)}") from None
        return rows.of_query(fact, found)

    def _connection(self, source: _Source, address: Address | None) -> Connection:
        _, database = source
        if source not in self._urls:
            self._urls[source] = url_of(database, address)
        if (url := self._urls[source]) not in self._connections:
            self._connections[url] = self._open.enter_context(self._databases.connect(database, url))
        return self._connections[url]

    def close(self) -> None:
        self._open.close()

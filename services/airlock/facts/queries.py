"""One batch's queries, over one connection to each database."""

from collections import Counter
from contextlib import ExitStack

from sqlalchemy import Connection, text
from sqlalchemy.exc import SQLAlchemyError

from airlock.contract.agent import Fact, Tenant
from airlock.contract.cel.scope import Rows, Unknown, Unreachable
from airlock.contract.runs import Sql
from airlock.facts import rows
from airlock.facts.databases import Databases, cause_of, is_outage, is_time_out, start_time_limit
from airlock.flow.flow import Json

TIME_OUTS_A_BATCH = 2
"""One slow answer is that flow's problem. More than this are the source's, and would stall the partition."""

_Source = tuple[str, str]
"""Tenant and database."""


class Queries:
    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._open = ExitStack()
        self._connections: dict[_Source, Connection | Unreachable] = {}
        self._time_outs: Counter[_Source] = Counter()

    def ask(self, tenant: Tenant, fact: Fact, sql: Sql, values: Json) -> Rows:
        """Raises Unknown or Unreachable."""
        source = (tenant.name, sql.database)
        if source not in self._connections:
            try:
                opened = self._databases.connect(sql.database, tenant.readable.get(sql.database))
                self._connections[source] = self._open.enter_context(opened)
            except Unreachable as unreachable:
                self._connections[source] = unreachable
        if isinstance(connection := self._connections[source], Unreachable):
            raise Unreachable(str(connection))
        try:
            start_time_limit(connection)
            with connection.execute(text(sql.text), values) as result:
                found = result.mappings().fetchmany((fact.many or 1) + 1)
        except (SQLAlchemyError, OverflowError) as error:
            self._time_outs[source] += is_time_out(error)
            if is_outage(error) or self._time_outs[source] > TIME_OUTS_A_BATCH:
                self._connections[source] = down = Unreachable(f"database {sql.database} failed: {cause_of(error)}")
                raise down from None
            raise Unknown(f"its query failed: {cause_of(error)}") from None
        return rows.of_query(fact, found)

    def close(self) -> None:
        self._open.close()

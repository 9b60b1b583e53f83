"""Reads one batch's facts. No query is made twice within a batch."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from time import monotonic
from typing import Any, Self
from uuid import UUID

from sqlalchemy import Connection, text
from sqlalchemy.exc import SQLAlchemyError

from airlock.contract.agent import Agent, Sql, Tenant
from airlock.contract.cel.scope import Postponed, Scope, Unknown, Unreachable
from airlock.facts.databases import Databases, cause_of, is_outage, is_time_out, start_time_limit
from airlock.flow.flow import Flow, Json
from airlock.flow.identity import canonical
from airlock.flow.values import UnsafeValue, guarded

MAX_FACT_BYTES = 32 * 1024
_TIME_OUTS_A_BATCH = 2
_SECONDS_A_BATCH = 1.0

_Source = tuple[str, str]
"""Tenant and database."""


def bound_values(sql: Sql, scope: Scope) -> Json:
    """The values of a statement's :names. A list or an object is bound as JSON text."""
    values = {name: expression.value(scope) for name, expression in sql.bind.items()}
    return {name: canonical(v).decode() if isinstance(v, list | dict) else v for name, v in values.items()}


class FactReader:
    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._open = ExitStack()
        self._connections: dict[_Source, Connection | Unreachable] = {}
        self._answers: dict[tuple[_Source, str, bytes], Json | Unknown | None] = {}
        self._seconds: dict[str, float] = defaultdict(float)
        self._reading_for: Scope | None = None
        self._time_outs: Counter[_Source] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope:
        event = agent.event.shape.view(flow.event.data)
        return Scope(flow.dfid, event, params or {}, partial(self._read, tenant, agent))

    def _read(self, tenant: Tenant, agent: Agent, name: str, scope: Scope) -> Json | None:
        fact = agent.facts[name]
        try:
            values = bound_values(fact.sql, scope)
            key = ((tenant.name, fact.sql.database), fact.sql.text, canonical(values))
            if key not in self._answers:
                # A tenant's slow database must not keep other tenants waiting behind it in the partition.
                if self._seconds[tenant.name] > _SECONDS_A_BATCH and scope is not self._reading_for:
                    raise Postponed("its database has had its share of this batch")
                started, self._reading_for = monotonic(), scope
                self._answers[key] = answer = self._ask(tenant, fact.sql, values)
                # Failures have limits of their own, and must be reported, not put off.
                self._seconds[tenant.name] += 0 if isinstance(answer, Unknown) else monotonic() - started
            if isinstance(row := self._answers[key], Unknown):
                raise type(row)(str(row))
            if row is None and not fact.optional:
                raise Unknown("its query gave no row")
        except Unknown as unknown:
            raise type(unknown)(f"facts.{name} is unknown: {unknown}") from None
        return row

    def _ask(self, tenant: Tenant, sql: Sql, values: Json) -> Json | Unknown | None:
        source = (tenant.name, sql.database)
        if source not in self._connections:
            try:
                opened = self._databases.connect(sql.database, tenant.readable.get(sql.database))
                self._connections[source] = self._open.enter_context(opened)
            except Unreachable as unreachable:
                self._connections[source] = unreachable
        if isinstance(connection := self._connections[source], Unreachable):
            return connection
        try:
            start_time_limit(connection)
            with connection.execute(text(sql.text), values) as result:
                rows = result.mappings().fetchmany(2)
        except (SQLAlchemyError, OverflowError) as error:
            self._time_outs[source] += is_time_out(error)
            # One slow query is that flow's problem. Several are the database's, and would stall the partition.
            if is_outage(error) or self._time_outs[source] > _TIME_OUTS_A_BATCH:
                self._connections[source] = down = Unreachable(f"database {sql.database} failed: {cause_of(error)}")
                return down
            return Unknown(f"its query failed: {cause_of(error)}")
        if len(rows) > 1:
            return Unknown("its query gave more than one row")
        return _as_fact(dict(rows[0])) if rows else None


def _as_fact(row: dict[str, Any]) -> Json | Unknown:
    try:
        fact = {column: _as_json(value, column) for column, value in row.items()}
        guarded(fact, "its row")
    except UnsafeValue as unsafe:
        return Unknown(str(unsafe))
    if len(canonical(fact)) > MAX_FACT_BYTES:
        return Unknown(f"its row is larger than {MAX_FACT_BYTES // 1024} KiB; select fewer columns")
    return fact


def _as_json(value: Any, column: str) -> Any:
    match value:
        case None | bool() | int() | float() | str() | dict():
            return value
        case list():
            return [_as_json(item, column) for item in value]
        case Decimal():
            return float(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case UUID():
            return str(value)
    raise UnsafeValue(f"column {column} holds {type(value).__name__}; cast it to text or a number")

"""Reads one batch's facts. No query or request is made twice within a batch."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Protocol, Self, TypeVar

from airlock.adapters.facts import pages, rows
from airlock.adapters.facts.apis import CONCURRENT_REQUESTS, Apis, TimedOut
from airlock.adapters.facts.databases import Databases
from airlock.adapters.facts.queries import TIME_OUTS_PER_BATCH, Queries
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.facts import Fact, Http, Sql
from airlock.contract.agent_keys.tools import Tool
from airlock.contract.cel.scope import Postponed, Rows, Scope, Unknown, Unreachable
from airlock.contract.tenant import Tenant
from airlock.domain.codec import canonical
from airlock.domain.flow import Flow, Json

_SECONDS_PER_BATCH = 1.0
_REQUESTS_IN_FLIGHT = 2 * CONCURRENT_REQUESTS

_RequestKey = tuple[str, str, str]
"""Tenant, connection and path."""


class _AgentContext(Protocol):
    @property
    def tenant(self) -> Tenant: ...

    @property
    def agent(self) -> Agent: ...


_Context = TypeVar("_Context", bound=_AgentContext)
_Result = TypeVar("_Result")


class Facts(Protocol):
    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope: ...

    def look_up(self, flow: Flow, tenant: Tenant, agent: Agent, tool: Tool, params: Json) -> Rows:
        """A tool's result for valid arguments, without its private columns. Raises Unknown."""


@dataclass(frozen=True)
class FactSources:
    """The connection pools, which all batches share."""

    databases: Databases = field(default_factory=partial(Databases, writable=False))
    apis: Apis = field(default_factory=Apis)

    @classmethod
    def patient(cls) -> Self:
        """For a command, which has no lane to hand back: a slow source is given its whole time limit."""
        return cls(Databases(writable=False, is_patient=True), Apis(is_patient=True))

    def close(self) -> None:
        self.databases.close()
        self.apis.close()


def bound_values(sql: Sql, scope: Scope) -> Json:
    """The values of a statement's :names. A list or an object is bound as JSON text."""
    values = {name: expression.value(scope) for name, expression in sql.bind.items()}
    return {name: canonical(v).decode() if type(v) in (list, dict) else v for name, v in values.items()}


class FactReader:
    def __init__(self, sources: FactSources) -> None:
        self._apis = sources.apis
        self._queries = Queries(sources.databases)
        self._query_results: dict[tuple[object, ...], Rows | Unknown] = {}
        self._responses: dict[_RequestKey, pages.Page | Unknown] = {}
        self._wanted: set[_RequestKey] | None = None
        """While looking ahead: the requests that were needed and are not yet made."""
        self._time_outs: Counter[tuple[str, str]] = Counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._reading_for: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queries.close()

    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope:
        event = agent.event.view(flow.event.data)
        return Scope(
            flow.dfid, event, params or {}, partial(self._read, flow.dfid, tenant, agent), flow.job_in_expressions
        )

    def look_up(self, flow: Flow, tenant: Tenant, agent: Agent, tool: Tool, params: Json) -> Rows:
        scope = self.scope(flow, tenant, agent, tool.asked.view(params))
        return rows.of_tool(tool, self._fetch(flow.dfid, tenant, tool.fact, scope))

    def map(self, read: Callable[[_Context], _Result], contexts: Sequence[_Context]) -> list[_Result]:
        """Apply a function that reads facts through this reader. It is called more than once, so it must be pure."""
        self.look_ahead(read, contexts)
        with self.in_a_row():
            return [read(context) for context in contexts]

    def in_a_row(self) -> AbstractContextManager[None]:
        """Makes many queries cheaper. The block must wait for nothing but the facts that it reads."""
        return self._queries.in_a_row()

    def look_ahead(self, read: Callable[[_Context], object], contexts: Sequence[_Context]) -> None:
        """Call `read` without sending anything, to learn which HTTP requests it needs. Then make them concurrently."""
        by_tenant = defaultdict(list)
        for context in contexts:
            if context.agent.reads_apis:
                by_tenant[context.tenant.name].append(context)
        for name, own in by_tenant.items():
            while own and self._seconds[name] <= _SECONDS_PER_BATCH:
                group, own = own[:CONCURRENT_REQUESTS], own[CONCURRENT_REQUESTS:]
                while wanted := self._wanted_by(read, group):  # one fact's path may depend on another fact
                    self._get_all(group[0].tenant, wanted)

    def _wanted_by(self, read: Callable[[_Context], object], contexts: list[_Context]) -> list[_RequestKey]:
        self._wanted = wanted = set[_RequestKey]()
        try:
            for context in contexts:
                read(context)
        finally:
            self._wanted = None
        return sorted(wanted)

    def _read(self, dfid: str, tenant: Tenant, agent: Agent, name: str, scope: Scope) -> Rows:
        fact = agent.facts[name]
        try:
            found = self._fetch(dfid, tenant, fact, scope)
            if found is None and not fact.optional:
                raise Unknown("its query gave no row" if isinstance(fact.source, Sql) else "its API has no such thing")
        except Unknown as unknown:
            kind = type(unknown) if isinstance(unknown, Unreachable) else Unknown
            raise kind(f"facts.{name} is unknown: {unknown}") from None
        return found

    def _fetch(self, dfid: str, tenant: Tenant, fact: Fact, scope: Scope) -> Rows:
        if isinstance(fact.source, Sql):
            return self._query(dfid, tenant, fact, fact.source, bound_values(fact.source, scope))
        return pages.read(fact, fact.source.path.value(scope), partial(self._get, dfid, tenant, fact.source))

    def _query(self, dfid: str, tenant: Tenant, fact: Fact, sql: Sql, values: Json) -> Rows:
        key = (tenant.name, sql.database, sql.text, fact.many, fact.prohibited_columns, canonical(values))
        if key not in self._query_results:
            self._check_time_share(dfid, tenant)
            started = monotonic()
            try:
                self._query_results[key] = self._queries.ask(tenant, fact, sql, values)
                # Failures have limits of their own, and must be reported, not postponed.
                self._seconds[tenant.name] += monotonic() - started
            except Unknown as unknown:
                self._query_results[key] = unknown
        if isinstance(answer := self._query_results[key], Unknown):
            raise type(answer)(str(answer))
        return answer

    def _get(self, dfid: str, tenant: Tenant, http: Http, path: str) -> pages.Page:
        if (key := (tenant.name, http.connection, path)) not in self._responses:
            if self._wanted is not None:
                self._wanted.add(key)
                raise Postponed("its request is still to be made")
            self._check_time_share(dfid, tenant)
            self._get_all(tenant, [key])
        if isinstance(response := self._responses[key], TimedOut) and self._is_timing_out(key):
            raise Unreachable(f"connection {http.connection} gave {response}")
        if isinstance(response, Unknown):
            raise type(response)(str(response))
        return response

    def _get_all(self, tenant: Tenant, wanted: list[_RequestKey]) -> None:
        def get(key: _RequestKey) -> pages.Page | Unknown:
            try:
                if self._is_timing_out(key):
                    return TimedOut("no answer to several requests")
                return self._apis.page(tenant.connections[key[1]], key[2])
            except Unknown as unknown:
                return unknown

        self._queries.pause()
        started = monotonic()
        for first in range(0, len(wanted), _REQUESTS_IN_FLIGHT):
            some = wanted[first : first + _REQUESTS_IN_FLIGHT]
            self._responses |= zip(some, list(self._apis.threads.map(get, some)), strict=True)
            self._time_outs.update(key[:2] for key in some if isinstance(self._responses[key], TimedOut))
        self._seconds[tenant.name] += monotonic() - started

    def _is_timing_out(self, key: _RequestKey) -> bool:
        return self._time_outs[key[:2]] > TIME_OUTS_PER_BATCH

    def _check_time_share(self, dfid: str, tenant: Tenant) -> None:
        """A tenant's slow source must not keep others waiting behind it. A flow that has begun reading may finish."""
        if self._seconds[tenant.name] > _SECONDS_PER_BATCH and dfid != self._reading_for and self._wanted is None:
            raise Postponed("its source has had its share of this batch")
        self._reading_for = dfid

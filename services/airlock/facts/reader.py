"""Reads one batch's facts. No query or request is made twice within a batch."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Protocol, Self, TypeVar

from airlock.contract.agent import Agent, Tenant
from airlock.contract.cel.scope import Postponed, Rows, Scope, Unknown, Unreachable
from airlock.contract.reads import Fact, Http, Tool
from airlock.contract.runs import Sql
from airlock.facts import rows
from airlock.facts.apis import AT_ONCE, Apis, TimedOut
from airlock.facts.databases import Databases
from airlock.facts.queries import TIME_OUTS_A_BATCH, Queries
from airlock.flow.flow import Flow, Json
from airlock.flow.identity import canonical

_SECONDS_A_BATCH = 1.0

_Get = tuple[str, str, str]
"""Tenant, connection and path."""


class _Owned(Protocol):
    @property
    def tenant(self) -> Tenant: ...

    @property
    def agent(self) -> Agent: ...


_Case = TypeVar("_Case", bound=_Owned)
_Seen = TypeVar("_Seen")


class Facts(Protocol):
    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope: ...

    def look_up(self, flow: Flow, tenant: Tenant, agent: Agent, tool: Tool, params: Json) -> Rows:
        """A tool's result for arguments that fit it, less whatever is private. Raises Unknown."""


@dataclass(frozen=True)
class Sources:
    """What outlasts a batch."""

    databases: Databases = field(default_factory=partial(Databases, writable=False))
    apis: Apis = field(default_factory=Apis)

    def close(self) -> None:
        self.databases.close()
        self.apis.close()


def bound_values(sql: Sql, scope: Scope) -> Json:
    """The values of a statement's :names. A list or an object is bound as JSON text."""
    values = {name: expression.value(scope) for name, expression in sql.bind.items()}
    return {name: canonical(v).decode() if type(v) in (list, dict) else v for name, v in values.items()}


class FactReader:
    def __init__(self, sources: Sources) -> None:
        self._apis = sources.apis
        self._queries = Queries(sources.databases)
        self._answers: dict[tuple[object, ...], Rows | Unknown] = {}
        self._responses: dict[_Get, object] = {}
        self._wanted: set[_Get] | None = None
        """While looking ahead: the requests that are noted, and not yet made."""
        self._time_outs: Counter[tuple[str, str]] = Counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._reading_for: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queries.close()

    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope:
        event = agent.event.view(flow.event.data)
        return Scope(flow.dfid, event, params or {}, partial(self._read, flow.dfid, tenant, agent))

    def look_up(self, flow: Flow, tenant: Tenant, agent: Agent, tool: Tool, params: Json) -> Rows:
        scope = self.scope(flow, tenant, agent, tool.asked.view(params))
        return rows.of_tool(tool, self._fetch(flow.dfid, tenant, tool.fact, scope))

    def map(self, look: Callable[[_Case], _Seen], cases: Sequence[_Case]) -> list[_Seen]:
        """Apply a function that reads facts from here, and changes nothing."""
        self.look_ahead(look, cases)
        return [look(case) for case in cases]

    def look_ahead(self, look: Callable[[_Case], object], cases: Sequence[_Case]) -> None:
        """Run it dry to learn which requests it needs, and make those side by side."""
        by_tenant = defaultdict(list)
        for case in cases:
            if case.agent.reads_apis:
                by_tenant[case.tenant.name].append(case)
        for name, own in by_tenant.items():
            while own and self._seconds[name] <= _SECONDS_A_BATCH:
                group, own = own[:AT_ONCE], own[AT_ONCE:]
                while wanted := self._wanted_by(look, group):  # a fact may be read with another's value
                    self._get_all(group[0].tenant, wanted)

    def _wanted_by(self, look: Callable[[_Case], object], cases: list[_Case]) -> list[_Get]:
        self._wanted = wanted = set[_Get]()
        try:
            for case in cases:
                look(case)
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
        return self._get(dfid, tenant, fact, fact.source, fact.source.path.value(scope))

    def _query(self, dfid: str, tenant: Tenant, fact: Fact, sql: Sql, values: Json) -> Rows:
        key = (tenant.name, sql.database, sql.text, fact.many, fact.prohibited_columns, canonical(values))
        if key not in self._answers:
            self._take_turn(dfid, tenant)
            started = monotonic()
            try:
                self._answers[key] = self._queries.ask(tenant, fact, sql, values)
                # Failures have limits of their own, and must be reported, not put off.
                self._seconds[tenant.name] += monotonic() - started
            except Unknown as unknown:
                self._answers[key] = unknown
        if isinstance(answer := self._answers[key], Unknown):
            raise type(answer)(str(answer))
        return answer

    def _get(self, dfid: str, tenant: Tenant, fact: Fact, http: Http, path: str) -> Rows:
        if (key := (tenant.name, http.connection, path)) not in self._responses:
            if self._wanted is not None:
                self._wanted.add(key)
                raise Postponed("its request is still to be made")
            self._take_turn(dfid, tenant)
            self._get_all(tenant, [key])
        if isinstance(response := self._responses[key], TimedOut) and self._is_silent(key):
            raise Unreachable(f"connection {http.connection} gave {response}")
        if isinstance(response, Unknown):
            raise type(response)(str(response))
        return rows.of_response(fact, response)

    def _get_all(self, tenant: Tenant, wanted: list[_Get]) -> None:
        def get(key: _Get) -> object:
            try:
                if self._is_silent(key):
                    return TimedOut("no answer to several requests")
                return self._apis.get(tenant.connections[key[1]], key[2])
            except Unknown as unknown:
                return unknown

        started = monotonic()
        responses = dict(zip(wanted, self._apis.threads.map(get, wanted), strict=True))
        self._seconds[tenant.name] += monotonic() - started
        self._time_outs.update(key[:2] for key, response in responses.items() if isinstance(response, TimedOut))
        self._responses |= responses

    def _is_silent(self, key: _Get) -> bool:
        return self._time_outs[key[:2]] > TIME_OUTS_A_BATCH

    def _take_turn(self, dfid: str, tenant: Tenant) -> None:
        """A tenant's slow source must not keep others waiting behind it. A flow that has begun may finish."""
        if self._seconds[tenant.name] > _SECONDS_A_BATCH and dfid != self._reading_for and self._wanted is None:
            raise Postponed("its source has had its share of this batch")
        self._reading_for = dfid

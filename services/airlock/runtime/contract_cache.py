"""Each tenant's current contracts, compiled once for each revision."""

import dataclasses
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from msgspec import MsgspecError, Struct
from msgspec.structs import replace

from airlock.adapters.store import breakers, registry, unmonitored
from airlock.adapters.store.database import Store
from airlock.adapters.store.evaluations import AgentKey
from airlock.adapters.store.watermarks import EVERY_AGENT
from airlock.contract.agent import Agent
from airlock.contract.bundle import Bundle
from airlock.contract.learned import with_learned
from airlock.contract.problems import unknown
from airlock.contract.tenant import Tenant
from airlock.domain.clock import Clock
from airlock.domain.codec import canonical
from airlock.domain.errors import Unavailable, UnknownTenant, UnrunnableRevision
from airlock.domain.flow import Flow
from airlock.domain.identity import digest
from airlock.domain.status import Reason, Refusal
from airlock.domain.steps import Step, Stop

_FRESH_FOR = 1.0
_A_MOMENT = timedelta(seconds=0.1)


class FlowContext(Struct, frozen=True, gc=False):
    """A flow, with its tenant's and its agent's current contracts."""

    flow: Flow
    tenant: Tenant
    agent: Agent


class ContractCache:
    def __init__(
        self,
        store: Store,
        load: Callable[[Bundle, int], Tenant],
        on_compile: Callable[[Tenant], None],
        clock: Clock,
        monitor_timeout: timedelta,
    ) -> None:
        self._clock = clock
        self.monitor_timeout = monitor_timeout
        self._store = store
        self._load = load
        self._on_compile = on_compile
        self._revisions: dict[str, int] = {}
        self._read_at = -_FRESH_FOR
        self._compiled: dict[str, Tenant] = {}
        self._unrunnable: dict[tuple[str, int], str] = {}
        self._compiling = threading.Lock()
        self._watched_at: dict[str, datetime] = {}
        """When all of each tenant's monitors were last found to be running."""
        self._last_look: tuple[datetime, set[AgentKey]] | None = None

    def revisions(self, *, fresh: bool = False) -> dict[str, int]:
        if fresh or time.monotonic() - self._read_at >= _FRESH_FOR:
            with self._store.reading() as transaction:
                self._revisions, self._read_at = registry.current(transaction), time.monotonic()
        return self._revisions

    def forget(self) -> None:
        """For a store that may have been restored, in which a revision's number can stand for other contracts."""
        self._compiled, self._unrunnable, self._read_at = {}, {}, -_FRESH_FOR

    def tenant(self, name: str, at_least: int = 1) -> Tenant:
        """`at_least` is a revision that an earlier stage has seen, so that no stage judges by an older one."""
        number = self.revisions().get(name, 0)
        if number < max(at_least, 1):
            number = self.revisions(fresh=True).get(name, 0)
        if not number:
            raise UnknownTenant(unknown("tenant", name, self._revisions))
        compiled = self._compiled.get(name)
        return compiled if compiled and compiled.revision >= number else self._compile(name, number)

    def tenants(self) -> Iterator[Tenant]:
        """Every tenant whose revision this release can compile."""
        for name in self.revisions():
            with suppress(Unavailable):
                yield self.tenant(name)

    def is_runnable(self, name: str) -> bool:
        """Whether the tenant has contracts, and this release can compile them."""
        with suppress(UnrunnableRevision):
            return name in self.revisions() and bool(self.tenant(name))
        return False

    def compiled(self, name: str) -> Tenant:
        """The revision that was last used. Once there is one, this never blocks."""
        return self._compiled.get(name) or self.tenant(name)

    def contexts(
        self, flows: Iterable[Flow], *, may_change_agent: bool = False
    ) -> tuple[list[FlowContext], list[Step]]:
        """Find each flow's agent. If the contracts have changed, its event must fit the new ones, or it stops."""
        tenant = cache(self.tenant)
        found = [_context(flow, tenant(flow.tenant, flow.revision), may_change_agent) for flow in flows]
        return [each for each in found if type(each) is FlowContext], [each for each in found if type(each) is Stop]

    def not_stopped(self, contexts: list[FlowContext], *, fresh: bool = False) -> tuple[list[FlowContext], list[Step]]:
        """Hold the flows of agents whose breakers are open. This saves work; the claim is what enforces it.

        Unless `fresh`, it may miss a trip of the last tenth of a second.
        """
        stopped: dict[AgentKey, Refusal] = {}
        agents = {(context.tenant.name, context.agent.name) for context in contexts}
        if agents and (fresh or not agents.isdisjoint(self._open_breakers(contexts))):
            with self._store.reading() as transaction:
                stopped = breakers.refusals(transaction, agents, lock=False)
        return _holding(contexts, self._unwatched(contexts) | stopped)

    def _open_breakers(self, contexts: list[FlowContext]) -> set[AgentKey]:
        """Lanes share a look that was taken a moment ago, unless one of their flows has arrived since."""
        now, newest = self._clock(), max(context.flow.arrived for context in contexts)
        if (look := self._last_look) and max(newest, now - _A_MOMENT) < look[0] <= now:
            return look[1]
        with self._store.reading() as transaction:
            self._last_look = now, (found := set(breakers.open_agents(transaction)))
        return found

    def watched(self, contexts: list[FlowContext]) -> tuple[list[FlowContext], list[Step]]:
        """Hold the flows of agents whose monitors have not been evaluated for too long."""
        return _holding(contexts, self._unwatched(contexts))

    def unmonitored(self, tenants: Collection[str]) -> dict[AgentKey, str]:
        with self._store.reading() as transaction:
            return unmonitored.find(transaction, tenants, self._clock() - self.monitor_timeout)

    def _unwatched(self, contexts: list[FlowContext]) -> dict[AgentKey, Refusal]:
        if not (
            monitored := {(context.tenant.name, context.agent.name) for context in contexts if context.agent.monitors}
        ):
            return {}
        now = self._clock()
        tenants = {tenant for tenant, _ in monitored if not _is_recent(self._watched_at.get(tenant), now)}
        if tenants:  # one query serves every lane
            tenants.update(tenant for tenant, at in self._watched_at.copy().items() if not _is_recent(at, now))
        blind = self.unmonitored(tenants) if tenants else {}
        self._watched_at.update(dict.fromkeys(tenants - {tenant for tenant, _ in blind}, now))
        return {
            key: Refusal(Reason.MONITOR_UNAVAILABLE, why)
            for key in monitored
            if (why := blind.get(key) or blind.get((key[0], EVERY_AGENT)))
        }

    def _compile(self, name: str, number: int) -> Tenant:
        with self._compiling:
            if why := self._unrunnable.get((name, number)):
                raise UnrunnableRevision(why)
            cached = self._compiled
            if name not in cached or cached[name].revision < number:
                try:
                    with self._store.reading() as transaction:
                        bundle = registry.read(transaction, name, number)
                        live = registry.learned(transaction, name, number)
                except (MsgspecError, UnicodeDecodeError) as error:
                    raise self._refuse(name, number, error) from error
                try:
                    tenant = with_learned(self._load(bundle, number), live)
                    cached[name] = dataclasses.replace(tenant, digest=digest(canonical([bundle, live]))[:12])
                except Exception as error:
                    raise self._refuse(name, number, error) from error
                self._on_compile(cached[name])
            return cached[name]

    def _refuse(self, name: str, number: int, error: Exception) -> UnrunnableRevision:
        """It was valid for the release that applied it. Its flows wait for an upgrade or a new revision."""
        why = self._unrunnable[name, number] = f"this release cannot run revision {number} of {name}: {error}"
        return UnrunnableRevision(why)


def _is_recent(moment: datetime | None, now: datetime) -> bool:
    return moment is not None and 0 <= (now - moment).total_seconds() < _FRESH_FOR


def _context(flow: Flow, tenant: Tenant, may_change_agent: bool) -> FlowContext | Stop:
    agent = tenant.agents.get(flow.agent) if flow.parent or flow.reverses else tenant.handlers.get(flow.event.type)
    if agent and flow.revision == tenant.revision and flow.agent == agent.name:
        return FlowContext(flow, tenant, agent)
    if agent is None or not (may_change_agent or agent.name == flow.agent):
        fault: str | None = f"{flow.agent or 'the tenant'} no longer handles {flow.event.type}"
    elif not (fault := agent.event.fault(flow.event.data)):
        return FlowContext(replace(flow, agent=agent.name, revision=tenant.revision), tenant, agent)
    detail = f"The event does not fit revision {tenant.revision}: {fault}."
    return Stop(flow, Refusal(Reason.CONTRACT_VIOLATION, detail))


def _holding(contexts: list[FlowContext], refusals: Mapping[AgentKey, Refusal]) -> tuple[list[FlowContext], list[Step]]:
    """Reversals are left to the claim."""
    if not refusals:
        return contexts, []
    found = [(c, None if c.flow.asks_as_a_reversal else refusals.get((c.tenant.name, c.agent.name))) for c in contexts]
    return [context for context, refusal in found if not refusal], [
        Stop(c.flow, refusal) for c, refusal in found if refusal
    ]

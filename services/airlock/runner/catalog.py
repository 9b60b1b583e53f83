"""Each tenant's current contracts, compiled once for each revision."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from airlock.contract.agent import Agent, Tenant
from airlock.contract.learned import with_learned
from airlock.contract.loader import load_bundle
from airlock.contract.problems import unknown
from airlock.flow.clock import Clock
from airlock.flow.errors import Unavailable, UnknownTenant
from airlock.flow.flow import Flow
from airlock.flow.status import Reason, Refusal
from airlock.flow.steps import Step, Stop
from airlock.store import blind_spots, breakers, registry
from airlock.store.database import Store
from airlock.store.watches import AgentKey
from airlock.store.watermarks import EVERY_AGENT

_FRESH_FOR = 1.0


class Case(Struct, frozen=True, gc=False):
    """A flow, with the contract that it is judged by now."""

    flow: Flow
    tenant: Tenant
    agent: Agent


class Catalog:
    def __init__(
        self, store: Store, on_compile: Callable[[Tenant], None], clock: Clock, monitor_timeout: timedelta
    ) -> None:
        self._clock = clock
        self._monitor_timeout = monitor_timeout
        self._store = store
        self._on_compile = on_compile
        self._revisions: dict[str, int] = {}
        self._read_at = -_FRESH_FOR
        self._compiled: dict[str, Tenant] = {}
        self._compiling = threading.Lock()

    def revisions(self, *, fresh: bool = False) -> dict[str, int]:
        if fresh or time.monotonic() - self._read_at >= _FRESH_FOR:
            with self._store.reading() as transaction:
                self._revisions, self._read_at = registry.current(transaction), time.monotonic()
        return self._revisions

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
        """All that this release can run."""
        for name in self.revisions():
            with suppress(Unavailable):
                yield self.tenant(name)

    def compiled(self, name: str) -> Tenant:
        """The revision that was last used. Once there is one, this never blocks."""
        return self._compiled.get(name) or self.tenant(name)

    def cases(self, flows: Iterable[Flow], *, may_change_agent: bool = False) -> tuple[list[Case], list[Step]]:
        """Find each flow's agent. If the contracts have changed, its event must fit the new ones, or it stops."""
        tenant = cache(self.tenant)
        found = [_case(flow, tenant(flow.tenant, flow.revision), may_change_agent) for flow in flows]
        return [each for each in found if type(each) is Case], [each for each in found if type(each) is Stop]

    def not_stopped(self, cases: list[Case]) -> tuple[list[Case], list[Step]]:
        """Hold the flows of agents whose breakers are open. This saves work; the claim is what enforces it."""
        with self._store.reading() as transaction:
            stopped = breakers.refusals(transaction, ((c.tenant.name, c.agent.name) for c in cases), lock=False)
        return _holding(cases, self._unwatched(cases) | stopped)

    def watched(self, cases: list[Case]) -> tuple[list[Case], list[Step]]:
        """Hold the flows of agents whose monitors have not been evaluated for too long."""
        return _holding(cases, self._unwatched(cases))

    def blind_spots(self, tenants: Collection[str]) -> dict[AgentKey, str]:
        with self._store.reading() as transaction:
            return blind_spots.find(transaction, tenants, self._clock() - self._monitor_timeout)

    def _unwatched(self, cases: list[Case]) -> dict[AgentKey, Refusal]:
        if not (monitored := {(case.tenant.name, case.agent.name) for case in cases if case.agent.monitors}):
            return {}
        blind = self.blind_spots({tenant for tenant, _ in monitored})
        return {
            key: Refusal(Reason.MONITOR_UNAVAILABLE, why)
            for key in monitored
            if (why := blind.get(key) or blind.get((key[0], EVERY_AGENT)))
        }

    def _compile(self, name: str, number: int) -> Tenant:
        with self._compiling:
            if name not in self._compiled or self._compiled[name].revision < number:
                with self._store.reading() as transaction:
                    bundle, live = registry.read(transaction, name, number), registry.learned(transaction, name, number)
                try:
                    self._compiled[name] = with_learned(load_bundle(bundle, number), live)
                except Exception as error:
                    # It was valid for the release that applied it. Its flows wait for an upgrade or a new revision.
                    raise Unavailable(f"this release cannot run revision {number} of {name}: {error}") from error
                self._on_compile(self._compiled[name])
            return self._compiled[name]


def _case(flow: Flow, tenant: Tenant, may_change_agent: bool) -> Case | Stop:
    agent = tenant.agents.get(flow.agent) if flow.parent or flow.reverses else tenant.handlers.get(flow.event.type)
    if agent and flow.revision == tenant.revision and flow.agent == agent.name:
        return Case(flow, tenant, agent)
    if agent is None or not (may_change_agent or agent.name == flow.agent):
        fault: str | None = f"{flow.agent or 'the tenant'} no longer handles {flow.event.type}"
    elif not (fault := agent.event.fault(flow.event.data)):
        return Case(replace(flow, agent=agent.name, revision=tenant.revision), tenant, agent)
    detail = f"The event does not fit revision {tenant.revision}: {fault}."
    return Stop(flow, Refusal(Reason.CONTRACT_VIOLATION, detail))


def _holding(cases: list[Case], refusals: Mapping[AgentKey, Refusal]) -> tuple[list[Case], list[Step]]:
    if not refusals:
        return cases, []
    found = [(case, refusals.get((case.tenant.name, case.agent.name))) for case in cases]
    return [case for case, refusal in found if not refusal], [Stop(c.flow, refusal) for c, refusal in found if refusal]

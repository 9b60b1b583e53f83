"""What needs attention in each tenant. It reads the store and the bus, so it works while the log is down."""

import asyncio
from collections import Counter
from contextlib import suppress

from msgspec import Struct

from airlock.adapters.store import breakers, evaluations, stopped_flows, unmonitored, waiting
from airlock.domain.errors import Unavailable
from airlock.domain.status import Reason
from airlock.domain.steps import Queue
from airlock.operations.api import LocalApi
from airlock.operations.operation import operation
from airlock.operations.roles import VIEWERS

_AS_PLANNED = (Reason.COOLING_OFF, Reason.STEP_WAITING)
_LARGE_LAG = 1_000


class Trouble(Struct):
    tenant: str
    stopped: list[str] = []
    """The agents whose breakers are open."""
    open_groups: int = 0
    warnings: dict[str, list[str]] = {}
    """For each agent, its monitors that are warning."""
    is_unmonitored: bool = False
    """The monitors of some agent have not been evaluated for too long."""
    held: dict[str, dict[str, int]] = {}
    """For each agent, how many flows are held for each reason."""
    lag: int | None = None
    """Messages on its topics that a stage has yet to finish. Null if Kafka has not said."""
    reviews: int = 0
    """Escalated flows, on offer or in the backlog."""
    dead: int = 0

    @property
    def held_by_reason(self) -> list[tuple[str, int]]:
        return sum(map(Counter, self.held.values()), Counter[str]()).most_common()

    @property
    def signs(self) -> tuple[bool, ...]:
        """The gravest first. Reviews are not among them, since a tenant that is well has some too."""
        is_stuck = any(reason not in _AS_PLANNED for reasons in self.held.values() for reason in reasons)
        is_stopped, is_behind = bool(self.stopped or self.open_groups), (self.lag or 0) >= _LARGE_LAG
        return is_stopped, self.is_unmonitored, is_stuck, is_behind, bool(self.warnings), bool(self.dead)


@operation("GET /trouble", VIEWERS)
async def list_trouble(api: LocalApi, tenant: str | None) -> list[Trouble]:
    """Each tenant's open breakers, warnings, holds, lag, reviews and dead letters. The gravest cases come first."""
    found, lags = await asyncio.gather(asyncio.to_thread(_in_the_store, api, tenant), _lags(api))
    for each in found:
        each.lag = None if lags is None else lags[each.tenant]
    return sorted(found, key=lambda each: each.signs, reverse=True)


def held_flows(api: LocalApi, tenant: str) -> dict[str, Counter[Reason]]:
    """For each agent that has any."""
    with api.reading(tenant) as transaction:
        return {agent: reasons for (_, agent), reasons in stopped_flows.held(transaction, tenant).items()}


async def is_log_down(api: LocalApi) -> bool:
    try:
        await asyncio.to_thread(api.log.ping)
    except Unavailable:
        return True
    return False


async def _lags(api: LocalApi) -> Counter[str] | None:
    with suppress(Unavailable):
        tenants = await asyncio.to_thread(api.contract_cache.revisions)
        return await api.bus.lags(tenants, api.intake.sources)
    return None


def _in_the_store(api: LocalApi, tenant: str | None) -> list[Trouble]:
    """It compiles no contracts for a list of all tenants, since a thousand would take many seconds."""
    with api.reading(tenant) as transaction:
        names = [tenant] if tenant else sorted(api.contract_cache.revisions(fresh=True))
        found = {name: Trouble(name) for name in names}

        def of(name: str) -> Trouble:
            return found.get(name) or Trouble(name)

        for name, agent in breakers.open_agents(transaction):
            of(name).stopped.append(agent)
        for group in breakers.open_groups(transaction, tenant):
            of(group.tenant).open_groups += 1
        for (name, agent), observed in evaluations.observations(transaction, [tenant] if tenant else None).items():
            if warning := [monitor for monitor, seen in observed.items() if seen.crossed_at]:
                of(name).warnings[agent] = warning
        for name, _ in unmonitored.told(transaction):
            of(name).is_unmonitored = True
        for (name, agent), reasons in stopped_flows.held(transaction, tenant).items():
            of(name).held[agent] = {str(reason): number for reason, number in reasons.most_common()}
        for (name, _), number in waiting.count(transaction, [Queue.REVIEW], tenant).items():
            of(name).reviews += number
        for (name, _), number in waiting.count(transaction, [Queue.DEAD], tenant).items():
            of(name).dead += number
    return list(found.values())

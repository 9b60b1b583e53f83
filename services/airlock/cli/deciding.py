"""What `run` and a job's commands do before and after they decide events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TypeGuard

from airlock.cli.connection import apply_loaded, connect, named_contracts, tenant_of
from airlock.cli.output import notice
from airlock.contract.agent_keys.facts import Sql
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.operations.api import Api, LocalApi
from airlock.operations.breakers import list_breakers
from airlock.operations.refits import learn_from_answers
from airlock.operations.roles import Forbidden
from airlock.operations.tenants import setup
from airlock.settings import Settings


@asynccontextmanager
async def ready_to_decide(settings: Settings) -> AsyncIterator[tuple[Api, str]]:
    """The API and the tenant. Embedded, the contracts that are named have been applied."""
    loaded = named_contracts(settings)
    async with connect(settings, creates_state=bool(loaded)) as api:
        if loaded and (await setup(api)).embedded:
            await apply_loaded(api, loaded)
        elif settings.contracts:
            notice("--contracts is not applied: in a cluster only `airlock apply` changes the registry.")
        yield api, settings.tenant or (loaded[0].tenant.name if len(loaded) == 1 else await tenant_of(api, settings))


def decides_here(api: Api) -> TypeGuard[LocalApi]:
    """Whether no server runs the stages, so that this command must."""
    return isinstance(api, LocalApi) and api.is_embedded and not api.is_a_guest


async def check_embedded(api: Api, tenant: str) -> None:
    if decides_here(api):
        _require_secrets(api.contract_cache.tenant(tenant))
        await asyncio.to_thread(api.log.open)
        for fault in await asyncio.to_thread(learn_from_answers, api, tenant):  # no console is there to do it
            notice(f"warning: {fault}")


async def wind_up(api: Api) -> None:
    if isinstance(api, LocalApi) and not api.is_a_guest:
        await api.runner.run_periodic_tasks()
        await api.carry()  # so that the last alerts are delivered


async def open_breakers(api: Api, tenant: str) -> list[str]:
    with suppress(Forbidden):  # a publisher's key may not read breakers
        stopped = (each for each in await list_breakers(api, tenant) if each.state == "open")
        return [f"The breaker of {b.agent} is open: {b.detail} See `airlock breaker show {b.agent}`." for b in stopped]
    return []


def _require_secrets(tenant: Tenant) -> None:
    """A variable that is not set would hold every flow that needs it, so fail before anything is decided."""
    for agent in tenant.agents.values():
        for source in agent.sources:
            if isinstance(source, Sql):
                tenant.readable[source.database].resolve()
            else:
                for address in tenant.connections[source.connection].addresses():
                    address.resolve()
        for model in agent.models:
            for address in model.addresses() if isinstance(model, LanguageModel) else ():
                address.resolve()
        for action in agent.actions.values():
            for address in action.run.addresses(tenant.writable, tenant.connections) if action.run else ():
                address.resolve()

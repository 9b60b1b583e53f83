"""Finds the console's API: a running server if there is one, else this process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from airlock.app import App
from airlock.cli import logs
from airlock.cli.output import notice
from airlock.console.api import Api, sole_tenant
from airlock.contract.agent import Agent, Tenant
from airlock.contract.learned import with_learned
from airlock.contract.loader import Loaded, load_bundle, load_folder
from airlock.contract.problems import unknown
from airlock.flow.errors import UsageError
from airlock.flow.status import Stage
from airlock.settings import Settings
from airlock.state import State
from airlock.store.registry import Applied


@asynccontextmanager
async def connect(settings: Settings, *, creates_state: bool = False) -> AsyncIterator[Api]:
    logs.for_a_command()
    state = State(settings.state)
    if not (settings.url or settings.kafka or settings.database_url or creates_state or state.folder.exists()):
        raise UsageError(f"nothing has run with the state folder {settings.state} yet; name another with --state")
    if url := settings.url or await server_or_lock(settings, state):
        from airlock.console.client import Client

        is_local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        has_local_key = is_local and (state.folder / "operator.key").exists()
        if not (settings.key or has_local_key):
            raise UsageError(f"{url} needs a key; set AIRLOCK_KEY")
        client = Client(url, settings.key or state.key("operator"), is_local=is_local)
        try:
            yield client
        finally:
            await client.close()
    else:
        app = App(settings, state)
        async with app.running(list(Stage) if app.is_embedded else [], serve=False) as operations:
            yield operations


async def server_or_lock(settings: Settings, state: State) -> str | None:
    """The address of the server that has the state folder. With none, an embedded set-up waits for its lock."""
    has_said = False
    while not (url := state.server()) and not settings.kafka and not state.try_lock():
        if not has_said:
            notice(f"Waiting for another airlock process to finish with {state.folder}")
            has_said = True
        await asyncio.sleep(0.2)
    return url


def named_contracts(settings: Settings) -> list[Loaded]:
    """What `run` and `serve` apply first. In a cluster only `apply` changes the registry."""
    return load_folder(settings.contracts) if settings.contracts and not settings.kafka else []


async def apply_loaded(api: Api, loaded: list[Loaded], by: str | None = None) -> list[Applied]:
    applied = await api.apply([each.bundle for each in loaded], by)
    for each, result in zip(loaded, applied, strict=True):
        for finding in each.findings() + each.warnings() if result.changed else ():
            notice(f"warning: {finding}")
        if result.changed and each.tenant.sources and (await api.setup()).embedded:
            notice(f"warning: without Kafka, the sources of {each.tenant.name} are not read")
    return applied


async def tenant_of(api: Api, settings: Settings) -> str:
    return settings.tenant or await sole_tenant(api, "--tenant")


async def in_force(api: Api, tenant: str, agent: str) -> tuple[Tenant, Agent]:
    current = await api.in_force(tenant)
    contracts = with_learned(load_bundle(current.bundle), current.learned)
    if agent not in contracts.agents:
        raise UsageError(unknown("agent", agent, contracts.agents))
    return contracts, contracts.agents[agent]

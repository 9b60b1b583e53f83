"""What `airlock replay` and `airlock eval` are to try."""

from typing import NamedTuple

from airlock.cli.connection import tenant_of
from airlock.console.api import Api
from airlock.contract.agent import Tenant
from airlock.contract.loader import load_folder
from airlock.flow.errors import UsageError
from airlock.learning.dry.variants import variants
from airlock.settings import Settings


class Trying(NamedTuple):
    agent: str | None
    cascades: list[str]
    max_calls: int

    async def contracts(self, api: "Api | None", settings: Settings) -> dict[str, Tenant]:
        """The folder that is named, or else the registry's. The learned rules come after either."""
        if settings.contracts is None:
            assert api
            current = await api.in_force(await tenant_of(api, settings))
            return variants(current.bundle, current.learned, self.agent, self.cascades)
        first, *others = load_folder(settings.contracts, settings.tenant)
        if others:
            raise UsageError(f"{settings.contracts} has several tenants; name one with --tenant")
        is_applied = api and first.tenant.name in (await api.setup()).tenants
        learned = (await api.in_force(first.tenant.name)).learned if api and is_applied else []
        return variants(first.bundle, learned, self.agent, self.cascades)

"""Which tenants a caller may name."""

import asyncio

from msgspec import Struct

from airlock.domain.errors import UnknownTenant, UsageError
from airlock.operations.api import Api, LocalApi
from airlock.operations.operation import operation
from airlock.operations.roles import EVERYONE, Forbidden


class Setup(Struct, frozen=True):
    embedded: bool
    tenants: list[str]


@operation("GET /setup", EVERYONE)
def setup(api: LocalApi) -> Setup:
    """The tenants that this key may name."""
    tenants = api.contract_cache.revisions(fresh=True)
    return Setup(api.is_embedded, sorted(name for name in tenants if api.caller.reaches(name)))


async def permitted(api: LocalApi, named: str | None) -> str | None:
    """The tenant that the caller means, or None for all. A bound key learns nothing of others, not even a name."""
    if (own := api.caller.tenant) is None:
        return named or None
    if named and named != own:
        raise Forbidden(
            f"this key is for the tenant {own} alone" if api.caller.id else "you have no role in this tenant"
        )
    if own not in await asyncio.to_thread(api.contract_cache.revisions) and own not in (await setup(api)).tenants:
        raise UnknownTenant(f"no contracts have been applied for {own} yet")
    return own


async def sole_tenant(api: Api, how_to_name: str) -> str:
    """The tenant that is meant when none is named."""
    tenants = (await setup(api)).tenants
    if not tenants:
        raise UsageError("no contracts have been applied; name a folder with --contracts, or run `airlock apply`")
    if len(tenants) > 1:
        raise UsageError(f"there are several tenants ({', '.join(tenants[:10])}); name one with {how_to_name}")
    return tenants[0]

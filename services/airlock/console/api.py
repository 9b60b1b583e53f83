"""What the command line can ask for, in process or over HTTP."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

from airlock.flow.errors import UsageError

if TYPE_CHECKING:
    from airlock.console.client import Client
    from airlock.console.operations import Operations
    from airlock.flow.selection import Selection
    from airlock.log.search import Found

Api: TypeAlias = "Operations | Client"
"""The two have the same methods, which the type checker holds them to wherever a command calls one."""

MAX_EVENTS = 2_000
"""Events, or DFIDs, in one call."""

PAGE = 200

MAX_BODY_BYTES = 16 * 1024 * 1024


class Setup(Struct, frozen=True):
    embedded: bool
    tenants: list[str]


class Progress(Struct, frozen=True, gc=False):
    """Where a flow stands in the store. The log has the whole record, a moment later."""

    status: str | None
    reason: str | None
    decided_by: str | None


async def sole_tenant(api: Api, how_to_name: str) -> str:
    """The tenant that is meant when none is named."""
    tenants = (await api.setup()).tenants
    if not tenants:
        raise UsageError("no contracts have been applied; name a folder with --contracts, or run `airlock apply`")
    if len(tenants) > 1:
        raise UsageError(f"there are several tenants ({', '.join(tenants[:10])}); name one with {how_to_name}")
    return tenants[0]


async def pages_of(api: Api, tenant: str, selection: "Selection", limit: int = 0) -> AsyncIterator["Found"]:
    """A search, followed up to `limit` records or, with 0, to its end. There is always a first page."""
    count, after = 0, None
    while True:
        yield (found := await api.search(tenant, selection, after, min(limit - count, PAGE) if limit else PAGE))
        count, after = count + len(found.records), found.next
        if after is None or 0 < limit <= count:
            return

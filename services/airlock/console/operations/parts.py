"""What operations work with, and on whose behalf."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from airlock.bus.base import Bus
from airlock.console.api import Setup
from airlock.console.wire import Forbidden
from airlock.control.access import LOCAL, Access
from airlock.control.breakers import Panel
from airlock.control.bulk import Bulk
from airlock.control.dead import DeadLetters
from airlock.control.erasure import Eraser
from airlock.control.revisions import Revisions
from airlock.flow.clock import Clock
from airlock.flow.errors import UnknownTenant
from airlock.flow.values import signed
from airlock.intake.stage import Intake
from airlock.learning.life import Life
from airlock.log.decisions import DecisionLog
from airlock.review.desk import Desk
from airlock.review.hindsight import Hindsight
from airlock.review.queue import ReviewQueue
from airlock.runner.catalog import Catalog
from airlock.runner.runner import Runner
from airlock.store.audit import Signed
from airlock.store.database import Store, Transaction
from airlock.store.journal import Dispatch
from airlock.store.keys import Key

_T = TypeVar("_T")


@dataclass(frozen=True)
class Parts:
    store: Store
    log: DecisionLog
    bus: Bus
    catalog: Catalog
    intake: Intake
    queue: ReviewQueue
    desk: Desk
    hindsight: Hindsight
    panel: Panel
    bulk: Bulk
    registry: Revisions
    access: Access
    eraser: Eraser
    dead_letters: DeadLetters
    life: Life
    runner: Runner
    clock: Clock
    is_embedded: bool
    caller: Key = LOCAL

    async def setup(self) -> Setup:
        tenants = await asyncio.to_thread(self.catalog.revisions, fresh=True)
        return Setup(self.is_embedded, sorted(name for name in tenants if self.caller.tenant in (None, name)))

    async def permitted(self, named: str | None) -> str | None:
        """The tenant that the caller means, or None for all. A bound key learns nothing of others, not even a name."""
        if (own := self.caller.tenant) is None:
            return named or None
        if named and named != own:
            raise Forbidden(f"this key is for the tenant {own} alone")
        if own not in await asyncio.to_thread(self.catalog.revisions) and not (await self.setup()).tenants:
            raise UnknownTenant(f"no contracts have been applied for {own} yet")
        return own

    async def carry(self) -> None:
        """With no server running, take waiting flows as far as they can go. A server does that by itself."""
        await self.runner.carry()

    def _signed(self, name: str) -> Signed:
        return Signed(signed("name", name), self.caller.name)

    async def _read(self, query: Callable[[Transaction], _T], of_tenant: str | None = None) -> _T:
        """A misspelt tenant is refused, or it would look like one that has nothing."""

        def read() -> _T:
            if of_tenant:
                self.catalog.tenant(of_tenant)
            with self.store.reading() as transaction:
                return query(transaction)

        return await asyncio.to_thread(read)

    async def _deliver_each(self, stored: Iterator[Dispatch]) -> None:
        while dispatch := await asyncio.to_thread(next, stored, None):
            await self.runner.deliver(dispatch)

"""Contracts, keys, the audit trail and erasure."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from airlock.console.operations.parts import Parts
from airlock.console.wire import Forbidden
from airlock.contract.bundle import Bundle
from airlock.contract.loader import load_bundle
from airlock.control.access import NewKey
from airlock.control.erasure import Erased, Erasure
from airlock.control.revisions import Comparison, InForce
from airlock.flow.values import signed
from airlock.store import audit
from airlock.store.audit import Trail
from airlock.store.keys import Key, Role
from airlock.store.registry import Applied, Revision


class Administering(Parts):
    async def apply(self, bundles: Sequence[Bundle], by: str | None = None) -> list[Applied]:
        """Store a revision for each tenant whose files have changed: all of them, or none."""
        self._require_an_unbound_key()
        loaded = await asyncio.to_thread(lambda: [(bundle, load_bundle(bundle)) for bundle in bundles])
        # Topics first: a tenant that services know of must have somewhere for its decisions to go.
        await self.bus.provide(bundle.tenant for bundle in bundles)
        return await asyncio.to_thread(self.registry.apply, loaded, self._signed(by or self.caller.name))

    async def revisions(self, tenant: str, before: int | None = None) -> list[Revision]:
        """A page of them, the newest first."""
        return await asyncio.to_thread(self.registry.page, tenant, before)

    async def in_force(self, tenant: str) -> InForce:
        return await asyncio.to_thread(self.registry.in_force, tenant)

    async def compare(self, tenant: str, old: int | None, new: int | None) -> Comparison:
        return await asyncio.to_thread(self.registry.compare, tenant, old, new)

    async def roll_back(self, tenant: str, to: int, by: str, reason: str) -> Applied:
        self._require_an_unbound_key()
        return await asyncio.to_thread(self.registry.roll_back, tenant, to, self._signed(by), signed("reason", reason))

    async def create_key(self, tenant: str | None, name: str, role: Role, by: str = "") -> NewKey:
        signature = self._signed(by or self.caller.name)
        return await asyncio.to_thread(self.access.create, signed("name", name), role, tenant, signature)

    async def keys(self, tenant: str | None) -> list[Key]:
        return await asyncio.to_thread(self.access.listing, tenant)

    async def revoke_key(self, tenant: str | None, key: str, by: str = "") -> Key:
        return await asyncio.to_thread(self.access.revoke, tenant, key, self._signed(by or self.caller.name))

    async def audit(self, tenant: str | None, kind: str | None = None, before: int | None = None) -> Trail:
        return await self._read(lambda transaction: audit.page(transaction, tenant, kind, before), tenant)

    async def erase(self, tenant: str, order: Erasure) -> Erased:
        await asyncio.to_thread(self.catalog.tenant, tenant)
        order = replace(order, field=signed("field", order.field), value=signed("value", order.value))
        if not order.dry_run:
            order = replace(order, by=signed("name", order.by), reason=signed("reason", order.reason))
        return await asyncio.to_thread(self.eraser.erase, tenant, order, self._signed(order.by or self.caller.name))

    def _require_an_unbound_key(self) -> None:
        if self.caller.tenant:
            raise Forbidden("a contract can run code and name any secret, so it takes a key that is bound to no tenant")

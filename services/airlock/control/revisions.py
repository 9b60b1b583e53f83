"""Applying, listing, comparing and rolling back revisions."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from airlock.contract import changes
from airlock.contract.agent import Tenant
from airlock.contract.bundle import Bundle
from airlock.contract.learned import Live
from airlock.contract.loader import load_bundle
from airlock.flow.clock import Clock
from airlock.runner.catalog import Catalog
from airlock.store import registry
from airlock.store.audit import Signed
from airlock.store.database import Store
from airlock.store.registry import Applied, Revision

PAGE = 20


class Comparison(Struct, frozen=True):
    tenant: str
    old: int
    new: int
    changes: list[str]
    diff: list[str]


class InForce(Struct, frozen=True):
    revision: int
    bundle: Bundle
    learned: list[Live]


@dataclass(frozen=True)
class Revisions:
    store: Store
    catalog: Catalog
    clock: Clock

    def apply(self, loaded: Sequence[tuple[Bundle, Tenant]], by: Signed, note: str | None = None) -> list[Applied]:
        with self.store.transaction() as transaction:
            applied = [registry.apply(transaction, *each, self.clock(), by, note) for each in loaded]
        self.catalog.revisions(fresh=True)
        return applied

    def in_force(self, tenant: str) -> InForce:
        number = self._current(tenant)
        with self.store.reading() as transaction:
            return InForce(
                number, registry.read(transaction, tenant, number), registry.learned(transaction, tenant, number)
            )

    def page(self, tenant: str, before: int | None) -> list[Revision]:
        self._current(tenant)
        with self.store.reading() as transaction:
            return registry.history(transaction, tenant, PAGE, before)

    def compare(self, tenant: str, old: int | None, new: int | None) -> Comparison:
        """By default the current revision, with the one before it."""
        new = self._current(tenant) if new is None else new
        old = new - 1 if old is None else old
        with self.store.reading() as transaction:
            after = registry.read(transaction, tenant, new)
            before = registry.read(transaction, tenant, old) if old else Bundle(tenant, {})
            learned = changes.of_learned(
                registry.learned(transaction, tenant, old), registry.learned(transaction, tenant, new)
            )
        labels = f"revision-{old}", f"revision-{new}"
        return Comparison(
            tenant, old, new, changes.changes(before, after) + learned, changes.diff(before, after, labels)
        )

    def roll_back(self, tenant: str, to: int, by: Signed, reason: str) -> Applied:
        """The old files become the next revision. Numbers only rise, since no stage judges by an older one."""
        self._current(tenant)
        with self.store.reading() as transaction:
            bundle = registry.read(transaction, tenant, to)
        return self.apply([(bundle, load_bundle(bundle))], by, f"Rolled back to revision {to}: {reason}")[0]

    def _current(self, tenant: str) -> int:
        """Not compiled, since a revision that this release cannot run is one to roll back."""
        return self.catalog.revisions(fresh=True).get(tenant) or self.catalog.tenant(tenant).revision

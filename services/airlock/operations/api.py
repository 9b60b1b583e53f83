"""The two places where an operation can run: in this process, or on a server."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from airlock.adapters.store.audit import Author
from airlock.operations.access import LOCAL, Access, author

if TYPE_CHECKING:  # a command that asks a server need not load the pipeline
    from airlock.adapters.bus.base import Bus
    from airlock.adapters.decision_log.decisions import DecisionLog
    from airlock.adapters.facts.reader import FactSources
    from airlock.adapters.store.database import Store, Transaction
    from airlock.adapters.store.journal import Dispatch, Journal
    from airlock.adapters.store.keys import Key
    from airlock.domain.clock import Clock
    from airlock.learning.learner import Learner
    from airlock.learning.lifecycle import RuleLifecycle
    from airlock.pipeline.intake.jobs.feeder import Feeder
    from airlock.pipeline.intake.stage import Intake
    from airlock.runtime.contract_cache import ContractCache
    from airlock.runtime.runner import Runner


@dataclass(frozen=True)
class LocalApi:
    """What an operation works with, and the key on whose behalf it runs."""

    store: Store
    log: DecisionLog
    bus: Bus
    journal: Journal
    contract_cache: ContractCache
    sources: FactSources
    intake: Intake
    feeder: Feeder
    access: Access
    lifecycle: RuleLifecycle
    learner: Learner
    runner: Runner
    clock: Clock
    is_embedded: bool
    is_a_guest: bool = False
    """Another process runs the stages, and has the embedded log."""
    caller: Key = LOCAL

    async def carry(self) -> None:
        """With no server running, take waiting flows as far as they can go. A server does that by itself."""
        await self.runner.carry()

    def author(self, name: str) -> Author:
        """Who signs a request that gives this name, or none. Every operation asks here."""
        return author(self.caller, name)

    @contextmanager
    def reading(self, tenant: str | None) -> Iterator[Transaction]:
        """Refuses a misspelt tenant, which would otherwise look like a tenant with no data."""
        if tenant:
            self.contract_cache.tenant(tenant)
        with self.store.reading() as transaction:
            yield transaction

    async def deliver_each(self, committed: Iterator[Dispatch]) -> None:
        """Run each of a generator's transactions in a thread, and publish its messages before the next begins."""
        while dispatch := await asyncio.to_thread(next, committed, None):
            await self.runner.deliver(dispatch)


class RemoteApi(Protocol):
    async def call(self, operation: Any, arguments: Mapping[str, Any]) -> Any:
        """Have the server run an operation, and return its result or raise its error."""

    async def carry(self) -> None: ...


Api: TypeAlias = LocalApi | RemoteApi

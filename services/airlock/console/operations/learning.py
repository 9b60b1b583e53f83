"""Learned rules, reports and the ledger."""

import asyncio
from datetime import datetime

from airlock.console.operations.parts import Parts
from airlock.flow.values import signed
from airlock.learning.ledger import Ledger, ledgers
from airlock.learning.life import Unused
from airlock.learning.orders import Choice, Mined, Mining, Move
from airlock.learning.report import Report, report
from airlock.learning.standing import Standing
from airlock.log.usage import Usage
from airlock.store import rules
from airlock.store.rules import Learned


class Learning(Parts):
    async def mine(self, tenant: str, agent: str, order: Mining) -> Mined:
        return await self.propose(tenant, agent, await asyncio.to_thread(self.life.mine, tenant, agent, order))

    async def propose(self, tenant: str, agent: str, mined: Mined) -> Mined:
        return await asyncio.to_thread(self.life.propose, tenant, agent, mined, self._signed(self.caller.name))

    async def rules(self, tenant: str, agent: str | None = None) -> list[Standing]:
        return await asyncio.to_thread(self.life.listing, tenant, agent)

    async def unused_rules(self, tenant: str, agent: str | None, since: datetime) -> list[Unused]:
        return await asyncio.to_thread(self.life.unused, tenant, agent, since)

    async def move_rules(self, tenant: str, agent: str, move: Move, choice: Choice) -> list[Learned]:
        signed("note", choice.note.strip() or "-")
        return await asyncio.to_thread(self.life.move, tenant, agent, move, choice, self._signed(choice.by))

    async def report(self, tenant: str, agent: str | None, since: datetime) -> list[Report]:
        return await asyncio.to_thread(lambda: report(self._usage(tenant, agent, since), self.catalog.tenant(tenant)))

    async def ledger(self, tenant: str, agent: str | None, since: datetime) -> list[Ledger]:
        learned = await self._read(lambda transaction: rules.listing(transaction, tenant), tenant)
        return await asyncio.to_thread(
            lambda: ledgers(self._usage(tenant, agent, since), self.catalog.tenant(tenant), learned)
        )

    def _usage(self, tenant: str, agent: str | None, since: datetime) -> Usage:
        return Usage(self.log, tenant, agent and self.life.agent(tenant, agent).name, since)

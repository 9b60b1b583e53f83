"""Taking events."""

import asyncio
from collections.abc import Sequence

from airlock.console.operations.parts import Parts
from airlock.flow.errors import Overloaded
from airlock.flow.message import Channel, Message
from airlock.flow.status import Stage
from airlock.intake.cells import EventTypes, event_types
from airlock.intake.stage import Receipt
from airlock.store.journal import Result


class Publishing(Parts):
    async def event_types(self, tenant: str) -> EventTypes:
        return event_types(await asyncio.to_thread(self.catalog.tenant, tenant))

    async def require_room(self, tenant: str) -> None:
        await asyncio.to_thread(self.catalog.tenant, tenant)
        if tenant in await asyncio.to_thread(self.intake.backlog.full):
            raise Overloaded(f"{tenant} has reached its limit of {self.intake.backlog.limit:,} waiting flows")

    async def submit(self, tenant: str, events: Sequence[bytes], traceparent: str | None = None) -> list[Receipt]:
        """Returning promises that none of them can be lost."""
        receipts, steps = await asyncio.to_thread(
            self.intake.admit, [Message(Channel.EVENTS, tenant, "", event, None, traceparent) for event in events]
        )
        await self.runner.commit(Stage.INTAKE, Result(steps))
        return receipts

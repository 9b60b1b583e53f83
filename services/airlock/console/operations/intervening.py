"""What operators do in an incident."""

import asyncio
from datetime import datetime

from msgspec.structs import replace

from airlock.console.operations.parts import Parts
from airlock.control.breakers import Course
from airlock.control.bulk import Deed, Order, Tally
from airlock.flow.errors import AirlockError
from airlock.flow.values import signed
from airlock.store import alerts
from airlock.store.alerts import AlertPage
from airlock.store.audit import Signed
from airlock.store.breakers import Breaker


class Intervening(Parts):
    async def in_bulk(self, tenant: str, deed: Deed, order: Order) -> Tally:
        if not order.dry_run:
            order = replace(order, by=signed("name", order.by), note=signed("note", order.note))
        tally = Tally(order.dry_run)
        await self._deliver_each(self.bulk.carry_out(tenant, deed, order, Signed(order.by, self.caller.name), tally))
        return tally

    async def breakers(self, tenant: str | None) -> list[Breaker]:
        return await asyncio.to_thread(self.panel.listing, tenant)

    async def courses(self, tenant: str) -> dict[str, list[Course]]:
        return await asyncio.to_thread(self.panel.courses, tenant)

    async def set_breaker(
        self,
        tenant: str,
        agent: str,
        *,
        is_open: bool,
        by: str,
        reason: str,
        to_review: bool = False,
        trip: str | None = None,
    ) -> Breaker:
        """`held` in the answer is as it was before. With `trip`, no other trip than that one is reset."""
        signature = self._signed(by), signed("reason", reason)
        seen = await asyncio.to_thread(self.panel.of, tenant, agent)
        if is_open == (seen.state == "open"):
            return seen
        if trip and trip != seen.trip:
            raise AirlockError(
                f"the breaker of {agent} has tripped anew since you looked; read why before you reset it"
            )
        if to_review and not is_open:
            await self._deliver_each(self.panel.reset_to_review(seen, *signature))
        else:
            await asyncio.to_thread(self.panel.trip if is_open else self.panel.reset, seen, *signature)
        return replace(await asyncio.to_thread(self.panel.of, tenant, agent, with_removed=True), held=seen.held)

    async def alerts(self, tenant: str | None, since: datetime, after: int = 0) -> AlertPage:
        return await self._read(lambda transaction: alerts.page(transaction, tenant, since, after), tenant)

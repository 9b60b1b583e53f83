"""Taking events, and taking dead letters again."""

import asyncio
import math
from collections.abc import Sequence

from airlock.console.operations.parts import Parts
from airlock.control.dead import DeadPage, Redrive, Redriven
from airlock.flow.clock import to_micros
from airlock.flow.errors import NotFound, Overloaded
from airlock.flow.flow import Origin
from airlock.flow.message import Channel, Message
from airlock.flow.status import Reason, Stage, Status
from airlock.flow.steps import Forward, Step
from airlock.intake.cells import EventTypes, event_types
from airlock.intake.stage import Receipt, arrive
from airlock.store import flows
from airlock.store.journal import Result
from airlock.store.waiting import Parked


class Publishing(Parts):
    async def event_types(self, tenant: str) -> EventTypes:
        return event_types(await asyncio.to_thread(self.catalog.tenant, tenant))

    async def require_room(self, tenant: str) -> None:
        await asyncio.to_thread(self.catalog.tenant, tenant)
        if tenant in await asyncio.to_thread(self.intake.backlog.full):
            raise Overloaded(f"{tenant} has reached its limit of {self.intake.backlog.limit:,} waiting flows")
        if seconds := await asyncio.to_thread(self.intake.rates.seconds_to_wait, tenant):
            raise Overloaded(f"{tenant} is over its rate limit", math.ceil(seconds))

    async def submit(
        self, tenant: str, events: Sequence[bytes], traceparent: str | None = None, origin: Origin | None = None
    ) -> list[Receipt]:
        """Returning promises that none of them can be lost."""

        def admit() -> tuple[list[Receipt], list[Step]]:
            self.intake.rates.spend(tenant, len(events))
            records = (Message(Channel.EVENTS, tenant, "", event, None, traceparent, origin) for event in events)
            return self.intake.admit([self.intake.translator.translated(each) or each for each in records])

        receipts, steps = await asyncio.to_thread(admit)
        await self.runner.commit(Stage.INTAKE, Result(steps))
        return receipts

    async def dead(self, tenant: str, reason: Reason | None = None, after: int = 0) -> DeadPage:
        await asyncio.to_thread(self.catalog.tenant, tenant)
        return await asyncio.to_thread(self.dead_letters.page, tenant, reason, after)

    async def redrive(self, tenant: str, order: Redrive) -> Redriven:
        """A letter is closed only once its flow is durable, so this can be cut short and run again."""
        by, tally = self._signed(order.by or self.caller.name), Redriven(order.dry_run)
        known = await self._read(lambda transaction: flows.look_up(transaction, order.dfids), tenant)
        if strays := [
            d for d in order.dfids if d not in known or (known[d].tenant, known[d].status) != (tenant, Status.DEAD)
        ]:
            raise NotFound(f"{strays[0]} is no dead letter, or has been redriven")
        after: int | None = 0
        while after is not None:
            rows, after = await asyncio.to_thread(self.dead_letters.rows, tenant, order.reason, after)
            rows = [row for row in rows if not order.dfids or row.flow.dfid in order.dfids]
            successors, records = await asyncio.to_thread(self._read_again, tenant, rows, tally)
            if successors and not order.dry_run:
                receipts, steps = await asyncio.to_thread(self.intake.admit, list(records.values()), even_if_dead=True)
                await self.runner.commit(Stage.INTAKE, Result([step for step in steps if isinstance(step, Forward)]))
                # Another event may have taken one's id just now.
                lost = {dfid for dfid, receipt in zip(records, receipts, strict=True) if receipt.reason}
                tally.redriven -= len(lost)
                if done := [row for row in rows if row.flow.dfid in successors.keys() - lost]:
                    await self.runner.deliver(await asyncio.to_thread(self.dead_letters.close, done, successors, by))
        return tally

    def _read_again(
        self, tenant: str, rows: list[Parked], tally: Redriven
    ) -> tuple[dict[str, str | None], dict[str, Message]]:
        """For those that are dead no longer: the DFID that each is to have, and its record."""
        successors: dict[str, str | None] = {}
        records, contracts = {}, self.catalog.tenant(tenant)
        for row in rows:
            flow, arrived = row.flow, row.flow.sent_at or to_micros(row.since) // 1_000
            sent = Message(Channel.EVENTS, tenant, "", flow.raw or b"", arrived, flow.event.traceparent, flow.origin)
            if (record := self.intake.translator.translated(sent)) is None:
                successors[flow.dfid] = None
                tally.passed_over += 1
                continue
            arrival = arrive(contracts, record, self.clock())
            if refusal := arrival.refusal or self.intake.reuses_its_id(arrival):
                tally.still_dead[refusal.reason] += 1
                tally.examples.setdefault(refusal.reason, refusal.detail)
            else:
                successors[flow.dfid], records[flow.dfid] = arrival.flow.dfid, record
                tally.redriven += 1
        return successors, records

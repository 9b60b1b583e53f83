"""The one implementation of each operation."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from airlock.bus.base import Bus
from airlock.console.api import PAGE, Progress, Setup
from airlock.contract.bundle import Bundle
from airlock.contract.loader import load_bundle
from airlock.control.breakers import Panel
from airlock.control.bulk import Bulk, Deed, Order, Tally
from airlock.control.revisions import Comparison, Revisions
from airlock.flow.clock import Clock
from airlock.flow.errors import NotFound, Overloaded
from airlock.flow.flow import Verdict
from airlock.flow.message import Channel, Message
from airlock.flow.record import Record
from airlock.flow.selection import Selection
from airlock.flow.status import Stage
from airlock.flow.values import signed
from airlock.intake.cells import EventTypes, event_types
from airlock.intake.stage import Intake, Receipt
from airlock.log.decisions import DecisionLog
from airlock.log.search import Found, search
from airlock.review.desk import Answered, Desk, Page
from airlock.review.verdicts import Answer
from airlock.runner.catalog import Catalog
from airlock.runner.runner import Runner
from airlock.store import alerts, flows
from airlock.store.alerts import AlertPage
from airlock.store.audit import Signed
from airlock.store.breakers import Breaker
from airlock.store.database import Store
from airlock.store.flows import Standing
from airlock.store.journal import Dispatch, Result
from airlock.store.registry import Applied, Revision

_DFID = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Operations:
    store: Store
    log: DecisionLog
    bus: Bus
    catalog: Catalog
    intake: Intake
    desk: Desk
    panel: Panel
    bulk: Bulk
    registry: Revisions
    runner: Runner
    clock: Clock
    is_embedded: bool
    key: str = "local"
    """The name of the API key that the caller came with, for the audit trail."""

    async def setup(self) -> Setup:
        return Setup(self.is_embedded, sorted(await asyncio.to_thread(self.catalog.revisions, fresh=True)))

    async def apply(self, bundles: Sequence[Bundle], by: str | None = None) -> list[Applied]:
        loaded = await asyncio.to_thread(lambda: [(bundle, load_bundle(bundle)) for bundle in bundles])
        # Topics first: a tenant that services know of must have somewhere for its decisions to go.
        await self.bus.provide(bundle.tenant for bundle in bundles)
        return await asyncio.to_thread(self.registry.apply, loaded, self._signed(by or self.key))

    async def revisions(self, tenant: str, before: int | None = None) -> list[Revision]:
        return await asyncio.to_thread(self.registry.page, tenant, before)

    async def compare(self, tenant: str, old: int | None, new: int | None) -> Comparison:
        return await asyncio.to_thread(self.registry.compare, tenant, old, new)

    async def roll_back(self, tenant: str, to: int, by: str, reason: str) -> Applied:
        return await asyncio.to_thread(self.registry.roll_back, tenant, to, self._signed(by), signed("reason", reason))

    async def event_types(self, tenant: str) -> EventTypes:
        return event_types(await asyncio.to_thread(self.catalog.tenant, tenant))

    async def require_room(self, tenant: str) -> None:
        await asyncio.to_thread(self.catalog.tenant, tenant)
        if tenant in await asyncio.to_thread(self.intake.backlog.full):
            raise Overloaded(f"{tenant} has reached its limit of {self.intake.backlog.limit:,} waiting flows")

    async def submit(self, tenant: str, events: Sequence[bytes], traceparent: str | None = None) -> list[Receipt]:
        receipts, steps = await asyncio.to_thread(
            self.intake.admit, [Message(Channel.EVENTS, tenant, "", event, None, traceparent) for event in events]
        )
        await self.runner.commit(Stage.INTAKE, Result(steps))
        return receipts

    async def progress(self, tenant: str, dfids: Sequence[str]) -> list[Progress]:
        known = await asyncio.to_thread(self._standings, tenant, dfids)
        rows = (known.get(dfid) for dfid in dfids)
        return [Progress(r.status, r.reason, r.decided_by) if r else Progress(None, None, None) for r in rows]

    async def decisions(self, tenant: str, dfids: Sequence[str]) -> list[Record | None]:
        known = await asyncio.to_thread(self._standings, tenant, dfids)
        times = {dfid: row.at for dfid, row in known.items() if row.at is not None}
        if not times:
            return [None] * len(dfids)
        logged = await asyncio.to_thread(self.log.latest, tenant, times, (min(times.values()), max(times.values())))
        return [record if (record := logged.get(dfid)) and record.seq >= known[dfid].seq else None for dfid in dfids]

    async def history(self, tenant: str | None, dfid: str) -> list[Record]:
        _require_dfid(dfid)
        if records := await asyncio.to_thread(self.log.history, dfid, tenant):
            return records
        if await asyncio.to_thread(self._standings, tenant, [dfid]):
            raise NotFound(f"{dfid} was accepted and is still on its way; it has no record yet")
        raise NotFound(f"no decision has the DFID {dfid}")

    async def search(self, tenant: str, selection: Selection, after: str | None = None, limit: int = PAGE) -> Found:
        stoppage = await asyncio.to_thread(self.bulk.stoppage, tenant, selection)
        return await asyncio.to_thread(search, self.log, tenant, selection, stoppage, after, min(limit, PAGE))

    async def in_bulk(self, tenant: str, deed: Deed, order: Order) -> Tally:
        if not order.dry_run:
            order = replace(order, by=signed("name", order.by), note=signed("note", order.note))
        tally = Tally(order.dry_run)
        await self._deliver_each(self.bulk.carry_out(tenant, deed, order, Signed(order.by, self.key), tally))
        return tally

    async def reviews(self, tenant: str | None, agent: str | None, after: int = 0) -> Page:
        return await asyncio.to_thread(self.desk.page, tenant, agent, after)

    async def answer(self, tenant: str | None, dfid: str, verdict: Verdict, answer: Answer) -> Answered:
        _require_dfid(dfid)
        answered, dispatch = await asyncio.to_thread(self.desk.answer, tenant, dfid, verdict, answer, self.key)
        await self.runner.deliver(dispatch)
        return answered

    async def breakers(self, tenant: str | None) -> list[Breaker]:
        return await asyncio.to_thread(self.panel.listing, tenant)

    async def set_breaker(
        self, tenant: str, agent: str, *, is_open: bool, by: str, reason: str, to_review: bool = False
    ) -> Breaker:
        """`held` in the answer is as it was before."""
        signature = self._signed(by), signed("reason", reason)
        seen = await asyncio.to_thread(self.panel.of, tenant, agent)
        if is_open == (seen.state == "open"):
            return seen
        if to_review and not is_open:
            await self._deliver_each(self.panel.reset_to_review(seen, *signature))
        else:
            await asyncio.to_thread(self.panel.trip if is_open else self.panel.reset, seen, *signature)
        return replace(await asyncio.to_thread(self.panel.of, tenant, agent, with_removed=True), held=seen.held)

    async def alerts(self, tenant: str | None, since: datetime, after: int = 0) -> AlertPage:
        def read() -> AlertPage:
            with self.store.reading() as transaction:
                return alerts.page(transaction, tenant and self.catalog.tenant(tenant).name, since, after)

        return await asyncio.to_thread(read)

    async def carry(self) -> None:
        await self.runner.carry()

    def _standings(self, tenant: str | None, dfids: Sequence[str]) -> dict[str, Standing]:
        with self.store.reading() as transaction:
            rows = flows.look_up(transaction, filter(_DFID.fullmatch, dfids))
        return {dfid: row for dfid, row in rows.items() if tenant in (None, row.tenant)}

    def _signed(self, name: str) -> Signed:
        return Signed(signed("name", name), self.key)

    async def _deliver_each(self, stored: Iterator[Dispatch]) -> None:
        while dispatch := await asyncio.to_thread(next, stored, None):
            await self.runner.deliver(dispatch)


def _require_dfid(dfid: str) -> None:
    if not _DFID.fullmatch(dfid):
        raise NotFound(f"{dfid!r:.80} is not a DFID; one is 32 hexadecimal digits, as `run --json` prints")

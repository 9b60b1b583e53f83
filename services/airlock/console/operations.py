"""The one implementation of each operation."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from airlock.bus.base import Bus
from airlock.console.api import Progress, Setup
from airlock.contract.bundle import Bundle
from airlock.contract.loader import load_bundle
from airlock.contract.problems import unknown
from airlock.flow.clock import Clock
from airlock.flow.errors import AirlockError, NotFound, Overloaded, UsageError
from airlock.flow.flow import Verdict
from airlock.flow.message import Channel, Message
from airlock.flow.record import Record
from airlock.flow.status import Stage
from airlock.flow.steps import Queue
from airlock.flow.values import signed
from airlock.intake.cells import EventTypes, event_types
from airlock.intake.stage import Intake, Receipt
from airlock.log.decisions import DecisionLog
from airlock.review.desk import Answered, Desk, Page
from airlock.review.verdicts import Answer
from airlock.runner.catalog import Catalog
from airlock.runner.runner import Runner
from airlock.store import breakers, flows, registry, waiting
from airlock.store.breakers import Breaker
from airlock.store.database import Store
from airlock.store.flows import Standing
from airlock.store.journal import Result
from airlock.store.registry import Applied

_DFID = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Operations:
    store: Store
    log: DecisionLog
    bus: Bus
    catalog: Catalog
    intake: Intake
    desk: Desk
    runner: Runner
    clock: Clock
    is_embedded: bool

    async def setup(self) -> Setup:
        return Setup(self.is_embedded, sorted(await asyncio.to_thread(self.catalog.revisions, fresh=True)))

    async def apply(self, bundles: Sequence[Bundle]) -> list[Applied]:
        compiled = await asyncio.to_thread(lambda: [load_bundle(bundle) for bundle in bundles])
        # Topics first: a tenant that services know of must have somewhere for its decisions to go.
        await self.bus.provide(bundle.tenant for bundle in bundles)

        def store() -> list[Applied]:
            with self.store.transaction() as transaction:
                pairs = zip(bundles, compiled, strict=True)
                applied = [registry.apply(transaction, bundle, tenant, self.clock()) for bundle, tenant in pairs]
            self.catalog.revisions(fresh=True)
            return applied

        return await asyncio.to_thread(store)

    async def event_types(self, tenant: str) -> EventTypes:
        return event_types(await asyncio.to_thread(self.catalog.tenant, tenant))

    async def require_room(self, tenant: str) -> None:
        await asyncio.to_thread(self.catalog.tenant, tenant)
        if tenant in await asyncio.to_thread(self.intake.backlog.full):
            raise Overloaded(f"{tenant} has reached its limit of {self.intake.backlog.limit:,} waiting flows")

    async def submit(self, tenant: str, events: Sequence[bytes]) -> list[Receipt]:
        receipts, steps = await asyncio.to_thread(
            self.intake.admit, [Message(Channel.EVENTS, tenant, "", event) for event in events]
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

    async def reviews(self, tenant: str | None, agent: str | None, after: int = 0) -> Page:
        return await asyncio.to_thread(self.desk.page, tenant, agent, after)

    async def answer(
        self, tenant: str | None, dfid: str, verdict: Verdict, answer: Answer, key: str = "local"
    ) -> Answered:
        _require_dfid(dfid)
        answered, dispatch = await asyncio.to_thread(self.desk.answer, tenant, dfid, verdict, answer, key)
        await self.runner.deliver(dispatch)
        return answered

    async def breakers(self, tenant: str | None) -> list[Breaker]:
        return await asyncio.to_thread(self._breakers, tenant)

    async def set_breaker(self, tenant: str, agent: str, *, is_open: bool, by: str, reason: str) -> Breaker:
        by, reason = signed("name", by), signed("reason", reason)
        new = Breaker(tenant=tenant, agent=agent, state="open" if is_open else "closed", by=by, detail=reason)
        return await asyncio.to_thread(self._set_breaker, new)

    async def carry(self) -> None:
        await self.runner.carry()

    def _standings(self, tenant: str | None, dfids: Sequence[str]) -> dict[str, Standing]:
        with self.store.reading() as transaction:
            rows = flows.look_up(transaction, filter(_DFID.fullmatch, dfids))
        return {dfid: row for dfid, row in rows.items() if tenant in (None, row.tenant)}

    def _breakers(self, tenant: str | None) -> list[Breaker]:
        with self.store.reading() as transaction:
            listed = breakers.listing(transaction, tenant and self.catalog.tenant(tenant).name)
            held = waiting.count(transaction, [Queue.BREAKER])
        return [
            replace(each, held=held.get((each.tenant, each.agent), 0))
            for each in listed
            if each.state == "open" or each.agent in self.catalog.tenant(each.tenant).agents
        ]

    def _set_breaker(self, new: Breaker) -> Breaker:
        known = {each.agent: each for each in self._breakers(new.tenant)}
        if (seen := known.get(new.agent)) is None:
            raise UsageError(unknown("agent", new.agent, known))
        if seen.state == new.state:
            return seen
        with self.store.transaction() as transaction:
            now = self.clock()
            if not breakers.change(transaction, seen, new, now):
                raise AirlockError(f"the breaker of {new.agent} changed just now; look at it again")
        return replace(new, since=now, held=seen.held)


def _require_dfid(dfid: str) -> None:
    if not _DFID.fullmatch(dfid):
        raise NotFound(f"{dfid!r:.80} is not a DFID; one is 32 hexadecimal digits, as `run --json` prints")

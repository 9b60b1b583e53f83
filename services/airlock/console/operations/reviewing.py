"""The queue, and people's verdicts."""

import asyncio
from contextlib import suppress
from datetime import datetime

from airlock.console.api import PAGE
from airlock.console.operations.finding import Finding, require_dfid
from airlock.flow.errors import Unavailable
from airlock.flow.flow import Verdict
from airlock.flow.record import Record
from airlock.review.desk import Answered
from airlock.review.hindsight import Look
from airlock.review.queue import ANYONES, Page, Whose
from airlock.review.statistics import Statistics, statistics
from airlock.review.verdicts import Answer
from airlock.store import verdicts
from airlock.store.verdicts import Said


class Reviewing(Finding):
    async def reviews(
        self,
        tenant: str | None,
        whose: Whose = ANYONES,
        *,
        backlog: bool = False,
        after: str | None = None,
        limit: int = PAGE,
    ) -> Page:
        """The escalated flows that today's budget reaches, or those that it does not."""
        return await asyncio.to_thread(self.queue.page, tenant, whose, backlog=backlog, after=after, limit=limit)

    async def escalated(self, tenant: str, dfid: str) -> Record | None:
        """From the store, so that people can answer while the log is down."""
        require_dfid(dfid)
        return await asyncio.to_thread(self.queue.escalated, tenant, dfid)

    async def spot_checks(self, tenant: str | None, whose: Whose = ANYONES) -> list[Record]:
        records: list[Record] = []
        for name, times in (await asyncio.to_thread(self.queue.spot_checks, tenant, whose)).items():
            if times:
                logged = await self._latest(name, times)
                records += filter(None, map(logged.get, times))
        return records

    async def answer(self, tenant: str | None, dfid: str, verdict: Verdict, answer: Answer) -> Answered:
        """Returning promises that this answer is the flow's, and cannot be lost. The gate may still refuse it."""
        require_dfid(dfid)
        answered, dispatch = await asyncio.to_thread(self.desk.answer, tenant, dfid, verdict, answer, self.caller.name)
        await self.runner.deliver(dispatch)
        await self._reconsider(answered.tenant, dfid)
        return answered

    async def look_back(self, tenant: str | None, dfid: str, look: Look, answer: Answer) -> Said:
        record = (await self.history(tenant, dfid))[-1]
        said, dispatch = await asyncio.to_thread(self.hindsight.take, record, look, answer, self.caller.name)
        await self.runner.deliver(dispatch)
        await self._reconsider(said.tenant, dfid)
        return said

    async def verdicts(self, tenant: str | None, dfid: str) -> list[Said]:
        require_dfid(dfid)
        said = await self._read(lambda transaction: verdicts.on(transaction, dfid))
        return [each for each in said if tenant in (None, each.tenant)]

    async def reviewed(self, tenant: str, agent: str, since: datetime) -> list[Said]:
        said = await self._read(lambda transaction: verdicts.since(transaction, tenant, since), tenant)
        return sorted((each for each in said if each.agent == agent), key=lambda each: each.at)

    async def statistics(self, tenant: str, since: datetime) -> Statistics:
        return await self._read(lambda transaction: statistics(verdicts.since(transaction, tenant, since)), tenant)

    async def _reconsider(self, tenant: str, dfid: str) -> None:
        with suppress(Unavailable):  # the verdict is stored, and the monitor will come to it
            await asyncio.to_thread(self.life.reconsider, tenant, dfid)

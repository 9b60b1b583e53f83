"""Reading decisions."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress

from airlock.console.api import PAGE, Progress
from airlock.console.operations.parts import Parts
from airlock.control.retention import stand_in
from airlock.flow.errors import NotFound, Unavailable
from airlock.flow.record import Record
from airlock.flow.selection import Selection
from airlock.log.search import Found, search
from airlock.log.summary import Summary, summarise
from airlock.store import flows
from airlock.store.flows import Standing

DFID = re.compile(r"[0-9a-f]{32}")


class Finding(Parts):
    async def progress(self, tenant: str, dfids: Sequence[str]) -> list[Progress]:
        rows = map((await self._standings(tenant, dfids)).get, dfids)
        return [Progress(r.status, r.reason, r.decided_by) if r else Progress(None, None, None) for r in rows]

    async def decisions(self, tenant: str, dfids: Sequence[str]) -> list[Record | None]:
        """Each flow's current record, or None while the log does not have it."""
        known = await self._standings(tenant, dfids)
        times = {dfid: row.at for dfid, row in known.items() if row.at is not None}
        if not times:
            return [None] * len(dfids)
        logged = await self._latest(tenant, times)
        current = {dfid: record for dfid, record in logged.items() if record.seq >= known[dfid].seq}
        if missing := times.keys() - current.keys():
            kept_for = (await asyncio.to_thread(self.catalog.tenant, tenant)).retention.log
            current |= {d: r for d in missing if (r := stand_in(d, known[d], kept_for, self.clock()))}
        return list(map(current.get, dfids))

    async def awaited(self, tenant: str, dfids: Sequence[str], seconds: float, past: int = 0) -> list[Record | None]:
        """Wait until each has a record whose `seq` is past this one. A log that is slow or down leaves them out."""
        records: list[Record | None] = [None] * len(dfids)
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(seconds):
                while True:
                    records = await self.decisions(tenant, dfids)
                    if all(record and record.seq > past for record in records):
                        break
                    await asyncio.sleep(0.1)
        return records

    async def history(self, tenant: str | None, dfid: str) -> list[Record]:
        """Every record of one flow, oldest first."""
        require_dfid(dfid)
        if records := await asyncio.to_thread(self.log.history, dfid, tenant):
            return records
        if standing := (await self._standings(tenant, [dfid])).get(dfid):
            if record := (await self.decisions(standing.tenant, [dfid]))[0]:
                return [record]
            raise NotFound(f"{dfid} was accepted and is still on its way; it has no record yet")
        raise NotFound(f"no decision has the DFID {dfid}")

    async def search(self, tenant: str, selection: Selection, after: str | None = None, limit: int = PAGE) -> Found:
        """Current records, the newest first."""
        stoppage = await asyncio.to_thread(self.bulk.stoppage, tenant, selection)
        return await asyncio.to_thread(search, self.log, tenant, selection, stoppage, after, min(limit, PAGE))

    async def summary(self, tenant: str, agent: str | None = None) -> Summary:
        await asyncio.to_thread(self.bulk.stoppage, tenant, Selection(agent=agent))
        return await asyncio.to_thread(summarise, self.log, tenant, agent, self.clock().date())

    async def _latest(self, tenant: str, times: dict[str, int]) -> dict[str, Record]:
        """From the log. `times` has when each flow took its status, and so bounds the search."""
        return await asyncio.to_thread(self.log.latest, tenant, times, (min(times.values()), max(times.values())))

    async def _standings(self, tenant: str | None, dfids: Sequence[str]) -> dict[str, Standing]:
        rows = await self._read(lambda transaction: flows.look_up(transaction, filter(DFID.fullmatch, dfids)))
        return {dfid: row for dfid, row in rows.items() if tenant in (None, row.tenant)}


def require_dfid(dfid: str) -> None:
    if not DFID.fullmatch(dfid):
        raise NotFound(f"{dfid!r:.80} is not a DFID; one is 32 hexadecimal digits, as `run --json` prints")

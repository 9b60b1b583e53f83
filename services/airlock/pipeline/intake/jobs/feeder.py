"""Finds the jobs that have work to do, and runs a feed for each. One tenant's never waits for another's."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import partial
from uuid import uuid4

import structlog

from airlock.adapters.store import job_flows, job_tallies, jobs
from airlock.adapters.store.jobs import JobKey
from airlock.domain.errors import AirlockError, without_data
from airlock.domain.job import Job, Move, next_move
from airlock.pipeline.intake.jobs.ending import Ending
from airlock.pipeline.intake.jobs.feed import Feed
from airlock.pipeline.intake.jobs.window import Window
from airlock.pipeline.intake.stage import Intake
from airlock.runtime.runner import Runner
from airlock.runtime.service import PeriodicTask

log = structlog.get_logger()

_LEASE = timedelta(seconds=10)
_FINISH_WITHIN = 5


class Feeder:
    def __init__(self, intake: Intake, runner: Runner) -> None:
        self._intake, self._runner, self._store = intake, runner, intake.store
        self._ending = Ending(intake.store, intake.journal, intake.contract_cache)
        self._owner = uuid4().hex
        self._feeds: dict[JobKey, tuple[Feed, asyncio.Task[None]]] = {}
        self._has_leased = self._is_closed = False

    def tasks(self) -> list[PeriodicTask]:
        """Without a server, any command brings a job to its end, but only a job's own commands feed it."""
        return [PeriodicTask(1, self._serve, only_when_serving=True), PeriodicTask(60, self._conclude, is_carried=True)]

    async def poll(self, only: JobKey | None = None) -> None:
        """Raises the error of a feed that has failed. The next poll starts it again."""
        leased = {(job.tenant, job.name): job for job in await asyncio.to_thread(self._lease, only)}
        ended = [self._feeds.pop(key)[1] for key, (_, task) in list(self._feeds.items()) if task.done()]
        for key, (feed, _) in self._feeds.items():
            feed.is_wanted = key in leased
        for key in leased.keys() - self._feeds.keys() if not self._is_closed else ():
            feed = Feed(self._intake, self._runner, leased[key], partial(self._windows, key[0]))
            self._feeds[key] = feed, asyncio.create_task(feed.run())
        if errors := [error for task in ended if (error := task.exception())]:
            raise errors[0]

    async def finish(self, within: float | None = None) -> None:
        """Let each feed finish the batch in hand. One that is cut off is sent again by the next."""
        feeds, self._feeds = self._feeds.values(), {}
        for feed, _ in feeds:
            feed.is_wanted = False
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(task for _, task in feeds), return_exceptions=True), within)

    async def close(self) -> None:
        self._is_closed = True
        await self.finish(_FINISH_WITHIN)
        if self._has_leased:
            with suppress(AirlockError, TimeoutError):  # they run out anyway
                await asyncio.wait_for(asyncio.to_thread(self._end_leases), 1)

    async def _serve(self) -> None:
        try:
            await self.poll()
        except AirlockError as error:
            log.warning("job.waiting", error=without_data(error))

    async def _conclude(self) -> bool:
        due = await asyncio.to_thread(self._due_to_conclude)
        for job in due:
            await self._runner.deliver(await asyncio.to_thread(self._ending.conclude, job))
        return bool(due)

    def _due_to_conclude(self) -> list[Job]:
        with self._store.reading() as transaction:
            active = {(job.tenant, job.name): job for job in jobs.active(transaction)}
            tallies = job_tallies.read(transaction, active)
        moves = ((job, next_move(job, tallies[key], is_backlog_half_full=False).move) for key, job in active.items())
        runnable = self._intake.contract_cache.is_runnable
        return [job for job, move in moves if move in (Move.PAUSE, Move.END) and runnable(job.tenant)]

    def _lease(self, only: JobKey | None) -> list[Job]:
        with self._store.reading() as transaction:
            active = [job for job in jobs.active(transaction) if only in (None, (job.tenant, job.name))]
            # A claim that was refused just before a resume parks its flow just after it.
            missed = [job for job in active if job_flows.has_paused_ones(transaction, job)]
        if not active:
            return []
        with self._store.transaction() as transaction:
            now, self._has_leased = self._intake.clock(), True
            ours = jobs.lease(transaction, (job.tenant for job in active), self._owner, now, now + _LEASE)
            for job in missed:
                job_flows.release_paused_ones(transaction, job, now)
        return [job for job in active if job.tenant in ours]

    def _end_leases(self) -> None:
        with self._store.transaction() as transaction:
            jobs.end_leases(transaction, owner=self._owner)

    def _windows(self, tenant: str) -> list[Window]:
        return [feed.window for key, (feed, task) in list(self._feeds.items()) if key[0] == tenant and not task.done()]

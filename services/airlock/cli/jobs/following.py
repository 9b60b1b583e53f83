"""Follows a job with a progress bar. With no server, it also does the work."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from airlock.cli.deciding import decides_here, wind_up
from airlock.cli.jobs.showing import pace_of
from airlock.cli.output import notice
from airlock.cli.progress import progress_bar
from airlock.domain.errors import Unavailable
from airlock.operations.api import Api, LocalApi
from airlock.operations.jobs import viewing
from airlock.operations.jobs.viewing import JobView

_LOOK_EVERY = 0.2
_POLL_EVERY = 1
_OUTAGE_LASTS = 120


async def follow(api: Api, tenant: str, name: str, patience: float | None = None) -> JobView:
    """Until it has stopped moving, or has made no progress for `patience` seconds."""
    job, moved_at = await viewing.job(api, tenant, name), time.monotonic()
    with progress_bar() as bar:
        task = bar.add_task(name, total=job.total, completed=job.total - job.pending)
        while True:
            async with _working(api, tenant, name) as work:
                while job.is_moving and not work.done():
                    await asyncio.wait([work], timeout=_LOOK_EVERY)
                    before, job = job, await _look(api, tenant, name)
                    bar.update(task, completed=job.total - job.pending, description=f"{name} {pace_of(job)}")
                    moved_at = moved_at if job.counts == before.counts else time.monotonic()
                    if patience and time.monotonic() - moved_at > patience:
                        notice(f"Nothing is working on it just now. `airlock job wait {name}` waits until it is.")
                        return job
            # What was still in hand may have let it go on, as the end of a hold does.
            if not (job := await _look(api, tenant, name)).is_moving:
                return job


async def _look(api: Api, tenant: str, name: str) -> JobView:
    """A job outlasts a restart of the console or the store, so whoever waits for it should too."""
    deadline = time.monotonic() + _OUTAGE_LASTS
    while True:
        try:
            return await viewing.job(api, tenant, name)
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(_POLL_EVERY)


@asynccontextmanager
async def _working(api: Api, tenant: str, name: str) -> AsyncIterator[asyncio.Future[object]]:
    """What it gives is done only if the work has failed. That error is then raised at the end."""
    if not decides_here(api):
        yield asyncio.get_running_loop().create_future()
        return
    stop = asyncio.Event()
    tasks = [asyncio.create_task(_feed(api, tenant, name, stop)), asyncio.create_task(_carry(api, stop))]
    try:
        yield asyncio.ensure_future(asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))
        stop.set()
        await asyncio.gather(*tasks)
    finally:
        for each in tasks:
            each.cancel()
    await api.feeder.finish()
    await api.carry()
    await wind_up(api)


async def _feed(api: LocalApi, tenant: str, name: str, stop: asyncio.Event) -> None:
    while not stop.is_set():
        await api.feeder.poll((tenant, name))
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _POLL_EVERY)


async def _carry(api: LocalApi, stop: asyncio.Event) -> None:
    while not stop.is_set():
        await api.carry()
        await api.runner.until_woken(_LOOK_EVERY)

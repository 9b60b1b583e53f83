"""Starts a job on a file. It is read where it is, and its rows are uploaded, so the API may be a remote one."""

import asyncio
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, suppress
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from airlock.domain.errors import Conflict, NotFound, UsageError
from airlock.domain.job import MAX_ROWS, job_name
from airlock.domain.repeats import OnRepeats
from airlock.operations.api import Api
from airlock.operations.jobs.starting import Part, Start, start_job, upload_rows
from airlock.operations.jobs.steering import limits_of
from airlock.operations.jobs.viewing import JobView, job
from airlock.operations.repeated_rows import repeated_rows
from airlock.pipeline.intake.batches import batches
from airlock.pipeline.intake.files import EventFile


def check(start: Start) -> None:
    """Refuse a wrong name or limit before a large input is read."""
    job_name(start.name)
    limits_of(start, 0)


async def start_from(
    api: Api,
    tenant: str,
    file: EventFile,
    start: Start,
    repeats: OnRepeats | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> JobView:
    """`advance` is told how many more rows have been uploaded."""
    if file.count > MAX_ROWS:
        raise UsageError(f"{file.name} has {file.count:,} rows, and a job may have up to {MAX_ROWS:,}; split it")
    upload, sent, skipped = uuid4().hex, 0, iter(list[int]())
    async with AsyncExitStack() as stack:
        # Rows that have ids are told apart from other jobs' by the job's name. For the others only the data can tell.
        is_in_doubt = repeats is OnRepeats.SKIP or (file.without_id and not (repeats or start.again))
        if is_in_doubt and not await _exists(api, tenant, start.name):
            found = await stack.enter_async_context(repeated_rows(api, tenant, file, start.name))
            if found.number and not repeats:
                raise Conflict(f"{found.unclear(file.name)}. To decide a whole input again, add --again")
            skipped = found.positions
        parts, next_skipped = _encoded(file), next(skipped, None)
        while events := await asyncio.to_thread(next, parts, None):
            numbers = []
            while next_skipped is not None and next_skipped < sent + len(events):
                numbers.append(next_skipped + 1)
                next_skipped = next(skipped, None)
            await upload_rows(api, tenant, upload, Part(first=sent + 1, events=events, repeats=numbers))
            sent += len(events)
            advance(len(events))
    if sent != file.count:
        raise UsageError(f"{file.name} changed while it was read. Nothing was started")
    return await start_job(api, tenant, replace(start, upload=upload, total=sent))


def _encoded(file: EventFile) -> Iterator[list[msgspec.Raw]]:
    return ([msgspec.Raw(b'"%b"' % b64encode(event)) for event in batch] for batch in batches(file))


async def _exists(api: Api, tenant: str, name: str) -> bool:
    with suppress(NotFound):
        return bool(await job(api, tenant, name))
    return False

"""Starts a job on records that may lack a type or an id. The server reads them as it would a JSON Lines file."""

import asyncio
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from msgspec import Meta

from airlock.adapters.store import job_inputs, jobs
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.repeats import OnRepeats
from airlock.operations.api import LocalApi
from airlock.operations.events import list_event_types
from airlock.operations.jobs.from_a_file import check, start_from
from airlock.operations.jobs.starting import Start, upload_id
from airlock.operations.jobs.steering import Limits
from airlock.operations.jobs.viewing import JobView
from airlock.operations.operation import operation
from airlock.operations.roles import PUBLISHERS
from airlock.pipeline.intake.files import EventFile


class Reading(Limits, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A job, and how to make events of its records."""

    name: str
    type: str | None = None
    """The type of the records that name none, if the tenant handles more than one."""
    id_column: str | None = None
    repeats: OnRepeats | None = None
    again: bool = False
    """Start it even though a job of another name had the same input."""

    def start(self) -> Start:
        """Raises UsageError for a wrong name or limit."""
        limits = {name: getattr(self, name) for name in Limits.__struct_fields__}
        check(start := Start(name=self.name, again=self.again, **limits))
        return start


class Records(Reading, frozen=True, kw_only=True, forbid_unknown_fields=True):
    total: Annotated[int, Meta(ge=0)]
    """The number of rows in the upload, so that a part which was never sent is noticed."""


@operation("POST /job-uploads/{upload}/start", PUBLISHERS)
async def start_job_from_records(api: LocalApi, tenant: str, upload: str, body: Records) -> JobView:
    """Start a job on an upload of events or plain rows. That is kept for a day, so this can be sent again."""
    read = partial(_uploaded, api, tenant, upload_id(upload), body.total)
    return await start_on_a_copy(api, tenant, body, "the input", read)


async def start_on_a_copy(
    api: LocalApi, tenant: str, body: Reading, called: str, read: Callable[[], Generator[bytes]]
) -> JobView:
    """`read` is a generator of JSON Lines. It runs in a thread, and to its end before anything is stored."""
    start, types = body.start(), await list_event_types(api, tenant)
    with TemporaryDirectory(prefix="airlock-", ignore_cleanup_errors=True) as folder:
        await asyncio.to_thread(_copy, read, path := Path(folder, "rows.jsonl"))
        file = await asyncio.to_thread(EventFile, path, types, body.type, body.id_column, called)
        return await start_from(api, tenant, file, start, body.repeats)


def _copy(read: Callable[[], Generator[bytes]], path: Path) -> None:
    try:
        with path.open("wb") as file, closing(read()) as lines:
            file.writelines(line + b"\n" for line in lines)
    except OSError as error:
        raise AirlockError(f"the rows cannot be copied into {path.parent}: {error.strerror}") from None


def _uploaded(api: LocalApi, tenant: str, upload: str, total: int) -> Generator[bytes]:
    with api.reading(tenant) as transaction:
        if jobs.listing(transaction, tenant=tenant, input=upload):
            raise UsageError("a job has started on this upload")
        if (stored := job_inputs.summary(transaction, tenant, upload).total) != total:
            raise UsageError(f"the upload has {stored:,} rows, and not {total:,}")
    read = 0
    while read < total:
        with api.reading(tenant) as transaction:
            rows = next(job_inputs.parts_from(transaction, tenant, upload, read + 1), None)
        if not rows or rows[0].number != read + 1:
            raise UsageError("the upload changed while it was read. Nothing was started")
        # To JSON a tab is as a line break: a space between values, and a fault within text.
        yield from (row.event.replace(b"\n", b"\t").replace(b"\r", b"\t") for row in rows)
        read += len(rows)

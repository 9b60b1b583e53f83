"""Sends a file's events in batches, with a progress bar."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from airlock.cli.output import counted, notice
from airlock.console.api import MAX_BODY_BYTES, MAX_EVENTS, Api
from airlock.flow.errors import Overloaded
from airlock.intake.cells import EventTypes
from airlock.intake.files import EventFile
from airlock.intake.stage import Receipt

# Monitors see a batch only after it has run, so a file starts small enough for them to stop it early.
_FIRST_BATCH = 125
_BATCH_BYTES = MAX_BODY_BYTES // 4
_TRIES = 6


def open_events(path: Path, types: EventTypes | None, event_type: str | None) -> EventFile:
    events = EventFile(path, types, event_type)
    if events.without_id:
        notice(
            f"{path} has {counted(events.without_id, 'row')} with no id. Each gets one from the file's digest and "
            "its row number, so in an edited copy of the file they would be new events."
        )
    if events.unread and events.absent:
        notice(
            f"{path} has no column for {', '.join(events.absent)}, and no rule reads its {', '.join(events.unread)}. "
            "Is one misnamed?"
        )
    return events


def batches(events: Iterable[bytes]) -> Iterator[list[bytes]]:
    limit, size = _FIRST_BATCH, 0
    batch: list[bytes] = []
    for event in events:
        # One that no request could carry is far over the limit, and is refused on its first part.
        batch.append(event[: 2 * _BATCH_BYTES])
        size += len(event)
        if len(batch) == limit or size >= _BATCH_BYTES:
            yield batch
            batch, limit, size = [], min(2 * limit, MAX_EVENTS), 0
    if batch:
        yield batch


async def submit_all(api: Api, tenant: str, events: Iterable[bytes]) -> AsyncIterator[list[Receipt]]:
    for batch in batches(events):
        yield await _submit(api, tenant, batch)


async def _submit(api: Api, tenant: str, batch: list[bytes]) -> list[Receipt]:
    """Sending again is safe, since an event's DFID does not depend on when it arrives."""
    for tried in range(1, _TRIES):
        try:
            return await api.submit(tenant, batch)
        except Overloaded as overloaded:
            notice(f"{overloaded}; trying again")
            await asyncio.sleep(max(2**tried, overloaded.seconds))
    return await api.submit(tenant, batch)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    parts = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(
        *parts, console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        yield bar

"""Sends a file's events in batches."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from airlock.cli.output import notice
from airlock.domain.backoff import Backoff
from airlock.domain.errors import Overloaded
from airlock.operations.api import Api
from airlock.operations.events import submit
from airlock.pipeline.intake.batches import batches
from airlock.pipeline.intake.cells import EventTypes
from airlock.pipeline.intake.files import EventFile
from airlock.pipeline.intake.stage import Receipt

# Monitors see a batch only after it has run, so the first batches are small enough for them to stop a file early.
_FIRST_BATCH = 125
_TRIES = 6
_OVERLOADED = Backoff(first=2, longest=32)


def open_events(
    path: Path, types: EventTypes | None, event_type: str | None, id_column: str | None = None, name: str = ""
) -> EventFile:
    events = EventFile(path, types, event_type, id_column, name)
    for warning in events.warnings:
        notice(warning)
    return events


async def submit_all(api: Api, tenant: str, events: Iterable[bytes]) -> AsyncIterator[list[Receipt]]:
    for batch in batches(events, _FIRST_BATCH):
        yield await _submit(api, tenant, batch)


async def _submit(api: Api, tenant: str, batch: list[bytes]) -> list[Receipt]:
    """Sending again is safe, since an event's DFID does not depend on when it arrives."""
    for tried in range(1, _TRIES):
        try:
            return await submit(api, tenant, batch)
        except Overloaded as overloaded:
            notice(f"{overloaded}; trying again")
            await asyncio.sleep(max(_OVERLOADED.delay(tried), overloaded.seconds))
    return await submit(api, tenant, batch)

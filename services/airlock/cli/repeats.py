"""Keeps a file's rows from acting again when they were decided under other ids."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from airlock.cli.output import notice
from airlock.domain.errors import Conflict
from airlock.domain.repeats import OnRepeats
from airlock.operations.api import Api
from airlock.operations.repeated_rows import repeated_rows
from airlock.pipeline.intake.files import EventFile


class Sendable(NamedTuple):
    events: Iterable[bytes]
    total: int


@asynccontextmanager
async def without_repeats(api: Api, tenant: str, file: EventFile, choice: OnRepeats | None) -> AsyncIterator[Sendable]:
    """The events to send. Raises, before any is sent, if rows repeat and nobody has said what that means."""
    if choice is OnRepeats.NEW or not (file.without_id or file.id_column):
        yield Sendable(file, file.count)
        return
    async with repeated_rows(api, tenant, file) as repeats:
        # A row that holds its own id is surely the same one.
        if repeats.number and not (choice or file.id_column or repeats.adds_nothing):
            raise Conflict(repeats.unclear(file.name))
        if repeats.number:
            notice(f"{repeats.said(file.name)}; skipped.")
        yield Sendable(_except(file, repeats.positions), file.count - repeats.number)


def _except(events: Iterable[bytes], positions: Iterator[int]) -> Iterator[bytes]:
    skipped = next(positions, None)
    for position, event in enumerate(events):
        if position == skipped:
            skipped = next(positions, None)
        else:
            yield event

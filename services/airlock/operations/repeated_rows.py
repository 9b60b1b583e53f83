"""Finds the rows of a file that were decided under other ids, as in an export that has grown."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from itertools import islice
from typing import NamedTuple

from airlock.domain.identity import dfid_of
from airlock.operations.api import Api
from airlock.operations.repeats import MAX_FINGERPRINTS, Fingerprint, Fingerprints, list_precedents
from airlock.pipeline.intake.files import EventFile

# Equal rows are counted: if two were decided and the file has three, the third is new.
_REPEATS = """
    CREATE TABLE repeats AS SELECT position FROM (
        SELECT position, is_accepted, copies,
            sum(is_accepted) OVER (PARTITION BY type, digest) AS own,
            row_number() OVER (PARTITION BY type, digest, is_accepted ORDER BY position) AS nth
        FROM rows
    ) WHERE NOT is_accepted AND (nth <= copies - own OR (:has_ids AND copies > own))
"""
_FRESH = "SELECT count(*) FROM rows WHERE NOT is_accepted AND NOT is_dead AND position NOT IN repeats"
_COUNTS = f"SELECT (SELECT count(*) FROM repeats), ({_FRESH}), (SELECT max(is_accepted) FROM rows)"


class RepeatedRows(NamedTuple):
    number: int
    positions: Iterator[int]
    """In order, counted from 0."""
    adds_nothing: bool
    """This very file was sent before, and has no row that is new."""

    def unclear(self, file: str) -> str:
        return (
            f"{self.said(file)}, and the file has no ids to tell them apart. Nothing was sent. Leave them out with "
            "--repeats skip, decide them again with --repeats new, or name the column of ids with --id COLUMN"
        )

    def said(self, file: str) -> str:
        return (
            f"{file}: {self.number:,} {'row repeats' if self.number == 1 else 'rows repeat'} what was already decided"
        )


@asynccontextmanager
async def repeated_rows(api: Api, tenant: str, file: EventFile, job: str | None = None) -> AsyncIterator[RepeatedRows]:
    """What takes time runs in threads, since a server calls this too."""
    # A temporary file, so that memory does not grow with the rows.
    with closing(sqlite3.connect("", check_same_thread=False)) as scratch:
        await _compare(api, tenant, file, job, scratch)
        repeats, fresh, was_sent = (await asyncio.to_thread(scratch.execute, _COUNTS)).fetchone()
        positions = (position for (position,) in scratch.execute("SELECT position FROM repeats ORDER BY position"))
        yield RepeatedRows(repeats, positions, bool(was_sent and not fresh))


async def _compare(api: Api, tenant: str, file: EventFile, job: str | None, scratch: sqlite3.Connection) -> None:
    scratch.execute("CREATE TABLE rows (position INTEGER PRIMARY KEY, type, digest, is_accepted, is_dead, copies)")
    rows = (
        (position, Fingerprint(dfid_of(tenant, event.type, job or event.source, event.id), event.type, event.digest))
        for position, event in file.given_ids()
    )
    while some := await asyncio.to_thread(lambda: dict(islice(rows, MAX_FINGERPRINTS))):
        precedents = await list_precedents(api, tenant, Fingerprints(list(some.values())))
        scratch.executemany(
            "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)",
            (
                (position, row.type, row.digest, found.is_accepted, found.is_dead, found.copies)
                for (position, row), found in zip(some.items(), precedents, strict=True)
            ),
        )
    await asyncio.to_thread(scratch.execute, _REPEATS, {"has_ids": bool(file.id_column)})

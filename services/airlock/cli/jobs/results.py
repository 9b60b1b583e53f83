"""Writes a job's results as they come, a page at a time."""

import sys
from collections.abc import AsyncIterator

from msgspec.structs import asdict

from airlock.cli.output import json_lines, say, status_of
from airlock.console.spreadsheet import results_as_csv
from airlock.operations.jobs.results import ResultPage


async def write_json(pages: AsyncIterator[ResultPage]) -> None:
    """A row that is pending has no record yet, and a null status."""
    async for page in pages:
        json_lines(
            (asdict(each.record) if each.record else {"event_id": each.id, "status": None, "reason": None})
            | {"row": each.row, "input": each.input}
            for each in page.rows
        )


async def write_csv(pages: AsyncIterator[ResultPage]) -> None:
    async for lines in results_as_csv(pages):
        sys.stdout.buffer.write(lines)


async def write_table(pages: AsyncIterator[ResultPage]) -> None:
    say(_line("ROW", "ID", "STATUS", "ACTION", "DFID"))
    async for page in pages:
        for each in page.rows:
            record = each.record
            outcome = (status_of(record), record.action or "", record.dfid) if record else ("pending", "", "")
            say(_line(each.row, each.id or "", *outcome))


def _line(row: object, own_id: str, status: str, action: str, dfid: str) -> str:
    return f"{row:>7}  {own_id:24.24}  {status:30}  {action:20}  {dfid}".rstrip()

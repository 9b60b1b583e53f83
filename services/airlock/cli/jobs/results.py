"""Writes a job's results as they come, a page at a time."""

import sys
from collections.abc import AsyncIterator

from airlock.cli.output import say, status_of
from airlock.console.json_lines import results_as_json_lines
from airlock.console.spreadsheet import results_as_csv
from airlock.operations.jobs.results import ResultPage


async def write_json(pages: AsyncIterator[ResultPage]) -> None:
    async for lines in results_as_json_lines(pages):
        sys.stdout.buffer.write(lines)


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

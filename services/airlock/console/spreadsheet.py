"""Decisions, jobs' results and the audit trail, as CSV that a spreadsheet shows and does not run."""

import codecs
import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime

from airlock.adapters.store.audit import AuditEntry
from airlock.domain.codec import encode
from airlock.domain.record import Record
from airlock.operations.jobs.results import ResultPage, RowResult

_COLUMNS = (
    *("dfid", "at", "tenant", "agent", "event_id", "event_type", "status", "reason", "decided_by", "rule", "model"),
    *("action", "params", "detail", "event", "model_calls", "tokens", "cost_usd"),
)
_OF_AN_ENTRY = ("id", "at", "tenant", "kind", "by", "key", "detail", "about")
_OF_A_RESULT = ("status", "reason", "action", "params", "result", "decided_by", "detail", "cost_usd", "dfid")
# Where lists are written with semicolons, a spreadsheet starts a new cell after one, whatever the quotes say.
_BEFORE_A_FORMULA = re.compile(r"""(?:\A|(?<=[;\t\r\n]))(?=[^\S\t\r\n]*+"*+[=+\-@＝＋－＠])""")

HEADING = codecs.BOM_UTF8 + ",".join(_COLUMNS).encode() + b"\r\n"
"""Without the byte order mark, Excel would not read it as UTF-8."""
AUDIT_HEADING = codecs.BOM_UTF8 + ",".join(_OF_AN_ENTRY).encode() + b"\r\n"


def rows_of(records: Iterable[Record]) -> bytes:
    return _lines([getattr(record, name) for name in _COLUMNS] for record in records)


def audit_rows(entries: Iterable[AuditEntry]) -> bytes:
    return _lines([getattr(entry, name) for name in _OF_AN_ENTRY] for entry in entries)


async def results_as_csv(pages: AsyncIterator[ResultPage]) -> AsyncIterator[bytes]:
    """The row's number, its id and its own columns, and then its outcome. A heading that two would share says whose."""
    own: list[str] | None = None
    async for page in pages:
        if own is None:
            own = [name for name in page.columns if name != "id"]
            headings = (f"input.{name}" if name in ("row", *_OF_A_RESULT) else name for name in own)
            yield codecs.BOM_UTF8 + _lines([["row", "id", *headings, *_OF_A_RESULT]])
        yield _lines(_cells_of(each, own) for each in page.rows)


def _cells_of(result: RowResult, own: Sequence[str]) -> list[object]:
    outcome = {name: getattr(result.record, name) for name in _OF_A_RESULT} if result.record else {"status": "pending"}
    return [result.row, result.id, *map((result.input or {}).get, own), *map(outcome.get, _OF_A_RESULT)]


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    written = io.StringIO()
    csv.writer(written).writerows(map(_cell, row) for row in rows)
    return written.getvalue().encode(errors="replace")


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    text = encode(value).decode() if isinstance(value, dict | list | bool) else value
    return defused(text) if isinstance(text, str) else text


def defused(text: str) -> str:
    return _BEFORE_A_FORMULA.sub("'", text)

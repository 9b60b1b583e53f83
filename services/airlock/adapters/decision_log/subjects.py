"""Searches the log for a person who is to be erased, without telling the server who that is.

A server keeps each query, with its parameters, in `system.query_log` and in its other logs. A hash would not help,
since anyone could test a guess against it. So the records are read a page at a time, and compared in this process.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

from airlock.adapters.decision_log.decisions import DecisionLog

_DIGESTS_AT_ONCE = 100_000
_EVENTS_AT_ONCE = 10_000
_BUCKETS = 1_000
_ALL_TIME = 0, 9 * 10**15
_IN_SPAN = """
    tenant = {tenant:String}
    AND at BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND fromUnixTimestamp64Micro({last:Int64})
"""
_COUNTS = f"""
    SELECT toUnixTimestamp64Micro(min(at)) AS earliest, toUnixTimestamp64Micro(max(at)), count() FROM decisions
    WHERE {_IN_SPAN} GROUP BY intDiv(toUnixTimestamp64Micro(at) - {{first:Int64}}, {{width:Int64}}) ORDER BY earliest
"""

_Span = tuple[int, int]
"""The first and the last microsecond."""


def flows_with(log: DecisionLog, tenant: str, path: Sequence[str], value: str) -> set[str]:
    """The flows whose events have this value at this path, as text or as a number."""
    wanted = sha256(value.encode()).digest()
    return {dfid for found, dfid in _read(log, tenant, path, "dfid", _DIGESTS_AT_ONCE) if found == wanted}


def events_of_others(log: DecisionLog, tenant: str, path: Sequence[str], value: str) -> Iterator[tuple[str, str]]:
    """The DFID and the event of each record that `flows_with` does not find."""
    unwanted, rows = sha256(value.encode()).digest(), _read(log, tenant, path, "dfid, event", _EVENTS_AT_ONCE)
    return ((dfid, event) for found, dfid, event in rows if found != unwanted)


def _read(log: DecisionLog, tenant: str, path: Sequence[str], columns: str, page: int) -> Iterator[Any]:
    """Each record's columns, after a digest of its value at the path. That keeps a page small whatever the field."""
    keys = {f"key{number}": key for number, key in enumerate(path)}
    place = ", ".join(["event", *(f"{{{name}:String}}" for name in keys)])
    sql = f"""
        WITH JSONExtractRaw({place}) AS written
        SELECT SHA256(if(startsWith(written, '"'), JSONExtractString(written), written)), {columns} FROM decisions
        WHERE {_IN_SPAN} AND event != '{{}}'
    """
    for first, last in _pages(log, tenant, _ALL_TIME, page):
        yield from log.query(sql, tenant=tenant, first=first, last=last, **keys)


def _pages(log: DecisionLog, tenant: str, span: _Span, most: int) -> Iterator[_Span]:
    """Spans that together have all the records of this one, and each at most so many unless they share one time."""
    width, pages = (span[1] - span[0]) // _BUCKETS + 1, list[tuple[int, int, int]]()
    for first, last, records in log.query(_COUNTS, tenant=tenant, first=span[0], last=span[1], width=width):
        if pages and (size := pages[-1][2] + records) <= most:
            pages[-1] = pages[-1][0], last, size
        else:
            pages.append((first, last, records))
    for first, last, size in pages:
        yield from _pages(log, tenant, (first, last), most) if size > most and first < last else [(first, last)]

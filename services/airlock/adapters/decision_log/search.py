"""Finds flows by their current records, the newest first."""

import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct

from airlock.adapters.decision_log.current import WAS_PASSED_OVER, not_redriven
from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.adapters.decision_log.mentions import condition_of
from airlock.domain.clock import to_micros
from airlock.domain.codec import decode
from airlock.domain.errors import Unavailable, UsageError
from airlock.domain.mentions import Mention
from airlock.domain.record import Record
from airlock.domain.selection import Selection, TripPeriod
from airlock.domain.status import Reason, Status

_END_OF_TIME = 9 * 10**15
_READ_AT_ONCE = 2_000
_READ_FIRST = 400
_MOST_READ = 20_000
_COUNTED_FIRST = 10_000
SECONDS_FOR_A_PAGE = 2


class Found(Struct, frozen=True):
    records: list[Record]
    next: str | None
    """What to give as `after` for the next page. Only null means the end: a page before it may be short or empty."""
    unknown: int = 0
    """On how many records `where` could not be evaluated. They are left out."""


class Count(NamedTuple):
    number: int
    is_exact: bool
    """If not, time ran out, and there are at least so many."""


def search(
    log: DecisionLog,
    tenant: str,
    selection: Selection,
    trip: TripPeriod | None,
    after: str | None,
    limit: int,
    accepts: Callable[[Record], bool] = lambda _: True,
    *,
    only_decided: bool = False,
    seconds: float = SECONDS_FOR_A_PAGE,
) -> Found:
    """The log narrows the search, and `accepts` decides. A page ends early once much has been read for it."""
    records: list[Record] = []
    size, read, deadline = limit, 0, time.monotonic() + seconds
    while True:
        # One row more than is needed tells whether there are more.
        rows = _candidates(log, tenant, selection, trip, after, size + 1, only_decided)
        for row in rows:
            if (place := _place_of(record := decode(row, Record))) == after:  # it was delivered twice
                continue
            if len(records) == limit:
                return Found(records, after)
            after = place
            if accepts(record):
                records.append(record)
        if len(rows) <= size:
            return Found(records, None)
        size, read = min(_READ_AT_ONCE, max(_READ_FIRST, 2 * size)), read + len(rows)
        if len(records) == limit or read >= _MOST_READ or time.monotonic() >= deadline:
            return Found(records, after)


def _candidates(
    log: DecisionLog,
    tenant: str,
    selection: Selection,
    trip: TripPeriod | None,
    after: str | None,
    limit: int,
    only_decided: bool,
) -> list[str]:
    """Records as JSON."""
    (fitting, values), (last_at, last_dfid) = _fitting(tenant, selection, trip, only_decided), _cursor(after)
    rows = log.query(
        f"""
        SELECT record FROM {fitting} AND (at, dfid) < ({_time("last_at")}, {{last_dfid:String}})
        ORDER BY at DESC, dfid DESC LIMIT {limit}
        """,
        **values,
        last_at=last_at,
        last_dfid=last_dfid,
    )
    return [row for (row,) in rows]


def count(
    log: DecisionLog, tenant: str, selection: Selection, trip: TripPeriod | None, only_decided: bool, seconds: float
) -> Count:
    """It takes no account of `where`."""
    fitting, values = _fitting(tenant, selection, trip, only_decided)
    deadline, counted = time.monotonic() + seconds, 0
    # The first query is quick where many fit, and leaves something to say if the second takes too long.
    for limit in (f"LIMIT {_COUNTED_FIRST}", ""):
        sql = f"SELECT count() FROM (SELECT DISTINCT cityHash64(dfid) FROM {fitting} {limit})"
        try:
            left = max(deadline - time.monotonic(), 0.001)  # zero would mean no limit
            counted = log.query(sql, {"max_execution_time": round(left, 3)}, **values)[0][0]
        except Unavailable:
            if time.monotonic() < deadline - 0.01:
                raise
            return Count(counted, is_exact=False)
        if counted < _COUNTED_FIRST:
            break
    return Count(counted, is_exact=True)


def dfids_starting(log: DecisionLog, tenant: str, start: str, limit: int) -> list[str]:
    whole = "dfid = {start:String}" if len(start) == 32 else "startsWith(dfid, {start:String})"  # = has an index
    sql = f"SELECT DISTINCT dfid FROM decisions WHERE tenant = {{tenant:String}} AND {whole} LIMIT {limit}"
    return [dfid for (dfid,) in log.query(sql, tenant=tenant, start=start)]


def _fitting(
    tenant: str, selection: Selection, trip: TripPeriod | None, only_decided: bool
) -> tuple[str, dict[str, Any]]:
    """What goes after FROM, and its parameters. The records fit all of the selection but `where`."""
    values: dict[str, Any] = selection.equalities | ({"agent": trip.agent} if trip else {})
    conditions = [f"{name} = {{{name}:String}}" for name in values]
    # Keep only each flow's latest record. A later one may name another agent, so filter those by tenant alone.
    conditions.append(f"(dfid, seq + 1) NOT IN ({_later_records('at >= ' + _time('since'))})")
    if only_decided:
        conditions.append(f"NOT {WAS_PASSED_OVER}")
    if only_decided or Status.DEAD in (selection.status, selection.reason and selection.reason.status):
        conditions.append(not_redriven("tenant = {tenant:String} AND at >= " + _time("since")))
    if selection.dfids:
        conditions.append("dfid IN {dfids:Array(String)}")
    if text := (selection.text or "").strip():
        condition, words = condition_of(Mention(text))
        conditions.append(condition)
        values |= words
    if trip:
        values |= {"tripped": to_micros(trip.since), "next_trip": to_micros(trip.until)}
        conditions.append(f"""dfid IN (
            SELECT dfid FROM decisions WHERE tenant = {{tenant:String}} AND agent = {{agent:String}}
                AND reason = '{Reason.BREAKER_OPEN}' AND at < {_time("next_trip")}
                AND (dfid, seq + 1) NOT IN ({_later_records("at < " + _time("tripped"))})
        )""")
    values |= {
        "tenant": tenant,
        "dfids": selection.dfids,
        "since": min(max(to_micros(selection.since), 0), _END_OF_TIME) if selection.since else 0,
        "until": min(max(to_micros(selection.until), 0), _END_OF_TIME) if selection.until else _END_OF_TIME,
    }
    period = f"tenant = {{tenant:String}} AND at >= {_time('since')} AND at < {_time('until')}"
    return f"decisions WHERE {period} AND {' AND '.join(conditions)}", values


def _place_of(record: Record) -> str:
    return f"{to_micros(record.at)}-{record.dfid}"


def _time(name: str) -> str:
    return f"fromUnixTimestamp64Micro({{{name}:Int64}})"


def _later_records(when: str) -> str:
    """A subquery for records that replace an earlier one. It is small, since most flows have one record."""
    return f"SELECT dfid, seq + 0 FROM decisions WHERE tenant = {{tenant:String}} AND seq > 1 AND {when}"


def _cursor(after: str | None) -> tuple[int, str]:
    if after is None:
        return _END_OF_TIME, ""
    if not (match := re.fullmatch(r"([0-9]{1,16})-([0-9a-f]{32})", after)):
        raise UsageError("after: give the `next` of the page before")
    return min(int(match[1]), _END_OF_TIME), match[2]

"""Evaluates monitors over the log, and finds the rules, models and decisions that explain a value."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.exceptions import ClickHouseError

from airlock.adapters.decision_log.connection import outages
from airlock.adapters.decision_log.current import RECENT, WAS_PASSED_OVER
from airlock.adapters.decision_log.decisions import DecisionLog, with_short_lists
from airlock.adapters.decision_log.measures import DECIDER, decisions_in, exact_total, own_query
from airlock.adapters.decision_log.rows import LogRow
from airlock.adapters.decision_log.windows import MARK, Window
from airlock.contract.agent_keys.measures.query import Query
from airlock.contract.agent_keys.monitors import Monitor
from airlock.contract.cel.arithmetic import calculate
from airlock.domain.alert import Part
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.codec import decode
from airlock.domain.errors import Unavailable
from airlock.domain.flow import Json
from airlock.domain.numbers import Number, number_of
from airlock.domain.record import Record

MOST_SAMPLES = 5
MOST_DECIDERS = 10
_MOST_GROUPS = 100_000
_DECIMAL_DIGITS = 75
_ERROR = 1e-12
_LARGE = 1e9
"""From here on, an estimate's 13 digits no longer reach the fourth decimal place."""
_EVALUATING = {"max_execution_time": 30, "do_not_merge_across_partitions_select_final": 1}
_EXPLAINING = _EVALUATING | {"max_execution_time": 2}


class Reading(NamedTuple):
    value: Number
    decisions: int
    group: Json | None = None
    mark: str = ""
    interval: tuple[float, float] | None = None
    """For a value that is estimated from a sample."""


@dataclass(frozen=True)
class Readings:
    log: DecisionLog

    def ranked(self, window: Window, limit: int) -> list[Reading]:
        """The groups that have enough decisions come first, and of those the ones furthest past a threshold."""
        monitor = window.monitor
        if isinstance(monitor.measure, Query):
            return self._of_own_query(window, monitor.measure, _EVALUATING)[:limit]
        of = window.monitor.measure.formula()
        past = [f"value - {float(monitor.above or 0)}"] * (monitor.above is not None)
        past += [f"{float(monitor.below or 0)} - value"] * (monitor.below is not None)
        rows = self._ask(
            window,
            f"""
            SELECT toFloat64({of.value}) AS value, {of.decisions} AS n, grp, {"sum(abs(x))" if of.digits else 0}
            FROM ({decisions_in(window)}) GROUP BY grp
            HAVING isFinite(value) ORDER BY n >= {monitor.min_decisions} DESC, greatest({", ".join(past)}) DESC
            LIMIT {limit}
            """,
        )
        if not rows:
            return [Reading(0, 0)] if monitor.measure.is_total and not monitor.by else []
        return [
            Reading(self._exact(window, value, mark, size), n, group_of(monitor, mark), mark)
            for value, n, mark, size in rows
        ]

    def _exact(self, window: Window, estimate: float, mark: str, size: float) -> Number:
        """Floats are summed much faster, so amounts are added as decimals only where the difference could show.

        `size` is the sum of the amounts without their signs, which bounds the estimate's error.
        """
        monitor, places = window.monitor, _DECIMAL_DIGITS - len(f"{size:.0f}")
        is_close = any(abs(estimate - at) <= size * _ERROR for at in monitor.thresholds)
        if not monitor.measure.formula().digits or not (is_close or size >= _LARGE) or places < 0:
            return _rounded(estimate)
        ((total, count),) = self._ask(window, exact_total(window, places), mark=mark)
        exact: Number = calculate("##/", number_of(total), 1.0 if monitor.measure.is_total else float(count or 1))
        return exact

    def has_run_since(self, window: Window) -> bool:
        """Whether the agent was deciding before the window began."""
        sql = f"""
            SELECT 1 FROM decisions WHERE tenant = {{tenant:String}} AND agent = {{agent:String}}
            AND at <= fromUnixTimestamp64Micro({{start:Int64}}) AND NOT {WAS_PASSED_OVER} LIMIT 1
        """
        return bool(self._ask(window, sql))

    def arrivals(self, window: Window, readings: Sequence[Reading]) -> tuple[datetime, datetime]:
        """The first and the last arrival among the flows that these readings are of."""
        of_groups = f"AND {MARK} IN {{chosen:Array(String)}}" if window.monitor.by else ""
        sql = f"""
            SELECT toUnixTimestamp64Micro(min(arrived)), toUnixTimestamp64Micro(max(arrived)) FROM decisions
            WHERE {window.counted} {of_groups}
        """
        ((first, last),) = self._ask(window, sql, chosen=[reading.mark for reading in readings])
        return from_micros(first), from_micros(last)

    def logged_since(self, window: Window, since: datetime) -> set[tuple[str, int]]:
        """The DFID and `seq` of each of the tenant's records from then on."""
        return {
            (d, seq)
            for d, seq in self._ask(window, f"SELECT dfid, seq FROM decisions WHERE {RECENT}", since=to_micros(since))
        }

    def unmarked(self, window: Window, limit: int) -> list[LogRow]:
        """The newest records that were logged before the monitor had its present `where` and `by`."""
        lacks = f"{window.candidates} AND {MARK} = ''"
        newest = f"SELECT at, dfid FROM decisions FINAL WHERE {lacks} ORDER BY at DESC LIMIT {limit}"
        if not self._ask(window, f"SELECT 1 FROM decisions FINAL WHERE {lacks} LIMIT 1"):
            return []
        rows = self._ask(
            window, f"SELECT record, marks FROM decisions FINAL WHERE {lacks} AND (at, dfid) IN ({newest})"
        )
        return [LogRow(decode(record, Record), record.encode(), marks) for record, marks in rows]

    def split(self, window: Window, reading: Reading, deadline: float = math.inf) -> tuple[Part, ...]:
        """The same measure for each rule and model, those with the most decisions first."""
        of, measure = window.monitor.measure.formula(), window.monitor.measure
        sql = f"""
            SELECT decider, toFloat64({of.value}), countIf(last >= fromUnixTimestamp64Micro({{start:Int64}})) AS n
            FROM ({decisions_in(window)}) WHERE grp = {{mark:String}} GROUP BY decider HAVING n > 0
            ORDER BY n DESC, decider LIMIT {MOST_DECIDERS}
        """
        parts = []
        for decider, value, count in self._ask(window, sql, _EXPLAINING, mark=reading.mark):
            if isinstance(measure, Query):
                alone = self._of_own_query(window, measure, _EXPLAINING, decider) if time.monotonic() < deadline else []
                value = next((each.value for each in alone if each.group == reading.group), math.nan)
            parts.append(Part(decider or "no rule or model", _rounded(value) if math.isfinite(value) else None, count))
        return tuple(parts)

    def samples(self, window: Window, reading: Reading, side: str) -> tuple[str, ...]:
        """The decisions that move the value furthest towards the crossed threshold; on a tie, the newest."""
        pull = "" if window.monitor.measure.formula().decisions != "count()" else "x DESC," if side == "above" else "x,"
        sql = f"""
            SELECT dfid FROM ({decisions_in(window)}) WHERE grp = {{mark:String}}
            ORDER BY {pull} last DESC, dfid LIMIT {MOST_SAMPLES}
        """
        return tuple(dict.fromkeys(dfid for (dfid,) in self._ask(window, sql, _EXPLAINING, mark=reading.mark)))

    def new_model_versions(self, window: Window, since: int) -> list[str]:
        """A provider can change the model behind a name, with no change to any contract."""
        sql = """
            SELECT model, model_version, toUnixTimestamp64Micro(min(at)) AS began FROM decisions
            WHERE tenant = {tenant:String} AND agent = {agent:String} AND model_version != ''
                AND at >= fromUnixTimestamp64Micro({since:Int64})
            GROUP BY model, model_version ORDER BY began LIMIT 100
        """
        latest: dict[str, str] = {}
        said = []
        for model, version, began in self._ask(window, sql, _EXPLAINING, since=since):
            if model in latest:
                said.append(f"{from_micros(began):%Y-%m-%d %H:%M:%S}Z model {model}: {version} (was {latest[model]})")
            latest[model] = version
        return said

    def _of_own_query(self, window: Window, query: Query, limits: Json, decider: str | None = None) -> list[Reading]:
        narrowed = "" if decider is None else f"AND {DECIDER} = {{decider:String}}"
        # The contract's parser allows only this table. The filter keeps out other tenants even if the parser errs.
        own_rows = f"tenant = \\'{window.tenant}\\'"
        filters = f"{{'decisions': '{own_rows}', 'published': '0'}}"
        with outages(), _without_data():
            client = self.log.open()
            database = client.database or "default"
            sql = f"{own_query(window, query, quote_identifier(database), narrowed)} LIMIT {_MOST_GROUPS + 1}"
            limits = limits | {"max_memory_usage": 2**30, "additional_table_filters": filters}
            result = client.query(*with_short_lists(sql, window.parameters | {"decider": decider or ""}), limits)
        if len(result.result_rows) > _MOST_GROUPS:
            raise Unavailable(f"its query gives more than {_MOST_GROUPS:,} rows")
        ((count,),) = self._ask(window, f"SELECT count() FROM decisions FINAL WHERE {window.counted}")
        mark = "[]" if window.monitor.selection else ""
        readings = [
            Reading(
                _rounded(value), count, dict(zip(result.column_names[1:], map(str, group), strict=True)) or None, mark
            )
            for first, *group in result.result_rows
            if math.isfinite(value := _number(first))
        ]
        return sorted(readings, key=partial(past_threshold, window.monitor), reverse=True)

    def _ask(self, window: Window, sql: str, limits: Json = _EVALUATING, **more: Any) -> list[Any]:
        return list(self.log.query(sql, limits, **window.parameters, **window.monitor.measure.parameters(), **more))


def group_of(monitor: Monitor, mark: str) -> Json | None:
    return dict(zip((each.text for each in monitor.by), decode(mark), strict=True)) if monitor.by else None


def _number(cell: object) -> float:
    if cell is None or isinstance(cell, int | float | Decimal):
        return math.nan if cell is None else float(cell)
    raise Unavailable("the first column of its query is not a number")


@contextmanager
def _without_data() -> Iterator[None]:
    """Keep only an error's code. ClickHouse quotes the value that failed, and the text goes into alerts and records."""
    try:
        yield
    except ClickHouseError as error:
        if not (code := re.search(r"[Cc]ode:? (\d+)", str(error))):
            raise
        names = re.findall(r"\(([A-Z][A-Z0-9_]+)\)(?: \((?:version|for url) .*)?\.?\s*\Z", str(error))
        raise Unavailable(" ".join(["ClickHouse refused its query with error", code[1], *names])) from None


def past_threshold(monitor: Monitor, reading: Reading) -> float:
    above = -math.inf if monitor.above is None else float(reading.value) - float(monitor.above)
    return max(above, -math.inf if monitor.below is None else float(monitor.below) - float(reading.value))


def _rounded(value: float) -> float:
    """Rounding error must not lift a thousand times 0.1 above a threshold of 0.1."""
    return float(f"{value:.13g}")

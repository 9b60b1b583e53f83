"""Writes decision records, and runs queries on them."""

import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from clickhouse_connect.driver import Client

from airlock.adapters.decision_log.connection import outages
from airlock.adapters.decision_log.liveness import Liveness
from airlock.adapters.decision_log.rows import COLUMNS, LogRow
from airlock.domain.codec import decode
from airlock.domain.record import Record

_T = TypeVar("_T")
# Send plain strings: the engine builds LowCardinality dictionaries faster than the client does.
_SENT_AS = [kind.replace("LowCardinality(String)", "String") for kind in COLUMNS.values()]
_LIST_BYTES = 128_000
"""A server refuses a parameter of more than 128 KiB."""
_LIST = re.compile(r"\{(\w+):(Array\(\w+\))\}")


class DecisionLog:
    def __init__(self, connect: Callable[[], Client], *, is_remote: bool = False) -> None:
        self._connect = connect
        self._client: Client | None = None
        self._opening = threading.Lock()
        self._liveness = Liveness(self.ping) if is_remote else None

    def open(self) -> Client:
        """The embedded engine takes seconds to start, so commands that need no log never open it."""
        with self._opening:
            self._client = self._client or self._connect()
            return self._client

    def append(self, rows: Sequence[LogRow]) -> None:
        """They are on disk when this returns. A row that is there already is replaced."""
        cells = list(zip(*map(LogRow.cells, rows), strict=True))
        self.using(
            lambda client: client.insert(
                "decisions", cells, column_names=list(COLUMNS), column_type_names=_SENT_AS, column_oriented=True
            )
        )

    def history(self, dfid: str, tenant: str | None) -> list[Record]:
        """Each record of one flow, oldest first."""
        rows = self.query(
            """
            SELECT record FROM decisions WHERE dfid = {dfid:String} AND ({tenant:String} IN ('', tenant))
            ORDER BY seq LIMIT 1 BY seq
            """,
            dfid=dfid,
            tenant=tenant or "",
        )
        return [decode(record, Record) for (record,) in rows]

    def latest(self, tenant: str, dfids: Collection[str], between: tuple[int, int]) -> dict[str, Record]:
        """The latest record of each flow, among those whose time is within the given microseconds."""
        rows = self.query_each(
            """
            SELECT dfid, record FROM decisions
            WHERE tenant = {tenant:String} AND dfid IN {chosen:Array(String)}
                AND at BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND fromUnixTimestamp64Micro({last:Int64})
            ORDER BY seq DESC LIMIT 1 BY dfid
            """,
            dfids,
            tenant=tenant,
            first=between[0],
            last=between[1],
        )
        return {dfid: decode(record, Record) for dfid, record in rows}

    def ping(self) -> None:
        self.query("EXISTS TABLE decisions")

    def query(self, sql: str, settings: dict[str, Any] | None = None, /, **parameters: Any) -> Sequence[Any]:
        return self.using(lambda client: client.query(*with_short_lists(sql, parameters), settings).result_rows)

    def using(self, call: Callable[[Client], _T]) -> _T:
        """For a call that is safe to repeat."""

        def run() -> _T:
            with outages():
                return call(self.open())

        return self._liveness.call(run) if self._liveness else run()

    def query_each(
        self, sql: str, chosen: Collection[Any], settings: dict[str, Any] | None = None, /, **parameters: Any
    ) -> Iterator[Any]:
        """One query for each part of a list of any length, which the query knows as `chosen`."""
        for part in _parts(sorted(set(chosen))):
            yield from self.query(sql, settings, **parameters, chosen=part)

    def close(self) -> None:
        if self._client:
            self._client.close()


def with_short_lists(sql: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """For a query that needs all of a list at once: a long one travels as several parameters."""
    short = {name: value for name, value in parameters.items() if not _is_long(value)}

    def joined(use: re.Match[str]) -> str:
        if not _is_long(values := parameters.get(use[1], ())):
            return use[0]
        short.update(parts := {f"{use[1]}_{number}": part for number, part in enumerate(_parts(values))})
        return f"arrayConcat({', '.join(f'{{{name}:{use[2]}}}' for name in parts)})"

    return (sql if len(short) == len(parameters) else _LIST.sub(joined, sql)), short


def _is_long(value: object) -> bool:
    return isinstance(value, list) and sum(map(_size, value)) > _LIST_BYTES


def _size(item: object) -> int:
    """At most, with its quotes and its comma, and with every character escaped."""
    return 2 * len(str(item).encode(errors="replace")) + 4


def _parts(values: list[Any]) -> Iterator[list[Any]]:
    start = size = 0
    for end, added in enumerate(map(_size, values)):
        if (size := size + added) > _LIST_BYTES and end > start:
            yield values[start:end]
            start, size = end, added
    if values:
        yield values[start:]

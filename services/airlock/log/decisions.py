"""Writes decision records, and answers questions about them."""

import threading
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any

import msgspec
from clickhouse_connect.driver import Client

from airlock.flow.clock import to_micros
from airlock.flow.message import encode
from airlock.flow.record import Record
from airlock.log.connection import outages

COLUMNS = {
    **dict.fromkeys(("tenant", "agent"), "LowCardinality(String)"),
    "at": "DateTime64(6, 'UTC')",
    "dfid": "String",
    "seq": "UInt32",
    **dict.fromkeys(("status", "reason", "decided_by", "rule", "action"), "LowCardinality(String)"),
    "params": "String",
    **dict.fromkeys(("revision", "model_calls", "tokens"), "UInt32"),
    "cost_usd": "Float64",
    "record": "String",
}
_RECORD = msgspec.json.Decoder(Record)


class DecisionLog:
    def __init__(self, connect: Callable[[], Client]) -> None:
        self._connect = connect
        self._client: Client | None = None
        self._opening = threading.Lock()

    def open(self) -> Client:
        """The embedded engine takes seconds to start, so commands that need no log never open it."""
        with self._opening:
            self._client = self._client or self._connect()
            return self._client

    def append(self, records: Sequence[tuple[Record, bytes]]) -> None:
        """Insert records, each with its published bytes. They are on disk when this returns."""
        rows = [
            (
                *(r.tenant, r.agent or "", to_micros(r.at), r.dfid, r.seq, r.status.value),
                *(str(r.reason or ""), str(r.decided_by or ""), r.rule or "", r.action or ""),
                *(encode(r.params or {}), r.revision, r.model_calls, r.tokens, r.cost_usd, published),
            )
            for r, published in records
        ]
        with outages():
            self.open().insert(
                "decisions",
                list(zip(*rows, strict=True)),
                column_names=list(COLUMNS),
                column_type_names=list(COLUMNS.values()),
                column_oriented=True,
            )

    def history(self, dfid: str, tenant: str | None) -> list[Record]:
        """Each record of one flow, oldest first."""
        rows = self._query(
            """
            SELECT record FROM decisions WHERE dfid = {dfid:String} AND ({tenant:String} IN ('', tenant))
            ORDER BY seq LIMIT 1 BY seq
            """,
            dfid=dfid,
            tenant=tenant or "",
        )
        return [_RECORD.decode(record) for (record,) in rows]

    def latest(self, tenant: str, dfids: Collection[str], between: tuple[int, int]) -> dict[str, Record]:
        """The latest record of each flow, among those whose time is within the given microseconds."""
        rows = self._query(
            """
            SELECT dfid, record FROM decisions
            WHERE tenant = {tenant:String} AND dfid IN {dfids:Array(String)}
                AND at BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND fromUnixTimestamp64Micro({last:Int64})
            ORDER BY seq DESC LIMIT 1 BY dfid
            """,
            tenant=tenant,
            dfids=list(dfids),
            first=between[0],
            last=between[1],
        )
        return {dfid: _RECORD.decode(record) for dfid, record in rows}

    def average(
        self, tenant: str, agent: str, actions: Sequence[str], param: str, since: datetime
    ) -> tuple[float | None, int]:
        """The mean of a parameter over the decisions executed since then, and how many there were."""
        ((total, count),) = self._query(
            """
            SELECT sumKahan(JSONExtractFloat(params, {param:String})), count() FROM decisions FINAL
            WHERE tenant = {tenant:String} AND agent = {agent:String}
                AND at >= fromUnixTimestamp64Micro({since:Int64})
                AND status = 'executed' AND action IN {actions:Array(String)}
                AND JSONType(params, {param:String}) IN ('Int64', 'UInt64', 'Double')
            """,
            tenant=tenant,
            agent=agent,
            actions=list(actions),
            param=param,
            since=to_micros(since),
        )
        # Rounding error must not lift a thousand times 0.1 above a threshold of 0.1.
        return (float(f"{total / count:.13g}") if count else None), count

    def _query(self, sql: str, **parameters: Any) -> Sequence[Any]:
        with outages():
            return self.open().query(sql, parameters=parameters).result_rows

    def close(self) -> None:
        if self._client:
            self._client.close()

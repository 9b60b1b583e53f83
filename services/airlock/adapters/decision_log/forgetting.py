"""Deletes records from the log: those that are past their tenant's retention, and those of one subject."""

import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from clickhouse_connect.driver.binding import format_query_value

from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.adapters.decision_log.mutations import delete
from airlock.adapters.decision_log.rows import LogRow
from airlock.domain.clock import to_micros
from airlock.domain.codec import decode, encode
from airlock.domain.grouping import grouped
from airlock.domain.record import Record, erased
from airlock.domain.status import FINAL

_IS_FINAL = f"status IN {format_query_value(sorted(map(str, FINAL)))}"
_TENANTS_AT_ONCE = 200
_DFIDS_AT_ONCE = 2_000
_SECONDS_FOR_RETENTION = 50
_IS_ERASED = "JSONExtractBool(record, 'erased')"


def drop_old(log: DecisionLog, cutoffs: Mapping[str, datetime]) -> None:
    """Delete the flows that finished before their tenant's cutoff. An unfinished flow keeps all its records.

    If that takes long, ClickHouse goes on by itself, and the next call does the rest.
    """
    deadline, tenants = time.monotonic() + _SECONDS_FOR_RETENTION, sorted(cutoffs)
    for start in range(0, len(tenants), _TENANTS_AT_ONCE):
        old = " OR ".join(
            f"(tenant = {format_query_value(tenant)} AND at < fromUnixTimestamp64Micro({to_micros(cutoffs[tenant])}))"
            for tenant in tenants[start : start + _TENANTS_AT_ONCE]
        )
        finished = f"({old}) AND {_IS_FINAL}"
        # Delete a flow's final record last. Otherwise an earlier record would look like its current one.
        earlier = f"({old}) AND NOT {_IS_FINAL} AND dfid IN (SELECT dfid FROM decisions WHERE {finished} AND seq > 1)"
        for table, condition in (("decisions", earlier), ("decisions", finished), ("published", old)):
            if not delete(log, table, condition, deadline):
                return


def missing(log: DecisionLog, tenant: str, dfids: Collection[str]) -> set[str]:
    """Those of these flows that have no record."""
    sql = "SELECT dfid FROM decisions WHERE tenant = {tenant:String} AND dfid IN {chosen:Array(String)}"
    return set(dfids) - {dfid for (dfid,) in log.query_each(sql, dfids, tenant=tenant)}


def records_of(log: DecisionLog, tenant: str, dfids: Collection[str]) -> list[Record]:
    sql = """
        SELECT record FROM decisions WHERE tenant = {tenant:String} AND dfid IN {chosen:Array(String)}
        LIMIT 1 BY dfid, seq
    """
    return [decode(record, Record) for (record,) in log.query_each(sql, dfids, tenant=tenant)]


def erase(log: DecisionLog, tenant: str, records: Sequence[Record]) -> None:
    """Returns once no table has their data, however long that takes."""
    by_flow = grouped(records, lambda record: record.dfid)
    listed = sorted(by_flow)
    for dfids in (listed[start : start + _DFIDS_AT_ONCE] for start in range(0, len(listed), _DFIDS_AT_ONCE)):
        theirs = f"tenant = {format_query_value(tenant)} AND dfid IN {format_query_value(dfids)}"
        # The records go last, since an erasure that is run again finds the flows by them.
        delete(log, "published", f"{theirs} AND body != ''")
        # A new row hides the old one at once. Only a delete takes it off the disk.
        log.append([LogRow(blank, encode(blank)) for dfid in dfids for blank in map(erased, by_flow[dfid])])
        delete(log, "decisions", f"{theirs} AND NOT {_IS_ERASED}")

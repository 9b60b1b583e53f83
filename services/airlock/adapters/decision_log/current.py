"""SQL that selects each flow's latest record."""

RECENT = "tenant = {tenant:String} AND at >= fromUnixTimestamp64Micro({since:Int64})"

WAS_PASSED_OVER = "(reason = 'CANCELLED' OR (status = 'skipped' AND decided_by = ''))"
"""As `Record.was_passed_over`."""


def not_redriven(among: str) -> str:
    """The last record of a redriven dead letter keeps its status. Only dead letters' records are read to find those."""
    closes_it = "status = 'dead' AND seq > 1 AND startsWith(JSONExtractString(record, 'detail'), 'Redriven by ')"
    return f"(dfid, seq) NOT IN (SELECT dfid, seq FROM decisions WHERE {among} AND {closes_it})"


CURRENT = f"""
    decisions FINAL WHERE {RECENT} AND ({{agent:String}} IN ('', agent)) AND NOT {WAS_PASSED_OVER}
    AND (dfid, seq + 1) NOT IN (SELECT dfid, seq + 0 FROM decisions WHERE {RECENT} AND seq > 1)
    AND {not_redriven(RECENT)}
"""
"""Goes after FROM. The subquery is small, since most flows have one record. An empty `agent` means all agents.

The rows that a job passed over are left out, since nobody decided them. So are redriven dead letters, whose
events have other flows.
"""

BY_PARTITION = {"do_not_merge_across_partitions_select_final": 1}

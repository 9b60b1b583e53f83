"""SQL that selects each flow's latest record."""

RECENT = "tenant = {tenant:String} AND at >= fromUnixTimestamp64Micro({since:Int64})"

WAS_PASSED_OVER = "(reason = 'CANCELLED' OR (status = 'skipped' AND decided_by = ''))"
"""As `Record.was_passed_over`."""

CURRENT = f"""
    decisions FINAL WHERE {RECENT} AND ({{agent:String}} IN ('', agent)) AND NOT {WAS_PASSED_OVER}
    AND (dfid, seq + 1) NOT IN (SELECT dfid, seq + 0 FROM decisions WHERE {RECENT} AND seq > 1)
"""
"""Goes after FROM. The subquery is small, since most flows have one record. An empty `agent` means all agents.

The rows that a job passed over are left out, since nobody decided them.
"""

BY_PARTITION = {"do_not_merge_across_partitions_select_final": 1}

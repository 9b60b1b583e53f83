"""Each flow once, as it now stands."""

RECENT = "tenant = {tenant:String} AND at >= fromUnixTimestamp64Micro({since:Int64})"

CURRENT = f"""
    decisions FINAL WHERE {RECENT} AND ({{agent:String}} IN ('', agent))
    AND (dfid, seq + 1) NOT IN (SELECT dfid, seq + 0 FROM decisions WHERE {RECENT} AND seq > 1)
"""
"""To follow FROM. Most flows have one record, so the later ones are few. An empty `agent` stands for all."""

BY_PARTITION = {"do_not_merge_across_partitions_select_final": 1}

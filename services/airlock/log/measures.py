"""Each measure as SQL. FINAL makes a record that was delivered twice count once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from airlock.contract import monitor_sql
from airlock.contract.monitors import Average, Cost, MixShift, Overridden, Quantile, Query, Share, Total
from airlock.log.windows import IN_TIME, MARK, Window

_MEAN = "sumKahan(x) / count()"
_NUMBER = "JSONExtract(params, {param:String}, 'Nullable(Float64)')"
_IS_NEW = "last >= fromUnixTimestamp64Micro({start:Int64})"
_MIXES = f"sumMap([x], [toUInt64({_IS_NEW})], [toUInt64(NOT {_IS_NEW})])"
# The share of decisions that would have to be of another action for the two mixes to be the same.
_SHIFT = f"""
    arraySum((new, old) -> abs(new / countIf({_IS_NEW}) - old / countIf(NOT {_IS_NEW})), {_MIXES}.2, {_MIXES}.3) / 2
"""

PROPOSER = "multiIf(rule != '', 'rule ' || rule, model != '', 'model ' || model, '')"
DECIDER = f"if(decided_by = 'person', 'people', {PROPOSER})"


class Formula(NamedTuple):
    x: str
    """What one decision contributes, or NULL if it does not count."""
    value: str
    parameters: Mapping[str, Any] = {}
    decisions: str = "count()"
    is_per_flow: bool = False
    """A flow with several records in the window is one decision, which contributes the highest of theirs."""


def formula(window: Window) -> Formula:
    match window.monitor.measure:
        case Average(param):
            return Formula(_NUMBER, _MEAN, {"param": param})
        case Total(None) | Query():
            return Formula("1", "count()")
        case Total(param):
            return Formula(_NUMBER, "sumKahan(x)", {"param": param})
        case Quantile(param, level):
            return Formula(_NUMBER, f"quantileExactInclusive({level!r})(x)", {"param": param})
        case Share(column, names):
            hit = f"toUInt8({column} IN {{names:Array(String)}})"
            return Formula(hit, _MEAN, {"names": list(names)}, is_per_flow=column != "action")
        case Overridden():
            return Formula("if(review = '', NULL, review = 'overridden')", _MEAN, is_per_flow=True)
        case Cost():
            return Formula("cost_usd", _MEAN, is_per_flow=True)
        case MixShift():
            return Formula("toString(action)", _SHIFT, decisions=f"least(countIf({_IS_NEW}), countIf(NOT {_IS_NEW}))")
    raise AssertionError(window.monitor.measure)


def decisions_in(window: Window) -> str:
    """One row for each decision that counts, with its `dfid`, `last` time, `x`, `grp` and `decider`."""
    of, group = formula(window), MARK if window.monitor.selection else "''"
    if of.is_per_flow:
        cells = f"max(at) AS last, max({of.x}) AS maybe, argMax({group}, seq) AS grp, max({PROPOSER}) AS decider"
    else:
        cells = f"at AS last, {of.x} AS maybe, {group} AS grp, {DECIDER} AS decider"
    rows = f"SELECT dfid, {cells} FROM decisions FINAL WHERE {window.counted} {'GROUP BY dfid' * of.is_per_flow}"
    return f"SELECT dfid, last, assumeNotNull(maybe) AS x, grp, decider FROM ({rows}) WHERE maybe IS NOT NULL"


def own_query(window: Window, query: Query, database: str, narrowed: str = "") -> str:
    """A monitor's own SQL, with the two views that its names stand for."""
    view = f"SELECT {', '.join(monitor_sql.COLUMNS)} FROM {database}.decisions FINAL WHERE"
    return f"""
        WITH {monitor_sql.OWN} AS ({view} {window.counted} {narrowed}), {monitor_sql.TENANTS} AS ({view} {IN_TIME})
        SELECT * FROM ({query.sql})
    """

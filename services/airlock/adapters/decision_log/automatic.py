"""The decisions that spot checks are drawn from: what rules and models executed, or would have but for shadow mode."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from airlock.adapters.decision_log.current import BY_PARTITION
from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.adapters.decision_log.windows import IN_TIME, IS_AUTOMATIC, MARK, Window
from airlock.domain.clock import from_micros, to_micros

_PROPOSER = "if(decided_by = 'rule', 'rule ' || rule, 'model ' || if(model = '', 'external', model))"
"""As `Record.proposer` has it."""
_LIMITS = BY_PARTITION | {"max_execution_time": 30}


class Located(NamedTuple):
    at: datetime
    mark: str
    group_hash: int
    """Stands for the mark in `counts_by_group`."""


@dataclass(frozen=True)
class AutomaticDecisions:
    log: DecisionLog
    condition: str
    parameters: Mapping[str, Any]
    mark: str = "''"

    @classmethod
    def of_agent(cls, log: DecisionLog, tenant: str, agent: str, first: datetime, end: datetime) -> Self:
        parameters = {"tenant": tenant, "agent": agent, "first": max(0, to_micros(first)), "end": to_micros(end)}
        return cls(log, f"{IN_TIME} AND agent = {{agent:String}} AND {IS_AUTOMATIC}", parameters)

    @classmethod
    def of_window(cls, log: DecisionLog, window: Window) -> Self:
        return cls(log, window.counted, window.parameters, MARK if window.monitor.selection else "''")

    def locate(self, dfids: Collection[str]) -> dict[str, Located]:
        """Those of these flows that are among them."""
        sql = f"""
            SELECT dfid, toUnixTimestamp64Micro(at), {self.mark} AS grp, cityHash64(grp) FROM decisions FINAL
            WHERE {self.condition} AND dfid IN {{chosen:Array(String)}} ORDER BY at
        """
        return {dfid: Located(from_micros(at), *group) for dfid, at, *group in self._query_each(sql, dfids)}

    def counts(self, since: datetime) -> dict[str, int]:
        """By rule and model."""
        sql = f"SELECT {_PROPOSER} AS proposer, count() FROM decisions FINAL WHERE {self._since(since)} GROUP BY ALL"
        return dict(self.log.query(sql, _LIMITS, **self.parameters))

    def counts_by_group(self, since: datetime, hashes: Collection[int]) -> dict[int, dict[str, int]]:
        sql = f"""
            SELECT cityHash64({self.mark}) AS grp, {_PROPOSER} AS proposer, count() FROM decisions FINAL
            WHERE {self._since(since)} AND grp IN {{chosen:Array(UInt64)}} GROUP BY grp, proposer
        """
        counts = defaultdict[int, dict[str, int]](dict)
        for group, proposer, number in self._query_each(sql, hashes):
            counts[group][proposer] = number
        return counts

    def _since(self, moment: datetime) -> str:
        return f"{self.condition} AND at >= fromUnixTimestamp64Micro({max(0, to_micros(moment))})"

    def _query_each(self, sql: str, chosen: Collection[object]) -> Iterator[Any]:
        return self.log.query_each(sql, chosen, _LIMITS, **self.parameters)

"""The flows that went to a person because no rule or model could say which action fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from airlock.adapters.decision_log.current import BY_PARTITION, CURRENT
from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.status import Reason

_DOUBTS = [str(r) for r in (Reason.UNROUTED, Reason.DISAGREEMENT, Reason.MODEL_REFUSED, Reason.REASONING_EXHAUSTION)]
_LARGEST_EVENT = 16_000
# A written rule that sends a flow to a person has found what fits.
_IN_DOUBT = f"""
    {CURRENT} AND doubt IN {{doubts:Array(String)}} AND NOT is_reversal AND event != '{{}}'
    AND status IN ('escalated', 'rejected', 'executed', 'skipped')
    AND dfid NOT IN (
        SELECT dfid FROM decisions WHERE tenant = {{tenant:String}} AND agent = {{agent:String}}
            AND at >= fromUnixTimestamp64Micro({{since:Int64}}) AND status = 'escalated' AND rule != ''
    )
    AND arrived >= fromUnixTimestamp64Micro({{since:Int64}})
"""


class Escalated(NamedTuple):
    dfid: str
    event: str
    status: str
    action: str


@dataclass(frozen=True)
class EscalatedQueries:
    """Of the flows that arrived since then, as they stand now."""

    log: DecisionLog
    tenant: str
    agent: str
    since: datetime

    def newest(self) -> datetime | None:
        ((arrived,),) = self._query(f"SELECT toUnixTimestamp64Micro(max(arrived)) FROM {_IN_DOUBT}")
        return from_micros(arrived) if arrived else None

    def counts(self) -> tuple[int, int]:
        """How many there are, and how many of them have been answered."""
        ((total, answered),) = self._query(f"SELECT count(), countIf(status != 'escalated') FROM {_IN_DOUBT}")
        return total, answered

    def sample(self, most: int) -> list[Escalated]:
        """A DFID is a digest, so the first by DFID are a random sample. Very large events are left out."""
        small = f"{_IN_DOUBT} AND length(event) <= {_LARGEST_EVENT}"
        rows = self._query(f"SELECT {', '.join(Escalated._fields)} FROM {small} ORDER BY dfid LIMIT {most}")
        return [Escalated(*row) for row in rows]

    def events(self, dfids: list[str]) -> dict[str, str]:
        """By DFID, for those that have not been erased."""
        sql = f"SELECT dfid, event FROM {CURRENT} AND dfid IN {{chosen:Array(String)}} AND event != '{{}}'"
        return dict(self.log.query_each(sql, dfids, BY_PARTITION, **self._parameters()))

    def _query(self, sql: str) -> Sequence[Any]:
        return self.log.query(sql, BY_PARTITION, **self._parameters())

    def _parameters(self) -> dict[str, Any]:
        return {"tenant": self.tenant, "agent": self.agent, "since": to_micros(self.since), "doubts": _DOUBTS}

"""One monitor's window over the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from airlock.adapters.decision_log.current import WAS_PASSED_OVER
from airlock.adapters.decision_log.rows import LEFT_OUT
from airlock.contract.agent_keys.measures.base import EFFECTS
from airlock.contract.agent_keys.monitors import Monitor
from airlock.domain.clock import to_micros
from airlock.domain.status import TO_SETTLE, Decider, Reason, Status

IN_TIME = """
    tenant = {tenant:String} AND NOT is_reversal
    AND at BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND fromUnixTimestamp64Micro({end:Int64})
"""
MARK = "marks[{selection:String}]"
IS_AUTOMATIC = f"""
    decided_by IN ('{Decider.RULE}', '{Decider.MODEL}') AND (status = '{Status.EXECUTED}' OR reason = '{Reason.SHADOW}')
"""

# A flow that may have acted counts until a person settles it. From then on its later record counts, or none does.
_IS_AN_EFFECT = f"""(
    status = '{Status.EXECUTED}' OR (reason IN {tuple(map(str, TO_SETTLE))} AND (dfid, seq + 1) NOT IN (
        SELECT dfid, seq + 0 FROM decisions WHERE tenant = {{tenant:String}} AND agent = {{agent:String}}
            AND at >= fromUnixTimestamp64Micro({{first:Int64}}) AND seq > 1
    ))
)"""
_GROUP = f"lower(hex(substring(SHA256({MARK}), 1, 16)))"
"""The digest in a group's key."""
_SINCE_ITS_RESET = f"""
    AND toUnixTimestamp64Micro(at) >= transform({_GROUP}, {{groups:Array(String)}}, {{resets:Array(Int64)}}, toInt64(0))
"""
_NEVER = 2**62


@dataclass(frozen=True)
class Window:
    tenant: str
    agent: str
    monitor: Monitor
    end: datetime
    reset_at: datetime | None = None
    """Records from before a reset do not count, because they would trip the breaker again."""
    group_resets: Mapping[str, datetime | None] = field(default_factory=dict)
    """The same by a group's key. One that is open has None, and none of its records count."""
    unsettled_at: datetime | None = None
    """When an action last only may have taken effect. Looking for those nearly doubles the cost of a query."""
    arrived_before: datetime | None = None
    """Narrows it to the start of the input."""
    until: datetime | None = None
    """Lets it take in records from after its end."""

    @property
    def start(self) -> datetime:
        return self._not_before_reset(self.end - self.monitor.window)

    @property
    def first(self) -> datetime:
        """The earliest time that the measure reads, which may be before the window."""
        return self._not_before_reset(self.start - self.monitor.measure.earlier)

    @property
    def candidates(self) -> str:
        """The SQL condition on records, before the monitor's own `where` is applied."""
        actions = "" if self.monitor.actions is None else "AND action IN {actions:Array(String)}"
        has_unsettled = self.monitor.statuses == EFFECTS and self.unsettled_at and self.unsettled_at >= self.first
        status = _IS_AN_EFFECT if has_unsettled else "status IN {statuses:Array(String)}"
        status += f" AND NOT {WAS_PASSED_OVER}" if Status.SKIPPED in self.monitor.statuses else ""
        status = IS_AUTOMATIC if self.monitor.reads_spot_checks else status
        return f"{IN_TIME} AND agent = {{agent:String}} AND {status} {actions}"

    @property
    def counted(self) -> str:
        selected = f"AND {MARK} NOT IN ('', '{LEFT_OUT}')" if self.monitor.selection else ""
        early = "AND arrived < fromUnixTimestamp64Micro({arrived_before:Int64})" if self.arrived_before else ""
        return f"{self.candidates} {selected} {early} {_SINCE_ITS_RESET if self.group_resets else ''}"

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            "tenant": self.tenant,
            "agent": self.agent,
            "first": to_micros(self.first),
            "start": to_micros(self.start),
            "end": to_micros(max(self.end, self.until or self.end)),
            "statuses": sorted(map(str, self.monitor.statuses)),
            "actions": list(self.monitor.actions or ()),
            "selection": self.monitor.selection or "",
            "groups": [key.partition("/")[2] for key in self.group_resets],
            "resets": [to_micros(at) if at else _NEVER for at in self.group_resets.values()],
            "arrived_before": to_micros(self.arrived_before or self.end),
        }

    def _not_before_reset(self, moment: datetime) -> datetime:
        return max(moment, self.reset_at or moment)

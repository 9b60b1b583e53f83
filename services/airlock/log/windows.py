"""One monitor's window over the log."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airlock.contract.monitors import MixShift, Monitor
from airlock.flow.clock import to_micros
from airlock.log.rows import LEFT_OUT

IN_TIME = """
    tenant = {tenant:String}
    AND at BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND fromUnixTimestamp64Micro({end:Int64})
"""
MARK = "marks[{selection:String}]"


@dataclass(frozen=True)
class Window:
    tenant: str
    agent: str
    monitor: Monitor
    end: datetime
    reset_at: datetime | None = None
    """Nothing from before a reset counts, or the same rows would trip the breaker again."""

    @property
    def start(self) -> datetime:
        return self._not_before_reset(self.end - self.monitor.window)

    @property
    def first(self) -> datetime:
        """The earliest time that it looks at."""
        measure = self.monitor.measure
        return self._not_before_reset(self.start - measure.earlier) if isinstance(measure, MixShift) else self.start

    @property
    def candidates(self) -> str:
        """The condition on records, short of `where`."""
        actions = "" if self.monitor.actions is None else "AND action IN {actions:Array(String)}"
        return f"{IN_TIME} AND agent = {{agent:String}} AND status IN {{statuses:Array(String)}} {actions}"

    @property
    def counted(self) -> str:
        return f"{self.candidates} AND {MARK} NOT IN ('', '{LEFT_OUT}')" if self.monitor.selection else self.candidates

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            "tenant": self.tenant,
            "agent": self.agent,
            "first": to_micros(self.first),
            "start": to_micros(self.start),
            "end": to_micros(self.end),
            "statuses": sorted(map(str, self.monitor.statuses)),
            "actions": list(self.monitor.actions or ()),
            "selection": self.monitor.selection or "",
        }

    def _not_before_reset(self, moment: datetime) -> datetime:
        return max(moment, self.reset_at or moment)

"""The flows that learned rules matched while they were in shadow, and how those flows ended."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from airlock.adapters.decision_log.current import BY_PARTITION, CURRENT
from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.domain.clock import to_micros

_PERIOD = "arrayCount(start -> start <= toUnixTimestamp64Micro(at), {starts:Array(Int64)})"
_MATCHES = "arrayZip(mapKeys(shadow), mapValues(shadow))"
# The column `shadow` is empty until a flow has ended.
_ON_THE_TRAIL = "arrayLast(notEmpty, arrayMap(e -> JSONExtractKeys(e, 'shadow'), JSONExtractArrayRaw(record, 'trail')))"


class Matches(NamedTuple):
    """A number of flows that the same rules matched, with the same outcome."""

    since: datetime
    """The latest of the query's `starts` that is not after them."""
    agreed: dict[str, bool | None]
    """By rule. None while the flows wait for a person."""
    was_escalated: bool
    flows: int


class MatchedFlow(NamedTuple):
    rule: str
    agreed: bool
    at: int
    dfid: str
    event: str
    status: str
    action: str


@dataclass(frozen=True)
class ShadowQueries:
    log: DecisionLog
    tenant: str
    agent: str
    starts: Sequence[datetime]
    """The times from which the caller wants counts, in order."""
    wrong: Collection[str]
    """The DFIDs of decisions that a person marked wrong or reversed. To have agreed with one counts as an error."""

    def matches(self) -> Iterator[Matches]:
        """The counts must be added up: flows that were marked wrong are taken out again by a negative one."""
        ended = f"SELECT {_PERIOD}, {_MATCHES}, doubt != '', count() FROM {CURRENT} AND notEmpty(shadow)"
        for period, seen, was_escalated, flows in self._query(f"{ended} GROUP BY ALL"):
            yield Matches(self.starts[period - 1], {n: bool(a) for n, a in seen}, bool(was_escalated), flows)
        marked = self._of_the_wrong(f"{ended} AND dfid IN {{chosen:Array(String)}} GROUP BY ALL")
        for period, seen, was_escalated, flows in marked:
            counted = Matches(self.starts[period - 1], {n: bool(a) for n, a in seen}, bool(was_escalated), flows)
            yield counted._replace(flows=-flows)
            yield counted._replace(agreed=dict.fromkeys(counted.agreed, False))
        waiting = f"SELECT {_PERIOD}, {_ON_THE_TRAIL}, count() FROM {CURRENT} AND status = 'escalated' GROUP BY ALL"
        for period, names, flows in self._query(waiting):
            yield Matches(self.starts[period - 1], dict.fromkeys(names), True, flows)

    def samples(self, each: int) -> list[MatchedFlow]:
        """The latest flows that each rule agreed with, and that it did not: at least so many, where there are."""
        sql = f"""
            SELECT seen.1 AS name, seen.2 AS agreed, toUnixTimestamp64Micro(at), dfid, event, status, action FROM (
                SELECT at, dfid, event, status, action, arrayJoin({_MATCHES}) AS seen
                FROM {CURRENT} AND notEmpty(shadow) AND %s
            ) ORDER BY at DESC LIMIT {each} BY name, agreed
        """
        found = [MatchedFlow(*row) for row in self._query(sql % "true") if row[3] not in self.wrong]
        marked = self._of_the_wrong(sql % "dfid IN {chosen:Array(String)}")
        found += (MatchedFlow(*row)._replace(agreed=False) for row in marked)
        return sorted(found, key=lambda flow: -flow.at)

    def _of_the_wrong(self, sql: str) -> Iterator[Any]:
        """A part at a time, since a bulk reversal can mark more flows than fit in a query."""
        return self.log.query_each(sql, self.wrong, BY_PARTITION, **self._parameters())

    def _query(self, sql: str) -> Sequence[Any]:
        return self.log.query(sql, BY_PARTITION, **self._parameters())

    def _parameters(self) -> dict[str, Any]:
        starts = list(map(to_micros, self.starts))
        return {"tenant": self.tenant, "agent": self.agent, "since": starts[0], "starts": starts}

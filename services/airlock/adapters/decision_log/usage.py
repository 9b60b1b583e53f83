"""What was decided, by whom and at what cost: the counts behind reports, the ledger and the list of rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, NamedTuple

from airlock.adapters.decision_log.current import BY_PARTITION, CURRENT, RECENT, WAS_PASSED_OVER
from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.status import Reason

_PAGE = 50_000
_SMALL_PAGE = 2_000
_LARGEST_EVENT = 16_000
_DOUBTS = (
    *(Reason.UNROUTED, Reason.DISAGREEMENT, Reason.MODEL_REFUSED, Reason.REASONING_EXHAUSTION),
    *(Reason.EVIDENCE_CONFLICT, Reason.COMPRESSION_DRIFT),
)
_OF_THE_JOB = "({job:String} IN ('', job))"
_SAMPLES = "Array(Tuple(model String, question String, check String, nano_usd UInt64))"
_STEPS = "Array(Tuple(`by` String, outcome String))"
_TRAIL = "Array(Tuple(checks Map(String, String), model Tuple(name String)))"


class Slice(NamedTuple):
    agent: str
    week: date
    status: str
    decided_by: str
    doubt: str
    review: str
    sided: str
    cascade: str
    flows: int
    cost_usd: float


class ModelOutcomes(NamedTuple):
    """How often one version of a model gave one outcome."""

    agent: str
    model: str
    version: str
    outcome: str
    flows: int
    first: datetime


class Past(NamedTuple):
    dfid: str
    event: str
    status: str
    decided_by: str
    rule: str
    action: str
    params: str
    doubt: str
    cost_usd: float
    arrived_micros: int


_PAST = f"""
    SELECT toUnixTimestamp64Micro(at), {", ".join(Past._fields[:-1])}, toUnixTimestamp64Micro(arrived)
    FROM {CURRENT} AND event != '{{}}'
        AND (status IN ('executed', 'skipped') OR (status = 'rejected' AND sided != '')
            OR (status = 'escalated' AND model != '' AND reason IN {{doubts:Array(String)}}))
"""


@dataclass(frozen=True)
class UsageQueries:
    log: DecisionLog
    tenant: str
    agent: str | None
    since: datetime
    job: str | None = None
    """Narrows `slices` and `model_outcomes`, of which a report is made."""

    def slices(self) -> list[Slice]:
        keys = "agent, toMonday(at), status, decided_by, doubt, review, sided, cascade"
        sql = f"SELECT {keys}, count(), sum(cost_usd) FROM {CURRENT} AND {_OF_THE_JOB} GROUP BY ALL"
        return [Slice(*row) for row in self._query(sql, job=self.job or "")]

    def model_outcomes(self) -> list[ModelOutcomes]:
        sql = f"""
            SELECT agent, model, model_version, if(doubt = '', action, 'escalated'),
                count(), toUnixTimestamp64Micro(min(at))
            FROM {CURRENT} AND {_OF_THE_JOB} AND model_version != '' AND status != 'held' GROUP BY ALL
        """
        return [
            ModelOutcomes(agent, model, version, outcome, n, from_micros(at))
            for agent, model, version, outcome, n, at in self._query(sql, job=self.job or "")
        ]

    def fired(self) -> dict[tuple[str, str], int]:
        """By agent and rule."""
        rows = self._query(f"SELECT agent, rule, count() FROM {CURRENT} AND rule != '' GROUP BY ALL")
        return {(agent, rule): number for agent, rule, number in rows}

    def has_records(self, at_least: int) -> bool:
        """It stops at that many, so it is cheap to ask of an idle agent."""
        some = f"SELECT 1 FROM decisions WHERE {RECENT} AND agent = {{agent:String}} AND NOT {WAS_PASSED_OVER}"
        return len(self._query(f"{some} LIMIT {at_least}")) == at_least

    def runs(self, action: str, latest: int) -> tuple[int, int]:
        """How many of a workflow's latest runs there are, and how many needed no fallback, model or person's help."""
        sql = f"""
            SELECT count(), countIf(is_clean) FROM (
                SELECT min(status = 'executed' AND arrayAll(s -> s.1 = 'step' AND s.2 = 'done', steps)) AS is_clean
                FROM (
                    SELECT dfid, at, status, JSONExtract(record, 'steps', '{_STEPS}') AS steps FROM decisions
                    WHERE {RECENT} AND agent = {{agent:String}} AND action = {{action:String}} AND status != 'held'
                        AND NOT {WAS_PASSED_OVER}
                )
                WHERE notEmpty(steps) GROUP BY dfid ORDER BY min(at) DESC LIMIT {latest}
            )
        """
        ((runs, clean),) = self._query(sql, action=action)
        return runs, clean

    def points(self) -> dict[tuple[str, str], tuple[int, float]]:
        """(agent, "check NAME", "model NAME" or "ask QUESTION") -> how many flows reached it, and their cost."""
        sql = f"""
            SELECT agent, point, count(), sum(arraySum(arrayFilter((n, p) -> p = point, nano, paid))) / 1e9 FROM (
                SELECT agent, JSONExtract(record, 'samples', '{_SAMPLES}') AS samples,
                    JSONExtract(record, 'trail', '{_TRAIL}') AS trail,
                    arrayMap(
                        s -> multiIf(s.3 != '', 'check ' || s.3, s.2 != '', 'ask ' || s.2, 'model ' || s.1), samples
                    ) AS paid,
                    arrayMap(s -> s.4, samples) AS nano,
                    arrayMap(name -> 'check ' || name, arrayFlatten(arrayMap(e -> mapKeys(e.1), trail))) AS checks,
                    arrayMap(e -> 'model ' || e.2.1, arrayFilter(e -> e.2.1 != '', trail)) AS classified
                FROM {CURRENT}
            ) ARRAY JOIN arrayDistinct(arrayConcat(paid, checks, classified)) AS point GROUP BY agent, point
        """
        return {(agent, point): (flows, cost) for agent, point, flows, cost in self._query(sql)}

    def past(self, until: datetime) -> Iterator[Past]:
        """The flows that were decided, and those that are escalated because a model was in doubt."""
        last = to_micros(self.since), ""
        sql = f"""
            {_PAST}
                AND at >= fromUnixTimestamp64Micro({{last:Int64}}) AND at <= fromUnixTimestamp64Micro({{until:Int64}})
                AND (toUnixTimestamp64Micro(at), dfid) > ({{last:Int64}}, {{after:String}})
            ORDER BY at, dfid LIMIT {_PAGE}
        """
        while rows := self._query(
            sql, last=last[0], after=last[1], until=to_micros(until), doubts=list(map(str, _DOUBTS))
        ):
            yield from (Past(*row[1:]) for row in rows)
            last = rows[-1][0], rows[-1][1]

    def latest_past(
        self, until: datetime, except_by: list[str], most: int, most_bytes: int
    ) -> tuple[list[Past], datetime]:
        """The latest of `past` that none of these rules decided, the oldest first, and the time of the oldest.

        It reads small pages and passes over very large events, so that it holds up no other work in this process.
        """
        wanted = "rule NOT IN {rules:Array(String)} AND at <= fromUnixTimestamp64Micro({last:Int64})"
        values: dict[str, Any] = {"rules": except_by, "doubts": list(map(str, _DOUBTS))}
        times = f"SELECT toUnixTimestamp64Micro(at) FROM {CURRENT} AND {wanted} ORDER BY at DESC LIMIT 1 OFFSET {most}"
        start = self._query(times, last=to_micros(until), **values)  # so that no page sorts the whole log
        recent = replace(self, since=from_micros(start[0][0])) if start else self
        sql = f"""
            {_PAST} AND {wanted} AND length(event) + length(params) <= {_LARGEST_EVENT}
                AND (toUnixTimestamp64Micro(at), dfid) < ({{last:Int64}}, {{before:String}})
            ORDER BY at DESC, dfid DESC LIMIT {_SMALL_PAGE}
        """
        found, size, last = list[Past](), 0, (to_micros(until) + 1, "")
        while len(found) < most and size < most_bytes:
            rows = recent._query(sql, last=last[0], before=last[1], **values)[: most - len(found)]
            found += (page := [Past(*row[1:]) for row in rows])
            size += sum(len(each.event) + len(each.params) for each in page)
            last = rows[-1][:2] if rows else last
            if len(rows) < _SMALL_PAGE:
                break
        return found[::-1], from_micros(last[0])

    def _query(self, sql: str, **more: Any) -> Sequence[Any]:
        since = max(0, to_micros(self.since))
        return self.log.query(sql, BY_PARTITION, tenant=self.tenant, agent=self.agent or "", since=since, **more)

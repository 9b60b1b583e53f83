"""What a record shows of its flow's last pass from the router to a verdict, with no person in it."""

from collections import defaultdict
from functools import partial
from itertools import takewhile
from typing import cast

from msgspec import Struct

from airlock.contract.agent import Agent, Tenant
from airlock.contract.cel.scope import Rows, Scope, Unknown
from airlock.contract.prices import NANO
from airlock.contract.reads import Tool
from airlock.facts.reader import Facts
from airlock.facts.rows import TooMuch
from airlock.flow.deliberation import Sample
from airlock.flow.flow import FORMAT, Entry, Event, Flow, Json, Proposal
from airlock.flow.record import Record
from airlock.flow.status import Decider, Reason, Stage, Status

GRANTED = "granted"
_ANEW = (f"{Status.HELD} {Reason.BREAKER_OPEN}", "Retried ")


class Untold(Exception):
    """The record does not have something that the flow needs now."""


class Outcome(Struct, frozen=True):
    verdict: str
    """`granted`, or the reason for which it was escalated."""
    action: str | None
    params: Json | None
    by: str | None
    cost_usd: float

    def differs_from(self, other: "Outcome") -> bool:
        return (self.verdict, self.action, self.params) != (other.verdict, other.action, other.params)


def outcome_of(verdict: str, proposal: Proposal | None, cost_usd: float) -> Outcome:
    if proposal is None:
        return Outcome(verdict, None, None, None, cost_usd)
    return Outcome(verdict, proposal.action, proposal.params, f"{proposal.by} {proposal.author}", cost_usd)


class Recording:
    def __init__(self, record: Record, otherwise: Facts | None) -> None:
        """`otherwise` reads the facts that were not recorded."""
        self.record, self._otherwise = record, otherwise
        trail = record.trail
        start = max(
            (n for n, entry in enumerate(trail) if entry.stage == Stage.ROUTER and entry.revision), default=len(trail)
        )
        self._entries = list(takewhile(lambda entry: not _verdict_in(entry), trail[start:]))
        self._end = next(iter(trail[start + len(self._entries) :]), None)
        self._entries += [self._end] if self._end else []
        anew = max((n for n, entry in enumerate(trail[:start]) if entry.note.startswith(_ANEW)), default=0)
        discarded = max((entry.model.get("round", 0) for entry in trail[:anew] if entry.model), default=0)
        self._rounds: dict[tuple[object, ...], dict[int, list[Sample]]] = defaultdict(dict)
        for sample in (each for each in record.samples if each.round > discarded or each.check):
            self._rounds[_asked(sample)].setdefault(sample.round, []).append(sample)
        self._cost = (
            sum(s.nano_usd for rounds in self._rounds.values() for each in rounds.values() for s in each) / NANO
        )
        self.has_strayed = False
        """Whether a model has been asked anew."""

    def outcome(self) -> Outcome | None:
        """None if it never came to a verdict."""
        record = self.record
        if not (self._end and (verdict := _verdict_in(self._end))) or record.reverses:
            return None
        if review := next((each for each in record.reviews if each.at >= self._end.at), None):
            return outcome_of(verdict, review.proposal, self._cost)
        by = record.proposer or (
            record.action and (f"rule {record.rule}" if record.rule else f"model {record.model or 'external'}")
        )
        return Outcome(verdict, record.action, record.params, by, self._cost)

    def flow(self, tenant: Tenant, agent: Agent) -> Flow:
        """As it was when it first came to the router."""
        record = self.record
        event = Event(record.event_id or "", record.event_type or "", record.event, record.dfid, record.source or "")
        return Flow(FORMAT, record.dfid, record.tenant, agent.name, tenant.revision, event, trail=record.trail[:1])

    def samples(self, like: Sample) -> list[Sample]:
        """The next round that this model gave on these very instructions."""
        rounds = self._rounds[_asked(like)]
        return rounds.pop(max(rounds) if like.check else min(rounds)) if rounds else []

    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope:
        fresh = self._otherwise.scope(flow, tenant, agent, params) if self._otherwise else None
        return Scope(
            flow.dfid, agent.event.view(flow.event.data), params or {}, partial(self._fact, flow, agent, fresh)
        )

    def look_up(self, flow: Flow, tenant: Tenant, agent: Agent, tool: Tool, params: Json) -> Rows:
        made = [(each.tool, each.params, each.result, each.error) for each in self.record.lookups]
        made += [(each.call, each.params, each.result, None) for each in self.record.steps]
        for name, given, result, error in made:
            if (name, given) == (tool.name, params):
                if error:
                    raise TooMuch(error)  # which is told to the model as it was then
                return cast(Rows, result)
        if self._otherwise:
            return self._otherwise.look_up(flow, tenant, agent, tool, params)
        raise Untold(f"tools.{tool.name} was not recorded with these arguments")

    def _fact(self, flow: Flow, agent: Agent, fresh: Scope | None, name: str, _: Scope) -> Rows:
        for entry in self._readings(flow, agent, name):
            if entry.facts and name in entry.facts and entry.facts[name] != "unknown":
                rows: Rows = entry.facts[name]
                return rows
        if self._end and f"facts.{name} is unknown" in self._end.note:
            raise Unknown(f"facts.{name} is unknown: it was so at the time")
        if fresh:
            fresh.read((name,))
            if name in fresh.failures:
                raise fresh.failures[name]
            return fresh.facts[name]
        raise Untold(f"facts.{name} was not recorded")

    def _readings(self, flow: Flow, agent: Agent, name: str) -> list[Entry]:
        """Where to look for a fact, the likeliest first. A prompt's copy lacks the private columns."""
        visits = [e for e in self._entries if e.checks and Reason.FACTS_UNAVAILABLE not in e.checks.values()]
        this_visit = visits[sum(bool(entry.checks) for entry in flow.trail) :][:1] if flow.proposal else []
        fact, proposal, was = agent.facts[name], flow.proposal, self.outcome()
        if not fact.is_per_proposal:
            whole = (e for e in self._entries if e.stage != Stage.PROPOSER or not fact.private_columns)
            return [*this_visit, *whole]
        if proposal and was and was.action == proposal.action and proposal.params.items() <= (was.params or {}).items():
            return visits[-1:]
        is_as_it_was = proposal and proposal.by is Decider.MODEL and not self.has_strayed and this_visit != visits[-1:]
        return this_visit if is_as_it_was else []


def _asked(sample: Sample) -> tuple[object, ...]:
    return sample.model_id, sample.prompt, sample.question, sample.check, sample.subject, sample.step


def _verdict_in(entry: Entry) -> str | None:
    if entry.note.startswith(f"{Status.ESCALATED} ") and entry.stage in (Stage.ROUTER, Stage.PROPOSER, Stage.GATE):
        return entry.note.partition(":")[0].split()[1]
    return GRANTED if entry.stage == Stage.GATE and entry.note == "Granted." else None

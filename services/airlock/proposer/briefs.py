"""What models may be told about each flow: its declared fields and facts, less whatever is private."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from airlock.contract.agent import Agent
from airlock.contract.cel.scope import Rows, Unknown, Unreachable
from airlock.contract.evidence import SecondModel
from airlock.contract.judgment import LanguageModel
from airlock.contract.reads import Fact
from airlock.contract.spec import UNROUTED
from airlock.facts import rows
from airlock.facts.reader import FactReader, Facts
from airlock.flow.deliberation import Deliberation, Lookup
from airlock.flow.flow import Flow, Json
from airlock.flow.status import Reason, Refusal
from airlock.models import prompts
from airlock.models.prompts import Instructions, Prompt
from airlock.runner.catalog import Case

if TYPE_CHECKING:
    from airlock.models.neighbours import Neighbours


@dataclass
class _Stable:
    """What is the same for every flow of one revision of an agent."""

    agent: Agent
    neighbours: "Neighbours | None"
    instructions: dict[str | None, Instructions] = field(default_factory=dict)


@dataclass(frozen=True)
class Brief:
    _stable: _Stable
    data: Json
    examples: Sequence[tuple[str, str]]
    unreachable: Refusal | None
    """It stands in the way of a language model only. A classifier reads no facts."""

    def prompt(self, question: str | None, so_far: Deliberation) -> Prompt:
        agent, known = self._stable.agent, self._stable.instructions
        if question not in known:
            offered = agent.judgment.actions if agent.judgment else ()
            known[question] = (
                prompts.for_a_question(agent, question) if question else prompts.for_a_proposal(agent, offered)
            )
        if question:
            return Prompt(known[question], prompts.message(self.data, violation=so_far.violation))
        data = self.data | ({"lookups": list(map(_told, so_far.lookups))} if so_far.lookups else {})
        steps_left = max(0, agent.leash.budget.steps - len(so_far.lookups)) if agent.tools else None
        return Prompt(known[None], prompts.message(data, self.examples, so_far.violation, steps_left))


def _told(lookup: Lookup) -> Json:
    outcome = {"error": lookup.error} if lookup.error else {"result": lookup.result}
    return {"tool": lookup.tool, "params": lookup.params} | outcome


class Briefs:
    def __init__(self) -> None:
        self._stable: dict[tuple[str, str], _Stable] = {}

    def write(self, cases: Sequence[Case], facts: FactReader) -> dict[str, Brief]:
        """A brief for each flow that a language model may need one for."""
        cases = [case for case in cases if _needs_a_brief(case)]
        facts.look_ahead(partial(_data, reader=facts), cases)
        return self._from(cases, facts)

    def one(self, case: Case, facts: Facts) -> Brief | None:
        return self._from([case], facts)[case.flow.dfid] if _needs_a_brief(case) else None

    def _from(self, cases: Sequence[Case], facts: Facts) -> dict[str, Brief]:
        by_agent = defaultdict(list)
        for case in cases:
            by_agent[id(case.agent)].append(case)
        briefs = {}
        for group in by_agent.values():
            stable = self._stable_of(group[0])
            texts = ["\n".join(case.agent.texts(case.flow.event.data)) for case in group]
            nearest = stable.neighbours.nearest(texts) if stable.neighbours else [[]] * len(group)
            for case, examples in zip(group, nearest, strict=True):
                data, unreachable = _data(case, facts)
                briefs[case.flow.dfid] = Brief(stable, data, examples, unreachable)
        return briefs

    def _stable_of(self, case: Case) -> _Stable:
        key, agent = (case.tenant.name, case.agent.name), case.agent
        if key not in self._stable or self._stable[key].agent is not agent:
            neighbours = None
            if agent.judgment and agent.judgment.examples:
                from airlock.models.neighbours import Neighbours  # scikit-learn takes seconds to import

                neighbours = Neighbours(agent.judgment.examples, {*agent.judgment.actions, UNROUTED})
            self._stable[key] = _Stable(agent, neighbours)
        return self._stable[key]


def bare(case: Case) -> Brief:
    """With no facts and no examples."""
    return Brief(_Stable(case.agent, None), event_of(case.flow, case.agent), (), None)


def event_of(flow: Flow, agent: Agent) -> Json:
    return {"type": flow.event.type, "event": agent.event.shape.without("private", flow.event.data)}


def _needs_a_brief(case: Case) -> bool:
    if inquiry := case.flow.deliberation.inquiry:
        return inquiry in case.agent.signals and isinstance(case.agent.signals[inquiry].witness, SecondModel)
    return any(isinstance(model, LanguageModel) for model in case.agent.models)


def _data(case: Case, reader: Facts) -> tuple[Json, Refusal | None]:
    """A fact that cannot be read is shown as unknown. The gate refuses whatever rests on it."""
    flow, agent = case.flow, case.agent
    shown = tuple(name for name, fact in agent.facts.items() if fact.shown_to_models)
    scope = reader.scope(flow, case.tenant, agent)
    scope.read(shown)
    facts = {
        name: _public(agent.facts[name], scope.facts[name]) if name in scope.facts else "unknown" for name in shown
    }
    down = next((each for each in scope.failures.values() if isinstance(each, Unreachable)), None)
    data = event_of(flow, agent) | ({"facts": facts} if facts else {})
    return data, down.refusal(Reason.FACTS_UNAVAILABLE, "The prompt") if down else None


def _public(fact: Fact, found: Rows) -> object:
    try:
        return rows.public(fact, found)
    except Unknown:
        return "unknown"

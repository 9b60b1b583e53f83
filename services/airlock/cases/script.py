"""Stands a case's own words in for the databases, the APIs and the models."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

from airlock.cases.spec import CaseSpec
from airlock.contract.agent import Agent, Tenant
from airlock.contract.cel.scope import Rows, Scope, Unknown, Unreachable
from airlock.contract.evidence import MeaningClassifier, Reconstructor, SecondModel, WordingClassifier
from airlock.contract.judgment import LanguageModel
from airlock.contract.prices import Tokens
from airlock.contract.reads import Fact, Tool
from airlock.contract.runs import Sql
from airlock.facts import rows
from airlock.facts.reader import Facts
from airlock.flow.clock import Clock
from airlock.flow.deliberation import Sample
from airlock.flow.flow import Flow, Json
from airlock.models.chat import Reply
from airlock.models.opinion import Opinion
from airlock.models.prompts import Prompt
from airlock.proposer import briefs, calls
from airlock.proposer.hearing import Hearing
from airlock.runner.catalog import Case

_T = TypeVar("_T")


class Unscripted(Exception):
    """The case does not say something that its path needs. That is neither a pass nor the contract's failure."""


class Script:
    def __init__(self, spec: CaseSpec) -> None:
        self._spec = spec
        self._answers: dict[str, Iterator[Any]] = {}

    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope:
        return Scope(flow.dfid, agent.event.view(flow.event.data), params or {}, partial(self._fact, agent))

    def answers(self, model: str, count: int) -> list[Any]:
        """In turn, over and over."""
        if model not in self._answers:
            if not (written := self._spec.answers.get(model) or self._spec.answers.get("")):
                raise Unscripted(f"it reaches model {model}; give its `answers`")
            self._answers[model] = cycle(written)
        return list(islice(self._answers[model], count))

    def fails(self, action: str) -> bool:
        return action in self._spec.fails

    def asked(self, *names: str) -> Any:
        for name in names:
            if name in self._spec.asked:
                return self._spec.asked[name]
        raise Unscripted(f"{names[0]} asks a model; give its answer under `asked`")

    def look_up(self, flow: Flow, tenant: Tenant, agent: Agent, tool: Tool, params: Json) -> Rows:
        return rows.of_tool(tool, self._rows("tools", tool.name, tool.fact))

    def _fact(self, agent: Agent, name: str, scope: Scope) -> Rows:
        if (found := self._rows("facts", name, agent.facts[name])) is None and not agent.facts[name].optional:
            raise Unknown(f"facts.{name} is unknown: it has no row")
        return found

    def _rows(self, key: str, name: str, fact: Fact) -> Rows:
        if name not in (given := getattr(self._spec, key)):
            raise Unscripted(f"it reads {key}.{name}; give it under `{key}`, as null if it has no row")
        written = given[name]
        if written is None and fact.many and isinstance(fact.source, Sql):
            written = []  # as its query would give
        if written == "unreachable":
            raise Unreachable(f"the source of {key}.{name} cannot be reached")
        if written is not None and not isinstance(written, list if fact.many else dict):
            raise Unscripted(f"{key}.{name} takes {'a list of rows' if fact.many else 'one row'}, null or unreachable")
        return rows.of_data(fact, written)


class ScriptedHearing(Hearing):
    def __init__(self, case: Case, script: Script, clock: Clock) -> None:
        # Scores must quote from the facts. No other scripted answer depends on them.
        super().__init__(case, briefs.Briefs().one(case, script) if case.agent.values else briefs.bare(case), clock)
        self._script = script

    async def ask(self, model: LanguageModel, prompt: Prompt, most: Sample, count: int) -> list[Sample]:
        missing = self._said(most, count - len(self.samples_like(most)))
        texts = (said if isinstance(said, str) else json.dumps(said) for said in missing)
        samples = [calls.settled(most, Reply(text, "finished", Tokens(0, 0)), model, prompt) for text in texts]
        self.update(samples=(*self.deliberation.samples, *samples))
        return self.samples_like(most)

    async def reading(self, read: Callable[[Facts], _T]) -> _T:
        return read(self._script)

    async def opinion(self, name: str, classifier: MeaningClassifier | WordingClassifier) -> Opinion:
        if self.deliberation.inquiry:
            return Opinion(str(self._script.asked(name)), None, {})
        said = self._script.answers(name, max(2, self.agent.leash.samples))
        actions = [str(each.get("action") if isinstance(each, dict) else each) for each in said]
        return Opinion(actions[0], "its answers differ" if len(set(actions)) > 1 else None, {})

    async def similarity(self, witness: Reconstructor, text: str) -> float:
        name = self.deliberation.inquiry or ""
        if type(similarity := self._script.asked(name)) not in (int, float):
            raise Unscripted(f"under `asked`, {name} takes the similarity: a number from 0 to 1")
        return float(similarity)

    def _said(self, call: Sample, count: int) -> list[Any]:
        if call.check:
            key = "action" if isinstance(self.agent.signals[call.check].witness, SecondModel) else "answer"
            return [{key: self._script.asked(call.check)}] * count
        if call.question:
            return [
                {"answer": self._script.asked(*(r.name for r in self.agent.rules if r.ask == call.question))}
            ] * count
        if self.agent.tools and (first := self.samples_like(call)):  # a case gives one answer for each step
            return [{"action": first[0].action, "params": first[0].params}] * count
        return self._script.answers(call.model, count)

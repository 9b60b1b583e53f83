"""Supplies a case's scripted facts and answers in place of databases, APIs and models."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

from airlock.adapters.facts import rows
from airlock.adapters.facts.reader import Facts
from airlock.adapters.models.chat import Reply
from airlock.adapters.models.opinion import Opinion
from airlock.adapters.models.prompts import Prompt
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.evidence import MeaningClassifier, Reconstructor, SecondModel, WordingClassifier
from airlock.contract.agent_keys.facts import Fact, Sql
from airlock.contract.agent_keys.tools import Tool
from airlock.contract.cel.scope import Rows, Scope, Unknown, Unreachable
from airlock.contract.prices import Tokens
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.models import LanguageModel, PythonModel
from airlock.domain.clock import Clock
from airlock.domain.codec import dumps
from airlock.domain.deliberation import Sample
from airlock.domain.flow import Flow, Json
from airlock.learning.cases.spec import CaseSpec
from airlock.pipeline.proposer import calls
from airlock.pipeline.proposer.prompt_context import PromptContexts, without_facts
from airlock.pipeline.proposer.session import ModelSession
from airlock.runtime.contract_cache import FlowContext

_T = TypeVar("_T")


class Unscripted(Exception):
    """The case lacks a fact or an answer that its path needs. That is an error in the case, not in the contract."""


class Script:
    def __init__(self, spec: CaseSpec) -> None:
        self._spec = spec
        self._answers: dict[str, Iterator[Any]] = {}

    def scope(self, flow: Flow, tenant: Tenant, agent: Agent, params: Json | None = None) -> Scope:
        return Scope(
            flow.dfid, agent.event.view(flow.event.data), params or {}, partial(self._fact, agent), flow.job_name
        )

    def answers(self, model: str, count: int) -> list[Any]:
        """The model's next answers. The list repeats when it runs out."""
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


class ScriptedSession(ModelSession):
    def __init__(self, context: FlowContext, script: Script, clock: Clock) -> None:
        # Only scores need the facts, because their quotations are checked against them.
        shown = PromptContexts().one(context, script) if context.agent.values else without_facts(context)
        super().__init__(context, shown, clock)
        self._script = script

    async def ask(self, model: LanguageModel, prompt: Prompt, worst_case: Sample, count: int) -> list[Sample]:
        missing = self._answers_for(worst_case, count - len(self.samples_like(worst_case)))
        texts = (said if isinstance(said, str) else dumps(said) for said in missing)
        samples = [calls.settled(worst_case, Reply(text, "finished", Tokens(0, 0)), model, prompt) for text in texts]
        self.update(samples=(*self.deliberation.samples, *samples))
        return self.samples_like(worst_case)

    async def reading(self, read: Callable[[Facts], _T]) -> _T:
        return read(self._script)

    async def opinion(self, name: str, classifier: MeaningClassifier | WordingClassifier) -> Opinion:
        if self.deliberation.inquiry:
            return Opinion(str(self._script.asked(name)), None, {})
        said = self._script.answers(name, max(2, self.agent.limits.samples))
        actions = [str(each.get("action") if isinstance(each, dict) else each) for each in said]
        return Opinion(actions[0], "its answers differ" if len(set(actions)) > 1 else None, {})

    async def result(self, model: PythonModel, call: Sample) -> Sample:
        """An action's name alone stands for an answer that is sure."""
        said = self._script.asked(call.check) if call.check else self._script.answers(model.name, 1)[0]
        sample = calls.with_result(
            call, {"action": said, "confidence": 1} if isinstance(said, str) else said, self.agent
        )
        self.update(samples=(*self.deliberation.samples, sample))
        return sample

    async def similarity(self, verifier: Reconstructor, text: str) -> float:
        name = self.deliberation.inquiry or ""
        if type(similarity := self._script.asked(name)) not in (int, float):
            raise Unscripted(f"under `asked`, {name} takes the similarity: a number from 0 to 1")
        return float(similarity)

    def _answers_for(self, call: Sample, count: int) -> list[Any]:
        if call.check:
            key = "action" if isinstance(self.agent.signals[call.check].verifier, SecondModel) else "answer"
            return [{key: self._script.asked(call.check)}] * count
        if call.question:
            asking = (rule.name for rule in self.agent.rules if rule.ask == call.question)
            return [{"answer": self._script.asked(*asking)}] * count
        if self.agent.tools and (first := self.samples_like(call)):  # a case gives one answer for each step
            return [{"action": first[0].action, "params": first[0].params}] * count
        return self._script.answers(call.model, count)

"""One flow's exchange with the models. Subclasses supply live, replayed or scripted answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from msgspec.structs import replace

from airlock.adapters.facts.reader import Facts
from airlock.adapters.models.answers import ModelAnswer
from airlock.adapters.models.library import User
from airlock.adapters.models.opinion import Opinion
from airlock.adapters.models.prompts import Prompt
from airlock.contract.agent_keys.evidence import MeaningClassifier, Reconstructor, WordingClassifier
from airlock.contract.agent_keys.judgment import Judgment
from airlock.contract.learning import basis_of, name_of_check
from airlock.contract.tenant_keys.models import LanguageModel, LocalClassifier, PythonModel
from airlock.domain.clock import Clock
from airlock.domain.codec import canonical
from airlock.domain.deliberation import CallOutcome, Deliberation, Sample
from airlock.domain.flow import Entry, Json
from airlock.domain.identity import digest
from airlock.domain.status import Stage
from airlock.pipeline.proposer import calls, rounds
from airlock.pipeline.proposer.budget import Interrupted
from airlock.pipeline.proposer.prompt_context import PromptContext
from airlock.pipeline.proposer.rounds import RoundResult
from airlock.runtime.contract_cache import FlowContext

_T = TypeVar("_T")
ANSWERED = (CallOutcome.ANSWER, CallOutcome.VIOLATION, CallOutcome.REFUSAL)


class ModelSession(ABC):
    """Any method that asks a model may raise Interrupted."""

    def __init__(self, context: FlowContext, prompt_context: PromptContext | None, clock: Clock) -> None:
        self.flow, self.tenant, self.agent = context.flow, context.tenant, context.agent
        self._prompt_context = prompt_context
        self._clock = clock

    @abstractmethod
    async def ask(self, model: LanguageModel, prompt: Prompt, worst_case: Sample, count: int) -> list[Sample]:
        """Get `count` answers for this call's slot, including those that the flow has. Adds new ones to the flow."""

    @abstractmethod
    async def reading(self, read: Callable[[Facts], _T]) -> _T:
        """Apply a function that reads from the tenant's systems."""

    @abstractmethod
    async def opinion(self, name: str, classifier: MeaningClassifier | WordingClassifier) -> Opinion:
        """Classify the event's text. `name` is the check's name or, in the cascade, the model's."""

    @abstractmethod
    async def result(self, model: PythonModel, call: Sample) -> Sample:
        """Get the function's result for the event, as a sample like `call`, and add it to the flow."""

    @abstractmethod
    async def similarity(self, verifier: Reconstructor, text: str) -> float:
        """How similar this text is to the event's."""

    def user(self, name: str) -> User:
        return self.flow.tenant, self.agent.name, name_of_check(name) if self.deliberation.inquiry else name

    def question(self, name: str, classifier: MeaningClassifier) -> str:
        """A digest of all that the contract asks of a classifier. While it is the same, a recorded opinion stands."""
        basis = basis_of(self.agent, classifier.model, classifier.judgment)
        return digest(canonical([self.user(name), basis, classifier.judgment.max_error]))[:12]

    @property
    def deliberation(self) -> Deliberation:
        return self.flow.deliberation

    @property
    def text(self) -> str:
        return "\n".join(self.agent.texts(self.flow.event.data))

    def now(self) -> datetime:
        return self._clock()

    def prompt_context(self) -> PromptContext:
        assert self._prompt_context
        if self._prompt_context.unreachable:
            raise Interrupted(self._prompt_context.unreachable)
        return self._prompt_context

    def update(self, **changes: Any) -> None:
        self.flow = replace(self.flow, deliberation=replace(self.deliberation, **changes))

    def samples_like(self, call: Sample) -> list[Sample]:
        return [each for each in self.deliberation.samples if each.slot == call.slot and each.outcome in ANSWERED]

    def note(self, note: str, grounds: Json, facts: Json | None = None) -> None:
        # Clear the hold: the flow has made progress, so a later hold is a new one and gets its own record.
        entry = Entry(Stage.PROPOSER, self.now(), note, self.flow.revision, facts, model=grounds or None)
        self.flow = self.flow.noting(entry, hold=None)

    async def classify(self, model: LocalClassifier, judgment: Judgment) -> RoundResult:
        opinion = await self.opinion(model.name, MeaningClassifier(model, judgment, self.agent.rules))
        grounds = {"name": model.name, "guess": opinion.action} | opinion.grounds
        return self._noted(rounds.of_opinion(model.name, opinion, judgment), model.name, grounds)

    async def ask_function(self, model: PythonModel) -> RoundResult:
        sample = await self.result(model, self.function_call(model, self.deliberation.rounds + 1))
        grounds = {"round": sample.round} | calls.grounds_of(model, sample)
        return self._noted(rounds.of_result(model, sample, self.agent), model.name, grounds)

    def function_call(self, model: PythonModel, round_number: int) -> Sample:
        """In place of a prompt's digest it has that of the event's fields, which are all that the function is given."""
        fields = digest(canonical(self.agent.event.shape.model_dump(exclude_defaults=True)))[:12]
        return Sample(model.name, model.function, fields, round_number, CallOutcome.ANSWER)

    async def ask_round(self, model: LanguageModel, question: str | None = None) -> RoundResult:
        """Ask for one round of samples. A tool call needs only one sample, since it decides nothing."""
        prompt = self.prompt_context().prompt(question, self.deliberation)
        worst_case = replace(self.next_call(model, prompt), question=question)
        if self.agent.tools and not question:
            worst_case = replace(worst_case, step=len(self.deliberation.lookups))
            first = (await self.ask(model, prompt, worst_case, 1))[0]
            if first.outcome is not CallOutcome.ANSWER:
                return self.concluded(rounds.of_samples(model.name, [first], self.agent), worst_case)
            if first.action and first.action in self.agent.tools:
                return RoundResult(ModelAnswer(first.action, first.params or {}, first.reason), None)
        samples = await self.ask(model, prompt, worst_case, self.agent.limits.samples)
        result = rounds.of_samples(model.name, samples, self.agent, never=() if question else self.agent.tools)
        return self.concluded(result, worst_case)

    def next_call(self, model: LanguageModel, prompt: Prompt) -> Sample:
        """The worst case of a call in the next round."""
        return calls.worst_case(model, prompt, self.deliberation.rounds + 1)

    def concluded(self, result: RoundResult, call: Sample) -> RoundResult:
        grounds = {"model": call.model_id, "prompt": call.prompt, "round": call.round}
        return self._noted(result, call.model, grounds, self.prompt_context().data.get("facts"))

    def _noted(self, result: RoundResult, name: str, grounds: Json, facts: Json | None = None) -> RoundResult:
        action = result.answer.action if result.answer else None
        self.note(result.refusal.detail if result.refusal else f"Model {name} says {action}.", grounds, facts)
        return result

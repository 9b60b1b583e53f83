"""One flow's time before the models, and what they have said to it so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from msgspec.structs import replace

from airlock.contract.evidence import MeaningClassifier, Reconstructor, WordingClassifier
from airlock.contract.judgment import Judgment, LanguageModel, LocalClassifier
from airlock.facts.reader import Facts
from airlock.flow.clock import Clock
from airlock.flow.deliberation import Deliberation, Outcome, Sample
from airlock.flow.flow import Entry, Json
from airlock.flow.status import Stage
from airlock.models.answers import Answer
from airlock.models.opinion import Opinion
from airlock.models.prompts import Prompt
from airlock.proposer import calls, rounds
from airlock.proposer.briefs import Brief
from airlock.proposer.purse import Interrupted
from airlock.proposer.rounds import Finding
from airlock.runner.catalog import Case

_T = TypeVar("_T")
ANSWERED = (Outcome.ANSWER, Outcome.VIOLATION, Outcome.REFUSAL)


class Hearing(ABC):
    """Whatever asks a model may raise Interrupted."""

    def __init__(self, case: Case, brief: Brief | None, clock: Clock) -> None:
        self.flow, self.tenant, self.agent = case.flow, case.tenant, case.agent
        self._brief = brief
        self._clock = clock

    @abstractmethod
    async def ask(self, model: LanguageModel, prompt: Prompt, most: Sample, count: int) -> list[Sample]:
        """That many answers in the slot of `most`, counting those it has. They are among the flow's samples too."""

    @abstractmethod
    async def reading(self, read: Callable[[Facts], _T]) -> _T:
        """Apply a function that reads from the tenant's systems."""

    @abstractmethod
    async def opinion(self, name: str, classifier: MeaningClassifier | WordingClassifier) -> Opinion:
        """Of the event's text. `name` is the check's or, in the cascade, the model's."""

    @abstractmethod
    async def similarity(self, witness: Reconstructor, text: str) -> float:
        """Of this text to the event's."""

    @property
    def deliberation(self) -> Deliberation:
        return self.flow.deliberation

    @property
    def text(self) -> str:
        return "\n".join(self.agent.texts(self.flow.event.data))

    def now(self) -> datetime:
        return self._clock()

    def brief(self) -> Brief:
        assert self._brief
        if self._brief.unreachable:
            raise Interrupted(self._brief.unreachable)
        return self._brief

    def update(self, **changes: Any) -> None:
        self.flow = replace(self.flow, deliberation=replace(self.deliberation, **changes))

    def samples_like(self, call: Sample) -> list[Sample]:
        return [each for each in self.deliberation.samples if each.slot == call.slot and each.outcome in ANSWERED]

    def note(self, note: str, grounds: Json, facts: Json | None = None) -> None:
        # With a round done, a hold that follows is a new one and gets its own record.
        entry = Entry(Stage.PROPOSER, self.now(), note, self.flow.revision, facts, model=grounds or None)
        self.flow = self.flow.noting(entry, hold=None)

    async def classify(self, model: LocalClassifier, judgment: Judgment) -> Finding:
        opinion = await self.opinion(model.name, MeaningClassifier(model, judgment))
        grounds = {"name": model.name, "guess": opinion.action} | opinion.grounds
        return self._noted(rounds.of_opinion(model.name, opinion, judgment), model.name, grounds)

    async def hold_round(self, model: LanguageModel, question: str | None = None) -> Finding:
        """Its finding may be a call of a tool. That takes one sample, since it decides nothing."""
        prompt = self.brief().prompt(question, self.deliberation)
        most = replace(self.next_call(model, prompt), question=question)
        if self.agent.tools and not question:
            most = replace(most, step=len(self.deliberation.lookups))
            first = (await self.ask(model, prompt, most, 1))[0]
            if first.outcome is not Outcome.ANSWER:
                return self.concluded(rounds.of_samples(model.name, [first], self.agent), most)
            if first.action and first.action in self.agent.tools:
                return Finding(Answer(first.action, first.params or {}, first.reason), None)
        samples = await self.ask(model, prompt, most, self.agent.leash.samples)
        finding = rounds.of_samples(model.name, samples, self.agent, never=() if question else self.agent.tools)
        return self.concluded(finding, most)

    def next_call(self, model: LanguageModel, prompt: Prompt) -> Sample:
        """The worst case of a call in the next round."""
        return calls.worst_case(model, prompt, self.deliberation.rounds + 1)

    def concluded(self, finding: Finding, call: Sample) -> Finding:
        grounds = {"model": call.model_id, "prompt": call.prompt, "round": call.round}
        return self._noted(finding, call.model, grounds, self.brief().data.get("facts"))

    async def samples(self, model: LanguageModel, prompt: Prompt, count: int, about: tuple[str, str]) -> list[Sample]:
        """A witness's answers. `about` is the check, and the digest of the proposal. They spend no attempt."""
        most = replace(calls.worst_case(model, prompt, self.deliberation.rounds), check=about[0], subject=about[1])
        return await self.ask(model, prompt, most, count)

    def _noted(self, finding: Finding, name: str, grounds: Json, facts: Json | None = None) -> Finding:
        action = finding.answer.action if finding.answer else None
        self.note(finding.refusal.detail if finding.refusal else f"Model {name} says {action}.", grounds, facts)
        return finding

"""The models of a dry run. A recorded answer is used where it still applies, and new calls have a limit."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from airlock.caution import Down
from airlock.contract.evidence import MeaningClassifier, Reconstructor, WordingClassifier
from airlock.contract.judgment import LanguageModel
from airlock.facts.reader import Facts
from airlock.flow.clock import system_clock
from airlock.flow.deliberation import Sample
from airlock.learning.dry.recording import Recording, Untold
from airlock.models.chat import NoReply
from airlock.models.endpoint import Endpoint
from airlock.models.library import Library
from airlock.models.opinion import Opinion
from airlock.models.prompts import Prompt
from airlock.proposer import briefs, calls
from airlock.proposer.briefs import Briefs
from airlock.proposer.hearing import Hearing
from airlock.proposer.local import LocalModels
from airlock.proposer.purse import Purse
from airlock.runner.catalog import Case

_T = TypeVar("_T")


@dataclass
class Models:
    local: LocalModels
    calls_left: int
    briefs: Briefs = field(default_factory=Briefs)
    endpoints: dict[str, Endpoint] = field(default_factory=dict)

    async def call(self, model: LanguageModel, prompt: Prompt, most: Sample) -> Sample:
        if self.calls_left <= 0:
            raise Untold(f"it takes a call to {model.name}; allow calls with --max-calls N")
        self.calls_left -= 1
        endpoint = self.endpoints[model.name] = self.endpoints.get(model.name) or Endpoint(model)
        try:
            async with endpoint.turn() as call:
                reply, seconds, _ = await call(prompt, model.spec.timeout.total_seconds(), lambda: False)
        except Down as down:
            raise Untold(f"model {model.name} is unavailable: {down}") from None
        if isinstance(reply, NoReply):
            raise Untold(f"model {model.name} is unavailable: {reply.cause}")
        return replace(calls.settled(most, reply, model, prompt), seconds=seconds)


@asynccontextmanager
async def models(cache: Path, max_calls: int) -> AsyncIterator[Models]:
    opened = Models(LocalModels(Library(cache)), max_calls)
    try:
        yield opened
    finally:
        opened.local.close()
        for endpoint in opened.endpoints.values():
            await endpoint.close()


class DryHearing(Hearing):
    def __init__(self, case: Case, facts: Facts, models: Models, recording: Recording | None) -> None:
        self._lack: Untold | None = None
        try:
            brief = models.briefs.one(case, facts)
        except Untold as lack:  # recorded answers need no facts
            brief, self._lack = briefs.bare(case), lack
        super().__init__(case, brief, system_clock)
        self._facts, self._models, self._recording = facts, models, recording
        self._recorded: dict[object, list[Sample]] = {}

    async def ask(self, model: LanguageModel, prompt: Prompt, most: Sample, count: int) -> list[Sample]:
        """The flow's own budget binds, as it would in the pipeline."""
        if most.slot not in self._recorded:
            self._recorded[most.slot] = self._recording.samples(most) if self._recording else []
        purse, recorded = Purse(self.agent.leash, lambda: self.deliberation), self._recorded[most.slot]
        while len(self.samples_like(most)) < count:
            is_free = bool(recorded and recorded[0].shared_from)
            async with purse.reserving(replace(most, tokens=0, nano_usd=0) if is_free else most):
                sample = (
                    replace(recorded.pop(0), model=model.name, round=most.round)
                    if recorded
                    else await self._call(model, prompt, most)
                )
            self.update(samples=(*self.deliberation.samples, sample))
        return self.samples_like(most)

    async def reading(self, read: Callable[[Facts], _T]) -> _T:
        return read(self._facts)

    async def _call(self, model: LanguageModel, prompt: Prompt, most: Sample) -> Sample:
        if self._lack:
            raise self._lack
        if self._recording:
            self._recording.has_strayed = True
        return await self._models.call(model, prompt, most)

    async def opinion(self, name: str, classifier: MeaningClassifier | WordingClassifier) -> Opinion:
        return await self._models.local.opinion(
            (self.agent.name, self.deliberation.inquiry or "", name), classifier, self.text
        )

    async def similarity(self, witness: Reconstructor, text: str) -> float:
        return await self._models.local.similarity(witness.embedder, text, self.text)

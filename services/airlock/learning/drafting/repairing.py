"""Asks for a draft, and sends it back with what is wrong, for a bounded number of rounds."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from airlock.adapters.models import prompts
from airlock.adapters.models.answers import ModelAnswer, Violation, json_in
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.deliberation import CallOutcome, Sample
from airlock.domain.errors import AirlockError
from airlock.domain.flow import Json
from airlock.domain.values import UnsafeValue, guarded
from airlock.learning.simulation.models import SimulatedModels
from airlock.learning.simulation.recording import NotRecorded
from airlock.pipeline.proposer import calls

_LEAST_MAX_TOKENS = 4_096
_PROBLEMS_SHOWN = 20


@dataclass
class Draft:
    written: Json | None = None
    """The last answer that could be read."""
    problems: list[str] = field(default_factory=list)
    calls: list[Sample] = field(default_factory=list)


@dataclass(frozen=True)
class Drafter:
    models: SimulatedModels
    model: LanguageModel
    rounds: int

    async def draft(self, instructions: str, task: Json, check: Callable[[Json], Awaitable[list[str]]]) -> Draft:
        """One call for each round, up to the first draft that `check` finds nothing wrong with."""
        model, draft, unusable = self.model, Draft(), None
        for number in range(1, self.rounds + 1):
            earlier = {"your_draft": draft.written, "mend_these": draft.problems[:_PROBLEMS_SHOWN]}
            message = prompts.message(task | (earlier if draft.written else {}), violation=unusable)
            prompt = prompts.Prompt(prompts.Instructions(instructions, None, _read), message, _LEAST_MAX_TOKENS)
            try:
                sample = await self.models.call(model, prompt, calls.worst_case(model, prompt, number))
            except (NotRecorded, AirlockError) as outage:  # the second when the tenant's budget has no room
                if draft.written is None:
                    raise outage if isinstance(outage, AirlockError) else AirlockError(str(outage)) from None
                draft.problems.append(str(outage))
                break
            draft.calls.append(sample)
            if unusable := None if sample.outcome is CallOutcome.ANSWER else sample.reason or "it was refused":
                continue
            draft.written, draft.problems = sample.params or {}, await check(sample.params or {})
            if not draft.problems:
                break
        if draft.written is None:
            raise AirlockError(f"model {model.name} gave no draft in {self.rounds} rounds: {unusable}")
        return draft


def _read(text: str) -> ModelAnswer:
    if not isinstance(answer := json_in(text), dict) or not answer:
        raise Violation("it is not one JSON object")
    try:
        return ModelAnswer("", guarded(answer, "the answer"), "")
    except UnsafeValue as unsafe:
        raise Violation(str(unsafe)) from None

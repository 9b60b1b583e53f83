"""Asks for a draft, and sends it back with what is wrong, for a bounded number of rounds."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from airlock.contract.judgment import LanguageModel
from airlock.flow.deliberation import Outcome, Sample
from airlock.flow.errors import AirlockError
from airlock.flow.flow import Json
from airlock.flow.values import UnsafeValue, guarded
from airlock.learning.dry.models import Models
from airlock.learning.dry.recording import Untold
from airlock.models import prompts
from airlock.models.answers import Answer, Violation, json_in
from airlock.proposer import calls

_LEAST_MAX_TOKENS = 4_096
_PROBLEMS_TOLD = 20


@dataclass
class Draft:
    written: Json | None = None
    """The last answer that could be read."""
    problems: list[str] = field(default_factory=list)
    calls: list[Sample] = field(default_factory=list)


@dataclass(frozen=True)
class Drafter:
    models: Models
    model: LanguageModel
    rounds: int

    async def draft(self, instructions: str, task: Json, check: Callable[[Json], Awaitable[list[str]]]) -> Draft:
        """One call for each round, up to the first draft that `check` finds nothing wrong with."""
        spec, draft, unusable = self.model.spec, Draft(), None
        model = replace(
            self.model, spec=spec.model_copy(update={"max_tokens": max(spec.max_tokens, _LEAST_MAX_TOKENS)})
        )
        for number in range(1, self.rounds + 1):
            earlier = {"your_draft": draft.written, "mend_these": draft.problems[:_PROBLEMS_TOLD]}
            message = prompts.message(task | (earlier if draft.written else {}), violation=unusable)
            prompt = prompts.Prompt(prompts.Instructions(instructions, None, _read), message)
            try:
                sample = await self.models.call(model, prompt, calls.worst_case(model, prompt, number))
            except Untold as outage:
                if draft.written is None:
                    raise AirlockError(str(outage)) from None
                draft.problems.append(str(outage))
                break
            draft.calls.append(sample)
            if unusable := None if sample.outcome is Outcome.ANSWER else sample.reason or "it was refused":
                continue
            draft.written, draft.problems = sample.params or {}, await check(sample.params or {})
            if not draft.problems:
                break
        if draft.written is None:
            raise AirlockError(f"model {model.name} gave no draft in {self.rounds} rounds: {unusable}")
        return draft


def _read(text: str) -> Answer:
    if not isinstance(answer := json_in(text), dict) or not answer:
        raise Violation("it is not one JSON object")
    try:
        return Answer("", guarded(answer, "the answer"), "")
    except UnsafeValue as unsafe:
        raise Violation(str(unsafe)) from None

"""What models have said about a flow so far. It travels with the flow, so no hold or restart resets a limit."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct

from airlock.domain.status import Reason
from airlock.domain.valuation import Valuation


class CallOutcome(StrEnum):
    ANSWER = "answer"
    VIOLATION = "violation"
    """It answered, outside the contract."""
    REFUSAL = "refusal"
    LOST = "lost"
    """No answer came, and the call may have been billed. Without a count, its whole reservation is charged."""
    FAILED = "failed"
    """The server answered with an error, which costs nothing."""
    UNSENT = "unsent"


class Sample(Struct, frozen=True, omit_defaults=True, gc=False):
    """One call to a language model, or a Python model's result for one event."""

    model: str
    model_id: str
    prompt: str
    """The digest of the prompt's stable part."""
    round: int
    outcome: CallOutcome
    question: str | None = None
    """A rule's `ask`. The action is then yes or no."""
    action: str | None = None
    params: dict[str, Any] | None = None
    reason: str = ""
    """The model's own words or, if it gave no usable answer, what went wrong."""
    served_by: str | None = None
    """The model's version, as its server named it."""
    tokens: int = 0
    nano_usd: int = 0
    seconds: float = 0
    shared_from: str | None = None
    """The flow that asked the identical question, and paid for it."""
    check: str | None = None
    """The evidence that it was asked for."""
    subject: str | None = None
    step: int = 0
    """How many lookups it was shown."""
    confidence: float | None = None
    """A Python model's. What a language model says of its own is never read."""

    @property
    def slot(self) -> tuple[object, ...]:
        """Samples vote together only if one model gave them, in one round, on the same instructions."""
        return self.model, self.model_id, self.prompt, self.round, self.question, self.check, self.subject, self.step


class Lookup(Struct, frozen=True, omit_defaults=True, gc=False):
    """One step of an investigation: a model's call of a tool, and what came back."""

    model: str
    tool: str
    params: dict[str, Any]
    reason: str
    """The model's own words."""
    result: Any = None
    error: str | None = None
    seconds: float = 0
    spent: tuple[int, float, float] = (0, 0, 0)
    """The flow's tokens, dollars and seconds, up to the end of this step."""


class VerifierAnswer(Struct, frozen=True, gc=False):
    """A verifier's answer about one proposal."""

    check: str
    subject: str
    """A digest of the proposal and of how the check is written."""
    reason: Reason | None
    detail: str


class Cooling(Struct, frozen=True, gc=False):
    subject: str
    """A digest of the proposal that is cooling off."""
    since: datetime
    why: str


class Deliberation(Struct, frozen=True, omit_defaults=True, gc=False):
    position: int = 0
    """In the cascade."""
    rounds: int = 0
    forgiven: int = 0
    """Rounds whose result a breaker discarded. They no longer count as attempts, but their cost does."""
    violation: str | None = None
    """What to explain to the model that is asked again."""
    calls: int = 0
    """The number of the next call. Calls in the store from this one on are not yet among the samples."""
    samples: tuple[Sample, ...] = ()
    question: str | None = None
    """What the router is waiting to be told."""
    answers: tuple[tuple[str, bool], ...] = ()
    inquiry: str | None = None
    """The check for which the gate is waiting for a verifier's answer."""
    testimony: tuple[VerifierAnswer, ...] = ()
    lookups: tuple[Lookup, ...] = ()
    was_sent_back: bool = False
    valuation: Valuation | None = None
    cooling: Cooling | None = None

    @property
    def attempts(self) -> int:
        return self.rounds - self.forgiven

    def seconds(self, but: Sample | None = None) -> float:
        """A round takes as long as its slowest answer. Time spent queued, held or on an outage is not counted."""
        rounds: dict[object, float] = {}
        for each in self.samples:
            if each.outcome is not CallOutcome.LOST and not (but and each.slot == but.slot):
                rounds[each.slot] = max(rounds.get(each.slot, 0), each.seconds)
        return sum(rounds.values()) + sum(each.seconds for each in self.lookups)

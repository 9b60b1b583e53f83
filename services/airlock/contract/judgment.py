"""Models, the cascade through them, and the limits on one flow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from airlock.contract.examples import Examples
from airlock.contract.prices import Price, StatedPrice, listed_price
from airlock.contract.secrets import Address
from airlock.contract.spec import BudgetSpec
from airlock.contract.tenant_spec import ModelSpec
from airlock.flow.deliberation import Deliberation
from airlock.flow.status import Reason, Refusal

_OWN_API = {
    "openai": ("https://api.openai.com/v1", "${OPENAI_API_KEY}"),
    "anthropic": ("https://api.anthropic.com", "${ANTHROPIC_API_KEY}"),
}
_ANTHROPIC_CACHE_WRITE = 1.25

# Unknown evidence and a required approval would stand whatever another model said.
_BY_EVIDENCE = {Reason.FACT_VIOLATION, Reason.EVIDENCE_CONFLICT, Reason.COMPRESSION_DRIFT}
_WORTH_ANOTHER_MODEL = {
    *(Reason.CONTRACT_VIOLATION, Reason.DISAGREEMENT, Reason.MODEL_REFUSED, Reason.UNROUTED),
    *_BY_EVIDENCE,
}


@dataclass(frozen=True)
class LocalClassifier:
    name: str
    embedder: Address


@dataclass(frozen=True)
class LanguageModel:
    name: str
    spec: ModelSpec
    model: Address
    base_url: Address
    api_key: Address
    price: Price | None


Model = LocalClassifier | LanguageModel


def model_of(name: str, spec: ModelSpec, address: Callable[[str], Address]) -> Model:
    if spec.provider == "classifier":
        return LocalClassifier(name, address(spec.model))
    # The provider's own key goes only to the provider's own API, never to a server that a contract names.
    base_url, api_key = (spec.base_url, "none") if spec.base_url else _OWN_API[spec.provider]
    price: Price | None
    if stated := spec.usd_per_million:
        write = stated.input * (_ANTHROPIC_CACHE_WRITE if spec.provider == "anthropic" else 1)
        read = stated.input if stated.cache_read is None else stated.cache_read
        price = StatedPrice(
            stated.input, stated.output, read, write if stated.cache_write is None else stated.cache_write
        )
    else:
        price = listed_price(spec.provider, spec.model, base_url)
    api_key = spec.api_key or api_key
    return LanguageModel(name, spec, Address(spec.model, None), Address(base_url, None), Address(api_key, None), price)


@dataclass(frozen=True)
class Leash:
    """The limits on one flow's use of models, whether for a proposal or for a rule's `ask`."""

    samples: int
    budget: BudgetSpec
    share_for: float | None
    """Seconds for which an identical question gets the same answer."""


@dataclass(frozen=True)
class Judgment:
    models: tuple[Model, ...]
    actions: tuple[str, ...]
    plain_actions: tuple[str, ...]
    """Those that need no parameters, which are all that a classifier can propose."""
    examples: Examples | None
    max_error: float
    sends_back: bool = False
    only_scores: bool = False
    """Other scores must not get round a veto or a constraint, so those go to a person and to no other model."""

    @property
    def is_external(self) -> bool:
        """The user's own agent proposes, in the event."""
        return not self.models

    @cached_property
    def cascade(self) -> str | None:
        """Its models as reports name them."""
        ids = (each.model if isinstance(each, LanguageModel) else each.embedder for each in self.models)
        return ", ".join(f"{each.name} ({id.written})" for each, id in zip(self.models, ids, strict=True)) or None

    def can_propose(self, action: str) -> bool:
        if self.is_external or any(isinstance(model, LanguageModel) for model in self.models):
            return action in self.actions
        return action in self.plain_actions and self.examples is not None and action in self.examples.actions

    def model_at(self, deliberation: Deliberation) -> Model:
        return self.models[min(deliberation.position, len(self.models) - 1)]

    def after(self, refusal: Refusal, deliberation: Deliberation, leash: Leash) -> Deliberation | None:
        """The retry governor: where a round that came to nothing leads. None is a person."""
        if (
            self.is_external
            or deliberation.attempts >= leash.budget.attempts
            or refusal.reason not in _WORTH_ANOTHER_MODEL
            or (self.only_scores and refusal.reason in _BY_EVIDENCE)
        ):
            return None
        if deliberation.position + 1 < len(self.models):
            return replace(deliberation, position=deliberation.position + 1, violation=None)
        # Asking the same model until it agrees with itself, or with the evidence, would only be fishing.
        if refusal.reason is Reason.CONTRACT_VIOLATION:
            return replace(deliberation, violation=refusal.detail)
        return None

    def sent_back(self, refusal: Refusal, told: str, deliberation: Deliberation, leash: Leash) -> Deliberation | None:
        """The one more round that the last language model may have, once the evidence has refused its proposal."""
        is_due = self.sends_back and refusal.reason in _BY_EVIDENCE and not deliberation.was_sent_back
        if not is_due or self.is_external or deliberation.attempts >= leash.budget.attempts:
            return None
        is_able = isinstance(self.model_at(deliberation), LanguageModel)
        return replace(deliberation, violation=told, was_sent_back=True) if is_able else None

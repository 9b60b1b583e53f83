"""Evidence that a person may overrule: `conflicts_with`, `agrees_with` and `reconstruct`."""

from dataclasses import dataclass
from functools import cached_property

from airlock.contract.cel.expression import Expression
from airlock.contract.examples import Examples
from airlock.contract.judgment import Judgment, LanguageModel, LocalClassifier
from airlock.contract.phrases import PhraseIndex, Says
from airlock.contract.secrets import Address
from airlock.flow.status import Decider


@dataclass(frozen=True)
class Sceptic:
    """Sees the event and the proposal, and answers yes or no."""

    model: LanguageModel
    question: str


@dataclass(frozen=True)
class SecondModel:
    """Sees the event and not the proposal, and names an action."""

    model: LanguageModel


@dataclass(frozen=True)
class MeaningClassifier:
    model: LocalClassifier
    judgment: Judgment


@dataclass(frozen=True)
class WordingClassifier:
    examples: Examples


@dataclass(frozen=True)
class Reconstructor:
    """Sees the proposal and not the event, and says what request it would answer."""

    model: LanguageModel
    embedder: Address
    min_similarity: float


Witness = Sceptic | SecondModel | MeaningClassifier | WordingClassifier | Reconstructor
"""Who the gate has the proposer ask, since it calls no model itself."""


@dataclass(frozen=True)
class Signal:
    """It stands against a proposal if `says` and `when` hold, and the witness is against it too."""

    name: str
    proposed_by: frozenset[Decider]
    recipe: str
    """A digest of how it is written. What a witness said under another recipe does not count."""
    says: Says | None = None
    when: Expression | None = None
    witness: Witness | None = None

    @cached_property
    def phrases(self) -> PhraseIndex:
        return PhraseIndex([self.says] if self.says else [])

    @property
    def model(self) -> LanguageModel | None:
        return self.witness.model if isinstance(self.witness, Sceptic | SecondModel | Reconstructor) else None

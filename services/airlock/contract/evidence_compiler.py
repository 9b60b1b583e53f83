"""Compiles an agent's `evidence`."""

from typing import NamedTuple

from airlock.contract.cel.expression import Expression
from airlock.contract.document import Place
from airlock.contract.evidence import (
    MeaningClassifier,
    Reconstructor,
    Sceptic,
    SecondModel,
    Signal,
    Witness,
    WordingClassifier,
)
from airlock.contract.judgment import Judgment, LanguageModel
from airlock.contract.judgment_compiler import JudgmentCompiler
from airlock.contract.secrets import Address
from airlock.contract.spec import AgreementSpec, EvidenceSpec, ReconstructSpec
from airlock.contract.tenant_spec import DEFAULT_EMBEDDER
from airlock.contract.vocabulary import Vocabulary
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Decider

# The gate's order. Within conflicts_with, what needs no model comes first.
_ORDER = {type(None): 0, Sceptic: 1, WordingClassifier: 2, MeaningClassifier: 2, SecondModel: 2, Reconstructor: 3}


class Evidence(NamedTuple):
    """What applies to one action, in the order in which the gate asks."""

    requires: dict[str, Expression]
    signals: list[Signal]


class EvidenceCompiler:
    def __init__(self, words: Vocabulary, judging: JudgmentCompiler) -> None:
        self._words = words
        self._judging = judging

    def by_action(self) -> dict[str, Evidence]:
        words = self._words
        evidence = {action: Evidence({}, []) for action in words.spec.actions}
        for position, spec in enumerate(words.spec.evidence):
            place = ("evidence", position)
            actions = words.chosen_actions(place, spec.actions)
            if spec.require is not None:
                require = words.shared_by((*place, "require"), spec.name, spec.require, actions, "boolean")
                for action in actions:
                    evidence[action].requires[spec.name] = require
            else:
                signal = self._signal(place, spec, actions)
                for action in actions:
                    evidence[action].signals.append(signal)
        for each in evidence.values():
            each.signals.sort(key=lambda signal: _ORDER[type(signal.witness)])
        return evidence

    def _signal(self, place: Place, spec: EvidenceSpec, actions: tuple[str, ...]) -> Signal:
        words, says, when = self._words, None, None
        witness: Witness | None = None
        if conflict := spec.conflicts_with:
            place = (*place, "conflicts_with")
            says = words.says((*place, "says"), conflict.says)
            if conflict.when is not None:
                when = words.shared_by((*place, "when"), spec.name, conflict.when, actions, "boolean")
            if conflict.ask and (model := self._judging.witness(place, "ask", conflict.model)):
                witness = Sceptic(model, conflict.ask)
        elif spec.agrees_with:
            witness = self._second_opinion((*place, "agrees_with"), spec.agrees_with, actions)
        elif spec.reconstruct:
            witness = self._reconstructor((*place, "reconstruct"), spec.reconstruct)
        recipe = digest(canonical([spec.model_dump(exclude={"actions", "proposed_by"}), _version_of(witness)]))
        return Signal(spec.name, frozenset(map(Decider, spec.proposed_by)), recipe, says, when, witness)

    def _second_opinion(self, place: Place, spec: AgreementSpec, actions: tuple[str, ...]) -> Witness | None:
        words, judgment = self._words, self._words.spec.judgment
        if judgment and spec.model in judgment.models:
            words.refuse(place, f"{spec.model} proposes for this agent, so it would only agree with itself")
        model = None if spec.model is None else self._judging.model(place, spec.model)
        if isinstance(model, LanguageModel):
            if spec.examples is not None:
                words.refuse(place, f"{spec.model} is a language model, which is shown no examples here")
            return SecondModel(model)
        if spec.model is not None and model is None:
            return None
        file = spec.examples or (judgment.examples if judgment else None)
        examples = self._judging.examples(place, file, to_train=True)
        if examples is None:
            return None
        if unseen := [action for action in actions if action not in examples.actions]:
            words.refuse(place, f"no example is of {unseen[0]}, so it could never agree; add some, or list its actions")
        if model is None:
            return WordingClassifier(examples)
        every = tuple(words.spec.actions)
        return MeaningClassifier(model, Judgment((model,), every, every, examples, spec.max_error))

    def _reconstructor(self, place: Place, spec: ReconstructSpec) -> Witness | None:
        embedder = Address(DEFAULT_EMBEDDER, None)
        if spec.embedder is not None:
            named = self._judging.model((*place, "embedder"), spec.embedder)
            if isinstance(named, LanguageModel):
                self._words.refuse((*place, "embedder"), f"embedder takes a classifier, and {spec.embedder} is none")
            elif named:
                embedder = named.embedder
        model = self._judging.witness(place, "reconstruct", spec.model)
        return Reconstructor(model, embedder, spec.min_similarity) if model else None


def _version_of(witness: Witness | None) -> object:
    match witness:
        case Sceptic(model) | SecondModel(model) | Reconstructor(model):
            return model.name, model.model.written
        case WordingClassifier(examples):
            return examples.digest
        case MeaningClassifier(classifier, judgment):
            return classifier.embedder.written, judgment.examples and judgment.examples.digest
    return None

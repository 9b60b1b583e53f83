"""Finds the model and the examples that `judgment`, `evidence` or a rule's `ask` refers to."""

from collections.abc import Sequence
from dataclasses import dataclass

from airlock.contract.examples import Examples, read_examples
from airlock.contract.files.document import Place
from airlock.contract.problems import ContractError
from airlock.contract.symbols import UNROUTED, Symbols
from airlock.contract.tenant_keys.models import LanguageModel, LocalClassifier, Model, PythonModel


@dataclass(frozen=True)
class ModelChooser:
    symbols: Symbols
    cascade: Sequence[str]
    """The names under `judgment.models`."""
    needs_prices: bool

    @property
    def language_models(self) -> list[str]:
        return [name for name, model in self.symbols.tenant.models.items() if isinstance(model, LanguageModel)]

    def model(self, place: Place, name: str) -> Model | None:
        if not self.symbols.known(place, "model", name, self.symbols.tenant.models):
            return None
        model = self.symbols.tenant.models[name]
        if isinstance(model, LanguageModel) and model.price is None and self.needs_prices:
            message = f"a budget in dollars needs a price for {name}, and none is known; give it usd_per_million"
            self.symbols.refuse(place, message)
        return model

    def answerer(self, place: Place) -> LanguageModel | None:
        """The model that answers `ask`: the first language model of the cascade, else the tenant's only one."""
        return self._default(place, "ask needs a language model; name one under judgment.models", 0)

    def verifier(self, place: Place, key: str, name: str | None) -> LanguageModel | None:
        """The model that is named, else the only one that does not propose, else the last that does."""
        others = [each for each in self.language_models if each not in self.cascade]
        name = others[0] if name is None and len(others) == 1 else name
        if name is None:
            return self._default(place, f"{key} needs a language model; name one with `model`", -1)
        if isinstance(model := self.model(place, name), LocalClassifier | PythonModel):
            kind = "a classifier" if isinstance(model, LocalClassifier) else "a Python function"
            self.symbols.refuse(place, f"{key} needs a language model, and {name} is {kind}")
            return None
        return model

    def _default(self, place: Place, message: str, position: int) -> LanguageModel | None:
        chosen = [name for name in self.cascade if name in self.language_models]
        if not chosen and len(self.language_models) != 1:
            self.symbols.refuse(place, message)
            return None
        model = self.model(place, (chosen or self.language_models)[position])
        return model if isinstance(model, LanguageModel) else None

    def examples(self, place: Place, file: str | None, *, to_train: bool) -> Examples | None:
        symbols = self.symbols
        try:
            examples = None if file is None else read_examples(symbols.tenant.files, file, [*symbols.actions, UNROUTED])
        except OSError as error:
            symbols.refuse(place, f"cannot read {file}: {error.strerror}")
        except ContractError as error:
            symbols.diagnostics.found += error.problems
        else:
            if to_train and not (examples and examples.can_train()):
                symbols.refuse(place, "a classifier needs examples: several each, of two or more actions")
            return examples
        return None

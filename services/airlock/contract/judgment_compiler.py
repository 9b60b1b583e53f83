"""Compiles the parts of an agent's file that involve models: `judgment`, and who is asked what."""

from collections.abc import Callable, Collection, Mapping

from airlock.contract.complaints import Complaints
from airlock.contract.document import Place
from airlock.contract.examples import Examples
from airlock.contract.fields import Field, object_of
from airlock.contract.judgment import Judgment, LanguageModel, Leash, LocalClassifier, Model
from airlock.contract.problems import ContractError
from airlock.contract.spec import UNROUTED, AgentSpec, BudgetSpec, JudgmentSpec


class JudgmentCompiler:
    def __init__(
        self,
        spec: AgentSpec,
        models: Mapping[str, Model],
        has_day_budget: bool,
        examples: Callable[[str, Collection[str]], Examples],
        complaints: Complaints,
    ) -> None:
        self._spec = spec
        self._models = models
        self._has_money_budget = has_day_budget or (spec.judgment is not None and spec.judgment.budget.usd is not None)
        self._read_examples = examples
        self._complaints = complaints

    def leash(self) -> Leash:
        spec = self._spec.judgment or JudgmentSpec.model_construct(budget=BudgetSpec())
        return Leash(spec.samples, spec.budget, spec.share_answers.total_seconds() if spec.share_answers else None)

    def judgment(self, actions: tuple[str, ...]) -> Judgment | None:
        if (spec := self._spec.judgment) is None:
            return None
        named = [self.model(("judgment", "models", position), name) for position, name in enumerate(spec.models)]
        models = tuple(model for model in named if model)
        if self._spec.values:
            for position in (n for n, model in enumerate(named) if isinstance(model, LocalClassifier)):
                self._complaints.add(("judgment", "models", position), "a classifier cannot score criteria")
        elif any(isinstance(model, LanguageModel) for model in models):
            for action in actions:
                for name, field in self._spec.actions[action].asked.items():
                    self._check_closed(("actions", action, "params", name), field)
            for tool, written in self._spec.tools.items():
                for name, field in written.params.items():
                    self._check_closed(("tools", tool, "params", name), field)
        to_train = any(isinstance(model, LocalClassifier) for model in models)
        examples = self.examples(("judgment", "examples"), spec.examples, to_train=to_train)
        plain = tuple(action for action in actions if not object_of(self._spec.actions[action].asked).needed())
        return Judgment(models, actions, plain, examples, spec.max_error, spec.send_back, bool(self._spec.values))

    def answerer(self) -> LanguageModel | None:
        """The model that answers `ask`: the first language model of the cascade, else the tenant's only one."""
        asking = [("rules", position, "ask") for position, rule in enumerate(self._spec.rules) if rule.ask]
        return (
            self._unnamed(asking[0], "ask needs a language model; name one under judgment.models", 0)
            if asking
            else None
        )

    def witness(self, place: Place, key: str, name: str | None) -> LanguageModel | None:
        """The model that is named, else the only one that does not propose, else the last that does."""
        cascade = self._spec.judgment.models if self._spec.judgment else ()
        others = [n for n, model in self._models.items() if isinstance(model, LanguageModel) and n not in cascade]
        name = others[0] if name is None and len(others) == 1 else name
        if name is None:
            return self._unnamed(place, f"{key} needs a language model; name one with `model`", -1)
        if isinstance(model := self.model(place, name), LocalClassifier):
            self._complaints.add(place, f"{key} needs a language model, and {name} is a classifier")
            return None
        return model

    def reads_text(self, name: str | None) -> bool:
        """Whether the second opinion of this name reads `text_field`, and not the whole event."""
        return not isinstance(self._models.get(name or ""), LanguageModel)

    def _unnamed(self, place: Place, complaint: str, position: int) -> LanguageModel | None:
        able = [name for name, model in self._models.items() if isinstance(model, LanguageModel)]
        chosen = [name for name in (self._spec.judgment.models if self._spec.judgment else ()) if name in able]
        if not chosen and len(able) != 1:
            self._complaints.add(place, complaint)
            return None
        model = self.model(place, (chosen or able)[position])
        return model if isinstance(model, LanguageModel) else None

    def model(self, place: Place, name: str) -> Model | None:
        if not self._complaints.known(place, "model", name, self._models):
            return None
        model = self._models[name]
        if isinstance(model, LanguageModel) and model.price is None and self._has_money_budget:
            message = f"a budget in dollars needs a price for {name}, and none is known; give it usd_per_million"
            self._complaints.add(place, message)
        return model

    def _check_closed(self, place: Place, field: Field) -> None:
        """Structured output has no way to ask for "anything"."""
        if field.type is None and field.enum is None and field.const is None:
            self._complaints.add(place, f"a model may be asked for {place[-1]}, so it needs a type")
        elif field.type == "object" and field.properties is None:
            self._complaints.add(place, f"a model may be asked for {place[-1]}, so it needs properties")
        elif field.type == "array":
            self._check_closed((*place, "items"), field.items or Field())
        for name, each in (field.properties or {}).items():
            self._check_closed((*place, "properties", name), each)

    def examples(self, place: Place, file: str | None, *, to_train: bool) -> Examples | None:
        examples = None
        try:
            if file is not None:
                examples = self._read_examples(file, [*self._spec.actions, UNROUTED])
        except OSError as error:
            self._complaints.add(place, f"cannot read {file}: {error.strerror}")
        except ContractError as error:
            self._complaints.found += error.problems
        else:
            if to_train and not (examples and examples.can_train()):
                self._complaints.add(place, "a classifier needs examples: several each, of two or more actions")
        return examples

"""The keys of an agent's file, as they are written."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt, model_validator

from airlock.contract.fields import Field
from airlock.contract.keys import Cel, Dollars, Duration, Keys, Label, Number, OneOrMore
from airlock.contract.monitor_spec import MonitorSpec
from airlock.contract.run_spec import PathSpec, RunSpec, SourceSpec
from airlock.contract.value_spec import ValuesSpec
from airlock.contract.workflow_spec import WorkflowSpec

UNROUTED = "unrouted"
"""The action that every agent has: ask a person."""

PROPOSAL = "proposal"
"""Where an event brings the proposal of a user's own agent."""

_NOT_EMPTY = pydantic.Field(min_length=1)
Names = Annotated[list[str], _NOT_EMPTY]
ErrorRate = Annotated[float, pydantic.Field(gt=0, lt=1)]


class GetSpec(PathSpec):
    pick: str | None = None


class ReadSpec(SourceSpec):
    """What a fact and a tool share."""

    http: GetSpec | None = None
    many: Annotated[int, pydantic.Field(ge=1, le=10_000)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        self.one_of("sql", "http")
        self.only_with("sql", "database", "with")
        return self


class FactSpec(ReadSpec):
    optional: bool = False
    private: bool | list[str] = False


class ToolSpec(ReadSpec):
    description: str = ""
    params: dict[str, Field] = {}
    private: list[str] = []
    max_bytes: int = pydantic.Field(default=4 * 1024, ge=2, le=16 * 1024)


class UndoSpec(Keys):
    action: str
    params: dict[str, Cel] = {}

    short_forms = ("string",)

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, written: Any) -> Any:
        return {"action": written} if isinstance(written, str) else written


class CoolingSpec(Keys):
    period: Duration
    when: Cel = "true"


class ActionSpec(Keys):
    description: str = ""
    owner: Label | None = None
    stakes: Cel | None = None
    undo: UndoSpec | None = None
    params: dict[str, Field] = {}
    needs_approval: Cel | None = None
    cooling_off: CoolingSpec | None = None
    once_per: Cel | None = None
    within: Duration | None = None
    run: RunSpec | None = None
    verify: Cel | None = None

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        self.only_with("once_per", "within")
        if self.verify is not None and (self.run is None or self.run.agent or self.run.workflow):
            raise ValueError("verify needs a run that acts on something outside Airlock")
        return self

    @property
    def asked(self) -> dict[str, Field]:
        """The parameters that a proposal brings."""
        return {name: field for name, field in self.params.items() if field.value is None}


class SaysSpec(Keys):
    any: Names = []
    all: Names = []
    none: Names = []

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give it any, all or none")
        return self


class ConditionSpec(Keys):
    when: Cel | None = None
    says: SaysSpec | None = None
    ask: Annotated[str, _NOT_EMPTY] | None = None


class RuleSpec(ConditionSpec):
    name: Label
    action: str
    params: dict[str, Cel] = {}


class BudgetSpec(Keys):
    attempts: int = pydantic.Field(default=3, ge=1, le=10)
    steps: int = pydantic.Field(default=8, ge=1, le=25)
    tokens: PositiveInt | None = None
    usd: Dollars | None = None
    seconds: PositiveFloat | None = None


class JudgmentSpec(Keys):
    models: Names = []
    external: bool = False
    actions: Names | None = None
    samples: int = pydantic.Field(default=3, ge=1, le=15)
    budget: BudgetSpec = BudgetSpec()
    send_back: bool = False
    share_answers: Duration | None = None
    examples: str | None = None
    max_error: ErrorRate = 0.02

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.models) == self.external:
            raise ValueError("give it either models or external: true")
        return self


class ConflictSpec(ConditionSpec):
    model: str | None = None

    short_forms = ("string", "boolean")

    @model_validator(mode="before")
    @classmethod
    def _bare_expression(cls, written: Any) -> Any:
        return {"when": written} if isinstance(written, str | bool) else written

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if self.when is None and not (self.says or self.ask):
            raise ValueError("give it when, says or ask")
        self.only_with("ask", "model")
        return self


class WitnessSpec(Keys):
    model: str | None = None

    short_forms = ("string", "boolean")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, written: Any) -> Any:
        if written is False:
            raise ValueError("false would check nothing; remove this evidence instead")
        return {} if written is True else {"model": written} if isinstance(written, str) else written


class AgreementSpec(WitnessSpec):
    examples: str | None = None
    max_error: ErrorRate = 0.02

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        self.only_with("model", "max_error")
        return self


class ReconstructSpec(WitnessSpec):
    embedder: str | None = None
    min_similarity: float = pydantic.Field(default=0.25, gt=0, lt=1)


class EvidenceSpec(Keys):
    name: Label
    actions: Names | None = None
    proposed_by: Annotated[list[Literal["rule", "model"]], _NOT_EMPTY] = ["rule", "model"]
    require: Cel | None = None
    conflicts_with: ConflictSpec | None = None
    agrees_with: AgreementSpec | None = None
    reconstruct: ReconstructSpec | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        self.one_of("require", "conflicts_with", "agrees_with", "reconstruct")
        if self.require is not None and "proposed_by" in self.model_fields_set:
            raise ValueError("a require binds everyone, so it takes no proposed_by")
        return self


class CapSpec(Keys):
    name: Label
    actions: Names | None = None
    sum: str | None = None
    at_most: Annotated[Number, pydantic.Field(ge=0)]
    per: Duration
    by: OneOrMore = []


class AgentSpec(Keys):
    extends: str | None = None
    mission: str = ""
    owner: Label | None = None
    stakes: Cel | None = None
    mode: Literal["live", "approve_all", "shadow"] = "live"
    handles: Names = []
    event: dict[str, Field] = {}
    text_field: Annotated[OneOrMore, _NOT_EMPTY] = ["text"]
    facts: dict[Label, FactSpec] = {}
    tools: dict[Label, ToolSpec] = {}
    actions: Annotated[dict[Label, ActionSpec], _NOT_EMPTY]
    workflows: dict[Label, WorkflowSpec] = {}
    rules: list[RuleSpec] = []
    judgment: JudgmentSpec | None = None
    values: ValuesSpec | None = None
    evidence: list[EvidenceSpec] = []
    valid_for: Duration = timedelta(hours=24)
    max_age: Duration | None = None
    monitors: list[MonitorSpec] = []
    caps: list[CapSpec] = []

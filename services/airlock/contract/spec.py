"""The keys of tenant.yaml and of an agent's file, as they are written."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from airlock.contract.fields import Field
from airlock.contract.keys import Cel, Duration, Keys, Label, OneOrMore

UNROUTED = "unrouted"
"""The action that every agent has: ask a person."""

_NOT_EMPTY = pydantic.Field(min_length=1)
Names = Annotated[list[str], _NOT_EMPTY]


class PriceSpec(Keys):
    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSpec(Keys):
    provider: Literal["openai", "anthropic", "classifier"]
    model: str = "Xenova/all-MiniLM-L6-v2"
    base_url: str | None = None
    api_key: str | None = pydantic.Field(default=None, repr=False)
    max_tokens: PositiveInt = 512
    max_tokens_as: Literal["max_tokens", "max_completion_tokens"] | None = None
    usd_per_million: PriceSpec | None = None
    temperature: NonNegativeFloat | None = None
    structured_output: bool = True
    timeout: Duration = timedelta(minutes=2)
    concurrency: int = pydantic.Field(default=200, ge=1, le=1_000)
    requests_per_minute: PositiveInt | None = None

    @model_validator(mode="after")
    def _keys_fit_the_provider(self) -> Self:
        given = self.model_fields_set
        stray = {"classifier": given - {"provider", "model"}, "anthropic": given & {"max_tokens_as"}}
        if unusable := stray.get(self.provider):
            raise ValueError(f"{min(unusable)} has no meaning for the provider {self.provider}")
        if self.provider != "classifier" and "model" not in given:
            raise ValueError("missing key model")
        if self.base_url is not None and not self.base_url.startswith(("http://", "https://", "${")):
            raise ValueError("base_url must start with http:// or https://")
        return self


Dollars = Annotated[float, pydantic.Field(ge=0, le=1e9)]


class DayBudgetSpec(Keys):
    usd_per_day: Dollars


class DatabaseSpec(Keys):
    read: str | None = None
    write: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_url_serves_both(cls, written: Any) -> Any:
        return {"read": written, "write": written} if isinstance(written, str) else written


class TenantSpec(Keys):
    not_built = ("connections", "sources", "reviews")

    models: dict[Label, ModelSpec] = {}
    databases: dict[Label, DatabaseSpec] = {}
    budget: DayBudgetSpec | None = None


class SqlSpec(Keys):
    database: str
    sql: str
    bind: dict[str, Cel] = pydantic.Field(default={}, alias="with")


class FactSpec(SqlSpec):
    not_built = ("http", "many")

    optional: bool = False
    private: bool | list[str] = False


class RunSpec(SqlSpec):
    not_built = (
        *("webhook", "secret", "idempotent", "timeout", "http"),
        *("topic", "python", "agent", "for_each", "workflow"),
    )


class ActionSpec(Keys):
    not_built = ("within", "verify", "undo", "owner")

    description: str = ""
    params: dict[str, Field] = {}
    needs_approval: Cel | None = None
    once_per: Cel | None = None
    run: RunSpec | None = None


class SaysSpec(Keys):
    any: Names = []
    all: Names = []
    none: Names = []

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give it any, all or none")
        return self


class RuleSpec(Keys):
    name: Label
    when: Cel | None = None
    says: SaysSpec | None = None
    ask: Annotated[str, _NOT_EMPTY] | None = None
    action: str
    params: dict[str, Cel] = {}


class BudgetSpec(Keys):
    attempts: int = pydantic.Field(default=3, ge=1, le=10)
    tokens: PositiveInt | None = None
    usd: Dollars | None = None
    seconds: PositiveFloat | None = None


class JudgmentSpec(Keys):
    not_built = ("external",)

    models: Names
    actions: Names | None = None
    samples: int = pydantic.Field(default=3, ge=1, le=15)
    budget: BudgetSpec = BudgetSpec()
    share_answers: Duration | None = None
    examples: str | None = None
    max_error: float = pydantic.Field(default=0.02, gt=0, lt=1)


class EvidenceSpec(Keys):
    not_built = ("conflicts_with", "agrees_with", "reconstruct")

    name: Label
    actions: Names | None = None
    require: Cel


class MonitorSpec(Keys):
    not_built = ("sum", "count", "quantile", "share", "sql", "where", "by")

    name: Label
    actions: Names | None = None
    average: str
    above: float | None = None
    below: float | None = None
    window: Duration
    min_decisions: PositiveInt = 1

    @model_validator(mode="after")
    def _has_a_threshold(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("give it above or below")
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError("below is not less than above, so every value would trip it")
        return self


class AgentSpec(Keys):
    not_built = ("owner", "max_age", "caps", "extends")

    mission: str = ""
    mode: Literal["live", "approve_all", "shadow"] = "live"
    handles: Names
    event: dict[str, Field] = {}
    text_field: Annotated[OneOrMore, _NOT_EMPTY] = ["text"]
    facts: dict[Label, FactSpec] = {}
    actions: Annotated[dict[Label, ActionSpec], _NOT_EMPTY]
    rules: list[RuleSpec] = []
    judgment: JudgmentSpec | None = None
    evidence: list[EvidenceSpec] = []
    valid_for: Duration = timedelta(hours=24)
    monitors: list[MonitorSpec] = []

    @field_validator("mode")
    @classmethod
    def _built(cls, mode: str) -> str:
        if mode != "live":
            raise ValueError(f"{mode} is not built yet; this release has live")
        return mode

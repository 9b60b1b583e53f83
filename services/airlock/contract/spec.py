"""The keys of tenant.yaml and of an agent's file, as they are written."""

from datetime import timedelta
from typing import Annotated, Any, Self

import pydantic
from pydantic import PositiveInt, field_validator, model_validator

from airlock.contract.fields import Field
from airlock.contract.keys import Cel, Duration, Keys, Label, OneOrMore

UNROUTED = "unrouted"
"""The action that every agent has: ask a person."""

_NOT_EMPTY = pydantic.Field(min_length=1)
Names = Annotated[list[str], _NOT_EMPTY]


def _only(built: str, written: str, later: tuple[str, ...]) -> str:
    if written in later:
        raise ValueError(f"{written} is not built yet; this release has {built}")
    if written != built:
        raise ValueError(f"{written!r} is unknown; this release has {built}")
    return written


class ModelSpec(Keys):
    not_built = ("base_url", "api_key", "max_tokens", "usd_per_million")

    provider: str
    model: str = "Xenova/all-MiniLM-L6-v2"

    @field_validator("provider")
    @classmethod
    def _built(cls, provider: str) -> str:
        return _only("classifier", provider, later=("openai", "anthropic"))


class DatabaseSpec(Keys):
    read: str | None = None
    write: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_url_serves_both(cls, written: Any) -> Any:
        return {"read": written, "write": written} if isinstance(written, str) else written


class TenantSpec(Keys):
    not_built = ("connections", "sources", "reviews", "budget")

    models: dict[Label, ModelSpec] = {}
    databases: dict[Label, DatabaseSpec] = {}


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
    not_built = ("ask",)

    name: Label
    when: Cel | None = None
    says: SaysSpec | None = None
    action: str
    params: dict[str, Cel] = {}


class JudgmentSpec(Keys):
    not_built = ("external", "samples", "budget")

    models: Names
    actions: Names | None = None
    examples: str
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
    mode: str = "live"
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
        return _only("live", mode, later=("approve_all", "shadow"))

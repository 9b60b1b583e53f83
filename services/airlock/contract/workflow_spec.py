"""The keys of a workflow, as they are written."""

from typing import Annotated, Any, Self

import pydantic
from pydantic import BeforeValidator, model_validator

from airlock.contract.keys import Cel, Keys, Label

END = "end"
MAX_STEPS = 20


class StepCallSpec(Keys):
    tool: str | None = None
    action: str | None = None
    params: dict[str, Cel] = {}

    @model_validator(mode="after")
    def _calls_one_thing(self) -> Self:
        self.one_of("tool", "action")
        return self


class EdgeSpec(Keys):
    when: Cel | None = None
    to: str


def _bare_name(written: Any) -> Any:
    return [{"to": written}] if isinstance(written, str) else written


class StepSpec(StepCallSpec):
    name: Label
    expect: Cel | None = None
    needs_approval: Cel | None = None
    retries: int = pydantic.Field(default=0, ge=0, le=3)
    fallback: StepCallSpec | None = None
    next: Annotated[list[EdgeSpec], BeforeValidator(_bare_name, json_schema_input_type=str | list[EdgeSpec])] = []

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        self.only_with("tool", "expect")
        self.only_with("action", "needs_approval", "retries")
        if self.fallback and (self.fallback.tool is None) != (self.tool is None):
            raise ValueError("a fallback stands in for its step, so both are tools or both are actions")
        if self.next and [edge.when is None for edge in self.next] != [False] * (len(self.next) - 1) + [True]:
            raise ValueError("under next, each edge but the last takes a when, and the last takes none")
        return self


class WorkflowSpec(Keys):
    when: Cel | None = None
    steps: Annotated[list[StepSpec], pydantic.Field(min_length=1, max_length=MAX_STEPS)]
    success: Cel

"""The keys of an agent's `values`, as they are written."""

from typing import Annotated, Self

import pydantic

from airlock.contract.keys import Cel, Keys, Label
from airlock.flow.valuation import TOP_SCORE


class OptionsSpec(Keys):
    source: str = pydantic.Field(alias="from")
    id: str = "id"
    param: str | None = None


class CriterionSpec(Keys):
    description: str = ""
    weight: Cel = "1"
    signal_only: bool = False


class ProposingSpec(Keys):
    action: str
    params: dict[str, Cel] = {}


class BandSpec(ProposingSpec):
    min_score: Annotated[float, pydantic.Field(ge=0, le=TOP_SCORE)] | None = None
    declines: bool = False

    @pydantic.model_validator(mode="after")
    def _is_for_or_against(self) -> Self:
        if self.declines == (self.min_score is not None):
            raise ValueError(
                "give either a min_score (0 for any), and constraints and vetoes bind it, "
                "or `declines: true`, and they do not"
            )
        return self


class ValuesSpec(Keys):
    objective: Annotated[str, pydantic.Field(min_length=1)]
    options: OptionsSpec | None = None
    criteria: Annotated[dict[Label, CriterionSpec], pydantic.Field(min_length=1, max_length=20)]
    constraints: dict[Label, Cel] = {}
    vetoes: dict[Label, str] = {}
    prohibited: list[str] = []
    then: Annotated[list[BandSpec], pydantic.Field(min_length=1)]
    if_missing: ProposingSpec | None = None

"""A value function: what a model scores, and what code makes of its scores."""

from collections.abc import Mapping
from dataclasses import dataclass

from airlock.contract.cel.expression import Expression
from airlock.contract.value_spec import ValuesSpec


@dataclass(frozen=True)
class Options:
    path: tuple[str, ...]
    """To their list, in what a model is shown."""
    id: str
    param: str
    """The parameter by which an action names one. No action need have it."""


@dataclass(frozen=True)
class Band:
    """What is proposed when the best score reaches `min_score`. With none, it is not in favour of any option."""

    min_score: float | None
    action: str
    params: Mapping[str, Expression]
    private_params: frozenset[str]
    picks: bool

    @property
    def ranks(self) -> bool:
        return any(
            path in (("valuation",), ("valuation", "ranking")) for e in self.params.values() for path in e.wholes
        )


@dataclass(frozen=True)
class Values:
    spec: ValuesSpec
    options: Options | None
    weights: Mapping[str, Expression]
    constraints: Mapping[str, Expression]
    bands: tuple[Band, ...]
    """The highest first."""
    if_missing: Band | None

    @property
    def reasons(self) -> list[str]:
        """All that may be stated as the reason for a decision."""
        return [name for name, criterion in self.spec.criteria.items() if not criterion.signal_only]

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(band.action for band in (*self.bands, self.if_missing) if band))

    def private_params(self, action: str) -> set[str]:
        return {
            p for band in (*self.bands, self.if_missing) if band and band.action == action for p in band.private_params
        }

    def band_for(self, score: float) -> Band | None:
        return next((band for band in self.bands if score >= (band.min_score or 0)), None)

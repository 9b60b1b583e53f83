"""How far a learned rule can be trusted now: its latest verdicts, on top of the precision that it was mined for."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from airlock.contract.workflows import STEP_OF
from airlock.review.statistics import AGREEING
from airlock.store.verdicts import Said

_MINING_IS_WORTH = 20
LATEST = 30
"""So that a long good record does not hide that a phrase has changed its meaning."""
_TIMES_THE_ERRORS = 5


class Evidence(NamedTuple):
    checked: int = 0
    right: int = 0

    def confidence(self, min_precision: float) -> float:
        return (self.right + _MINING_IS_WORTH * min_precision) / (self.checked + _MINING_IS_WORTH)

    def is_against(self, min_precision: float) -> bool:
        return self.confidence(min_precision) < floor(min_precision)


def floor(min_precision: float) -> float:
    return max(1 - _TIMES_THE_ERRORS * (1 - min_precision), min_precision - 0.15)


def evidence_in(verdicts: Iterable[Said]) -> dict[tuple[str, str], Evidence]:
    """By agent and rule. A decision that was marked wrong and then reversed counts once."""
    flows: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
    for said in verdicts:
        if said.proposer and said.verdict not in ("acted", "not-acted"):
            own = flows[said.agent, said.proposer.removeprefix("rule ").partition(STEP_OF)[0]]
            own[said.dfid] = own.pop(said.dfid, True) and said.verdict in AGREEING
    latest = {key: list(own.values())[-LATEST:] for key, own in flows.items()}
    return {key: Evidence(len(own), sum(own)) for key, own in latest.items()}

"""Whether a new version of a model, or of its prompt, behaves differently from the one before."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from airlock.adapters.decision_log.usage import ModelOutcomes
from airlock.learning.review_statistics import chi_squared_p

_SIGNIFICANCE = 0.01
_LEAST_SHIFT = 0.05
_LEAST_COUNT = 10


class Version(Struct, frozen=True):
    model: str
    version: str
    since: datetime
    decisions: int
    escalation_rate: float
    change: str | None
    """The outcome whose share moved most, if the shift is significant. A change in traffic would look the same."""


def versions_in(counts: Sequence[ModelOutcomes]) -> list[Version]:
    outcomes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    since: dict[tuple[str, str], datetime] = {}
    for each in sorted(counts, key=lambda count: count.first):
        outcomes[each.model, each.version][each.outcome] += each.flows
        since.setdefault((each.model, each.version), each.first)
    versions, last = [], dict[str, Counter[str]]()
    for (model, version), own in outcomes.items():
        change = _change(last[model], own) if model in last else None
        escalation_rate = own["escalated"] / own.total()
        versions.append(Version(model, version, since[model, version], own.total(), escalation_rate, change))
        last[model] = own
    return versions


def _change(old: Counter[str], new: Counter[str]) -> str | None:
    moves = {name: (old[name] / old.total(), new[name] / new.total()) for name in old + new}
    common = [name for name in moves if old[name] + new[name] >= _LEAST_COUNT]
    columns = [[old[name], new[name]] for name in common]
    rest = [each.total() - sum(each[name] for name in common) for each in (old, new)]
    if sum(abs(was - now) for was, now in moves.values()) / 2 < _LEAST_SHIFT:
        return None
    if chi_squared_p([*columns, rest] if any(rest) else columns) >= _SIGNIFICANCE:
        return None
    name = max(moves, key=lambda each: abs(moves[each][0] - moves[each][1]))
    return f"{name} went from {moves[name][0]:.0%} to {moves[name][1]:.0%}"

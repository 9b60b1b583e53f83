"""Whether a new version of a model, or of its prompt, behaves differently from the one before."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from airlock.adapters.decision_log.usage import ModelOutcomes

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


def chi_squared_p(table: Sequence[Sequence[int]]) -> float:
    """Pearson's test of two columns, with Yates's correction for two rows. Reports must work without SciPy."""
    totals, freedom, statistic = [sum(column) for column in zip(*table, strict=True)], len(table) - 1, 0.0
    for row in table:
        for count, total in zip(row, totals, strict=True):
            expected = sum(row) * total / sum(totals)
            statistic += max(abs(count - expected) - 0.5 * (freedom == 1), 0) ** 2 / expected
    if not (freedom and (half := statistic / 2)):
        return 1
    # The distribution's upper tail is a finite sum when the degrees of freedom are a whole number.
    powers = (n / 2 for n in range(freedom % 2, freedom, 2))
    tail = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return tail + math.erfc(math.sqrt(half)) * (freedom % 2)

"""Whether a new version of a model, or of its prompt, behaves otherwise than the one before."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from airlock.log.usage import Habit

_BY_CHANCE = 0.01
_WORTH_TELLING = 0.05
_OFTEN_ENOUGH = 10


class Version(Struct, frozen=True):
    model: str
    version: str
    since: datetime
    decisions: int
    escalation_rate: float
    change: str | None
    """The outcome whose share moved most, if they moved by more than chance. Other traffic would move them too."""


def versions_in(habits: Sequence[Habit]) -> list[Version]:
    outcomes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    since: dict[tuple[str, str], datetime] = {}
    for each in sorted(habits, key=lambda habit: habit.first):
        outcomes[each.model, each.version][each.outcome] += each.flows
        since.setdefault((each.model, each.version), each.first)
    versions, last = [], dict[str, Counter[str]]()
    for (model, version), own in outcomes.items():
        change = _change(last[model], own) if model in last else None
        versions.append(
            Version(model, version, since[model, version], own.total(), own["escalated"] / own.total(), change)
        )
        last[model] = own
    return versions


def _change(old: Counter[str], new: Counter[str]) -> str | None:
    from scipy.stats import chi2_contingency  # it takes a second to import

    moves = {name: (old[name] / old.total(), new[name] / new.total()) for name in old + new}
    common = [name for name in moves if old[name] + new[name] >= _OFTEN_ENOUGH]
    columns = [[old[name], new[name]] for name in common]
    rest = [each.total() - sum(each[name] for name in common) for each in (old, new)]
    if sum(abs(was - now) for was, now in moves.values()) / 2 < _WORTH_TELLING:
        return None
    if chi2_contingency([*columns, rest] if any(rest) else columns).pvalue >= _BY_CHANCE:
        return None
    name = max(moves, key=lambda each: abs(moves[each][0] - moves[each][1]))
    return f"{name} went from {moves[name][0]:.0%} to {moves[name][1]:.0%}"

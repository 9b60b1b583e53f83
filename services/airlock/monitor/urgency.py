"""Who goes first when evaluations queue up. These are guesses: they set the order, and never decide a trip."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from airlock.contract.monitors import Average, Cost, Monitor, Share, Total
from airlock.flow.record import Record
from airlock.store.watches import Observation

MOST_SLACK = timedelta(seconds=15)
_FAR = 0.25
"""A value this far from its threshold, as a share of the threshold, has the most slack."""


def slack(monitors: Iterable[Monitor], observed: Mapping[str, Observation]) -> timedelta:
    """For how long agents that are nearer to a threshold may go before this one."""
    margins = (_margin(m, seen.value) for m in monitors if (seen := observed.get(m.name)) and seen.value is not None)
    return MOST_SLACK * min(1, min(margins, default=0) / _FAR)


def slack_used(
    monitors: Iterable[Monitor], observed: Mapping[str, Observation], records: Sequence[Record]
) -> timedelta:
    """All of it, if these records seem to go half of the way that was left to a threshold."""
    ways = (_way_gone(m, observed.get(m.name), [r for r in records if m.counts(r)]) for m in monitors)
    return MOST_SLACK * min(1, 2 * max(ways, default=0))


def _way_gone(monitor: Monitor, seen: Observation | None, records: list[Record]) -> float:
    if not records or seen is None or seen.value is None:
        return bool(records)
    if (values := _contributions(monitor, records)) is None:
        return len(records) / max(1, seen.decisions) / max(_margin(monitor, seen.value), 1e-9)
    if isinstance(monitor.measure, Total):
        expected = seen.value + sum(values)
    else:
        expected = (seen.value * seen.decisions + sum(values)) / max(1, seen.decisions + len(values))
    return max(
        0, *((expected - seen.value) / (at - seen.value) if at != seen.value else 1 for at in _thresholds(monitor))
    )


def _contributions(monitor: Monitor, records: list[Record]) -> list[float] | None:
    match monitor.measure:
        case Total(None):
            return [1] * len(records)
        case Average(str(param)) | Total(str(param)):
            return [x for record in records if isinstance(x := (record.params or {}).get(param), int | float)]
        case Share(column, names):
            return [getattr(record, column) in names for record in records]
        case Cost():
            return [record.cost_usd for record in records]
    return None


def _margin(monitor: Monitor, value: float) -> float:
    return 0 if monitor.crossed_by(value) else min(abs(at - value) / (abs(at) or 1) for at in _thresholds(monitor))


def _thresholds(monitor: Monitor) -> list[float]:
    return [at for at in (monitor.above, monitor.below) if at is not None]

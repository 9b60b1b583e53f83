"""The values that each monitor has had, thinned so that a busy agent's take no more room than a quiet one's."""

from collections.abc import Iterable, Mapping

from airlock.contract.monitors import Monitor
from airlock.store.watches import Curve, Observation

_POINTS = 100
_WINDOWS = 4


def extended(
    monitors: Iterable[Monitor], curves: Mapping[str, Curve], observed: Mapping[str, Observation]
) -> dict[str, Curve]:
    return {each.name: _with(each, curves.get(each.name, []), observed.get(each.name)) for each in monitors}


def _with(monitor: Monitor, curve: Curve, seen: Observation | None) -> Curve:
    if seen is None or seen.value is None or (curve and curve[-1][0] >= seen.at):
        return curve
    points = [point for point in curve if seen.at - point[0] <= _WINDOWS * monitor.window] + [(seen.at, seen.value)]
    if len(points) > _POINTS:
        del points[min(range(1, len(points) - 1), key=lambda n: points[n + 1][0] - points[n - 1][0])]
    return points

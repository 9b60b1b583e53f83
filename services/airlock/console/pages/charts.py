"""Where a chart's marks go. The template draws them as SVG."""

import math
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from airlock.operations.breakers import MonitorHistory

LEFT, RIGHT, TOP, BOTTOM = 56, 412, 12, 156


class ChartMark(NamedTuple):
    x: float
    y: float
    text: str
    kind: str = ""
    width: float = 0
    height: float = 0


@dataclass
class Chart:
    low: float
    high: float
    format_value: Callable[[float], str]
    labels: list[ChartMark] = field(default_factory=list)
    bars: list[ChartMark] = field(default_factory=list)
    points: list[ChartMark] = field(default_factory=list)
    lines: list[list[ChartMark]] = field(default_factory=list)
    """The runs of points that are joined."""
    thresholds: list[ChartMark] = field(default_factory=list)
    breaks: list[ChartMark] = field(default_factory=list)

    def y(self, value: float) -> float:
        return round(BOTTOM - (value - self.low) / (self.high - self.low) * (BOTTOM - TOP), 1)

    @property
    def grid(self) -> list[ChartMark]:
        levels = (self.low, (self.low + self.high) / 2, self.high)
        return [ChartMark(LEFT, self.y(level), self.format_value(level), width=RIGHT - LEFT) for level in levels]


def bars(columns: Mapping[str, Mapping[str, float]], format_value: Callable[[float], str], least: float) -> Chart:
    """Label -> kind -> value. The kinds of a column are stacked, on a scale that reaches at least to `least`."""
    chart = Chart(0, _round_above(max(least, *(sum(parts.values()) for parts in columns.values()))), format_value)
    step = (RIGHT - LEFT) / len(columns)
    for number, (label, parts) in enumerate(columns.items()):
        x, total = LEFT + number * step, 0.0
        if (len(columns) - number) % 4 == 1:
            chart.labels.append(ChartMark(x + step / 2, BOTTOM + 18, label, "middle"))
        for kind, value in parts.items():
            height = max(1, chart.y(total) - chart.y(total := total + value))
            text = f"{label}: {format_value(value)} {kind}"
            chart.bars.append(ChartMark(x + step * 0.15, chart.y(total), text, kind, step * 0.7, height))
    return chart


def curve(history: MonitorHistory) -> Chart:
    """The history must have at least one point. The line breaks at each reset, since that empties the window."""
    limits = {side: value for side, value in (("above", history.above), ("below", history.below)) if value is not None}
    values = [0, *limits.values(), *(value for _, value in history.points)]
    low, high = -_round_above(-min(values)), _round_above(1.05 * max(values))
    chart = Chart(low, high if high > low else 1, compact)
    first, last = history.points[0][0], max([history.points[-1][0], *history.resets])

    def x_of(at: datetime) -> float:
        return round(LEFT + 8 + (RIGHT - LEFT - 16) * ((at - first) / (last - first) if last > first else 1), 1)

    chart.lines = [[] for _ in range(len(history.resets) + 1)]
    for at, value in history.points:
        chart.points.append(point := ChartMark(x_of(at), chart.y(value), f"{at:%b %d %H:%M:%S}: {value:,.6g}"))
        chart.lines[bisect(history.resets, at)].append(point)
    chart.breaks = [
        ChartMark(x_of(at), TOP, f"Reset at {at:%b %d %H:%M:%S}", height=BOTTOM - TOP) for at in history.resets
    ]
    chart.thresholds = [
        ChartMark(LEFT, chart.y(v), f"{side} {v:,.6g}", width=RIGHT - LEFT) for side, v in limits.items()
    ]
    clock = "%H:%M:%S" if first.date() == last.date() else "%b %d %H:%M"
    chart.labels = [ChartMark(RIGHT, BOTTOM + 18, f"{last:{clock}} UTC", "end")]
    chart.labels += [ChartMark(LEFT, BOTTOM + 18, f"{first:{clock}}", "start")] * (last > first)
    return chart


def compact(value: float) -> str:
    units: Sequence[tuple[float, str]] = ((1e9, "B"), (1e6, "M"), (1e3, "k"))
    size, unit = next((each for each in units if abs(value) >= 10 * each[0]), (1, ""))
    return f"{value / size + 0:,.5g}{unit}"


def _round_above(value: float) -> float:
    if value <= 0:
        return 0
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= value)

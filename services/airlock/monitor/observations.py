"""What is kept of each evaluation. A monitor that only warns tells once when it crosses, and once when it is clear."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from airlock.contract.monitors import Monitor
from airlock.monitor.evaluation import Evaluation
from airlock.store.watches import Observation

CLEAR_FOR = timedelta(minutes=5)
_GROUPS_TOLD_OF = 20
_RECHECKS_A_WINDOW = 20
_SOONEST_RECHECK, _LATEST_RECHECK = timedelta(seconds=1), timedelta(minutes=1)

News = Literal["monitor.warned", "monitor.cleared"]


def follow(
    monitors: Sequence[Monitor], before: Mapping[str, Observation], found: Evaluation, now: datetime
) -> tuple[dict[str, Observation], dict[str, News]]:
    """What to keep for each monitor, and what to tell."""
    kept = {monitor.name: before[monitor.name] for monitor in monitors if monitor.name in before}
    news: dict[str, News] = {}
    for name, (window, reading) in found.readings.items():
        kept[name] = (
            Observation(now, reading.value, reading.decisions, reading.group) if reading else Observation(now, None, 0)
        )
        if not window.monitor.trips:
            kept[name], told = _of_a_warning(before.get(name), kept[name], is_crossed=name in found.crossed)
            news |= {name: told} if told else {}
    return kept, news


def is_timed(monitor: Monitor, kept: Mapping[str, Observation]) -> bool:
    """Only a total that must not fall, or a warning that has to end, is evaluated while the agent is idle."""
    return monitor.minds_silence or (monitor.name in kept and kept[monitor.name].crossed_at is not None)


def next_look(monitors: Sequence[Monitor], kept: Mapping[str, Observation], now: datetime) -> datetime | None:
    windows = [monitor.window for monitor in monitors if is_timed(monitor, kept)]
    return now + min(max(min(windows) / _RECHECKS_A_WINDOW, _SOONEST_RECHECK), _LATEST_RECHECK) if windows else None


def _of_a_warning(before: Observation | None, new: Observation, *, is_crossed: bool) -> tuple[Observation, News | None]:
    """A value that hovers at its threshold is told of once."""
    crossed_at, warned_of = (before.crossed_at, before.warned_of) if before else (None, ())
    if is_crossed:
        is_news = new.group not in warned_of and len(warned_of) < _GROUPS_TOLD_OF
        kept = replace(new, crossed_at=new.at, warned_of=(*warned_of, new.group) if is_news else warned_of)
        return kept, "monitor.warned" if is_news else None
    if crossed_at and new.at - crossed_at < CLEAR_FOR:
        return replace(new, crossed_at=crossed_at, warned_of=warned_of), None
    return new, "monitor.cleared" if crossed_at else None

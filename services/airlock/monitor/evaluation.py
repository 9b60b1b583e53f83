"""Evaluates one agent's monitors over the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from airlock.contract.agent import Agent
from airlock.contract.monitors import Total
from airlock.flow.errors import Unavailable
from airlock.log.readings import Reading, Readings
from airlock.log.windows import Window
from airlock.monitor.marks import marks_of
from airlock.store.watches import Observation

_MARKED_AT_ONCE = 2_000


@dataclass
class Evaluation:
    readings: dict[str, tuple[Window, Reading | None]] = field(default_factory=dict)
    crossed: dict[str, tuple[Window, Reading]] = field(default_factory=dict)
    fault: str | None = None
    is_partial: bool = False
    """Some older records are still to be marked."""


def evaluate(log: Readings, agent: Agent, windows: list[Window], before: Mapping[str, Observation]) -> Evaluation:
    """One that fails does not keep the others from being evaluated. The first that trips ends it."""
    evaluation = Evaluation()
    for window in windows:
        monitor = window.monitor
        try:
            is_whole = monitor.selection is None or _mark_older_records(log, agent, window)
            told = before[monitor.name].warned_of if monitor.name in before and not monitor.trips else ()
            readings = log.ranked(window, len(told) + 1)
            crossed = [each for each in readings if _is_crossed(log, window, each, is_whole=is_whole)]
        except Unavailable as outage:
            evaluation.fault = evaluation.fault or f"{monitor.name} failed, as {outage}".rstrip(".")
            continue
        untold = (each for each in crossed if each.group not in told)
        reading = next(chain(untold, readings), None)
        evaluation.readings[monitor.name] = window, reading
        evaluation.is_partial |= not is_whole
        if reading and crossed:
            evaluation.crossed[monitor.name] = window, reading
            if monitor.trips:
                break
    return evaluation


def _is_crossed(log: Readings, window: Window, reading: Reading, *, is_whole: bool) -> bool:
    monitor = window.monitor
    if reading.decisions < monitor.min_decisions or not (crossed := monitor.crossed_by(reading.value)):
        return False
    if crossed[0] == "below" and monitor.minds_silence:  # any total is low until its window has filled
        return is_whole and window.end - window.start == monitor.window and log.has_run_since(window)
    # Of a part of the window, only a total that is too high already says anything about the whole.
    return is_whole or (isinstance(monitor.measure, Total) and crossed[0] == "above")


def _mark_older_records(log: Readings, agent: Agent, window: Window) -> bool:
    """So that a new `where` or `by` sees its whole window. Returns whether all are marked now."""
    if rows := log.unmarked(window, _MARKED_AT_ONCE):
        log.log.append([replace(row, marks={**row.marks, **marks_of(row.record, agent)}) for row in rows])
    return len(rows) < _MARKED_AT_ONCE

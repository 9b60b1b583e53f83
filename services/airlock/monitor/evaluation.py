"""Evaluates one agent's monitors over the log."""

from dataclasses import dataclass, field

from airlock.contract.agent import Agent
from airlock.flow.errors import Unavailable
from airlock.log.readings import Reading, Readings
from airlock.log.windows import Window
from airlock.monitor.marks import marks_of

_MARKED_AT_ONCE = 2_000


@dataclass
class Evaluation:
    readings: dict[str, tuple[Window, Reading | None]] = field(default_factory=dict)
    crossed: dict[str, tuple[Window, Reading]] = field(default_factory=dict)
    fault: str | None = None
    is_partial: bool = False
    """Some older records are still to be marked."""


def evaluate(log: Readings, agent: Agent, windows: list[Window]) -> Evaluation:
    """One that fails does not keep the others from being evaluated. The first that trips ends it."""
    evaluation = Evaluation()
    for window in windows:
        monitor = window.monitor
        try:
            is_whole = monitor.selection is None or _mark_older_records(log, agent, window)
            reading = log.worst(window)
            is_crossed = reading is not None and _is_crossed(log, window, reading, is_whole=is_whole)
        except Unavailable as outage:
            evaluation.fault = evaluation.fault or f"{monitor.name} failed, as {outage}".rstrip(".")
            continue
        evaluation.readings[monitor.name] = window, reading
        evaluation.is_partial |= not is_whole
        if reading and is_crossed:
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
    return True


def _mark_older_records(log: Readings, agent: Agent, window: Window) -> bool:
    """So that a new `where` or `by` sees its whole window. Returns whether all are marked now."""
    if rows := log.unmarked(window, _MARKED_AT_ONCE):
        log.log.append([row._replace(marks={**row.marks, **marks_of(row.record, agent)}) for row in rows])
    return len(rows) < _MARKED_AT_ONCE

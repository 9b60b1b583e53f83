"""Splits a batch so that no flow is judged on a fact that an earlier one is about to change.

Ten refunds that each fit `require: facts.refunded.total + params.cents <= 1000` must not all pass on the same total.
"""

from collections.abc import Callable

from airlock.executor.preparation import Prepared, Reading
from airlock.flow.flow import Flow
from airlock.flow.steps import Defer, Stop
from airlock.runner.catalog import Case


class Waves:
    def __init__(self, cases: list[Case]) -> None:
        self.waiting = cases
        self._readings: dict[str, frozenset[Reading]] = {}

    def next_wave(self, prepare: Callable[[Case], Prepared]) -> list[Flow | Stop | Defer]:
        """Most batches are one wave."""
        wave: list[Flow | Stop | Defer] = []
        spoilt: set[Reading] = set()
        cases, self.waiting = self.waiting, []
        for case in cases:
            if spoilt and not spoilt.isdisjoint(self._readings.get(case.flow.dfid, ())):
                self.waiting.append(case)
            elif spoilt.isdisjoint((prepared := prepare(case)).readings):
                wave.append(prepared.step)
                spoilt |= prepared.changes
            else:
                self._readings[case.flow.dfid] = prepared.readings
                self.waiting.append(case)
        return wave

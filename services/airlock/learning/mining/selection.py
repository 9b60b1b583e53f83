"""Chooses among drafts, and finds by cross-validation how much risk the wanted precision allows.

A set of lessons is an integer here, with one bit for each.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from airlock.learning.mining.conditions import Conditions
from airlock.learning.mining.search import Array, Draft, Search

_FOLDS = 5
_FEW_COPIES = 0.9
_RISKS = (3, 2.5, 2, 1.75, 1.5, 1.25, 1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1)
"""The most that one rule may have, as multiples of the error rate that is allowed to the set."""
_USUAL_RISK = 1.5
_AN_ERROR_COSTS = 5
_LEAST_GAIN = 3
_SMALL, _WITH_ALL_LESSONS = 100, 0.8
"""A fold's rules lack a fifth of the lessons. With them all, small rules were measured to err a fifth less often."""


class Chosen(NamedTuple):
    draft: Draft
    held_out: int
    held_out_wrong: int


class _Matched(NamedTuple):
    draft: Draft
    lessons: int


class _Fold(NamedTuple):
    used: int
    held: int
    drafts: list[_Matched]


def bits(is_set: Array) -> int:
    return int.from_bytes(np.packbits(is_set, bitorder="little").tobytes(), "little")


class Selection:
    def __init__(
        self, conditions: Conditions, labels: Array, weights: Array, reachable: Iterable[int], is_open: Array
    ) -> None:
        """`is_open` marks the lessons that no rule has yet. The others teach too, but nothing is gained on them."""
        self._conditions, self._labels, self._weights = conditions, labels, weights.astype(np.float32)
        self._open = bits(is_open)
        self._of_label = {label: bits(labels == label) for label in reachable}
        # A person's answer weighs more in shaping a rule. In judging the set it is one decision, as in the traffic.
        self._of_weight = {
            float(weight): bits(np.minimum(weights, 1) == weight) for weight in np.unique(np.minimum(weights, 1))
        }
        by_column = conditions.met.tocsc()
        self._meeting = cache(lambda condition: bits(by_column[:, condition].toarray().ravel() > 0))

    def choose(self, min_precision: float, most: int, kinds: Array) -> tuple[list[Chosen], float | None]:
        """The rules, the safest first, and the precision to expect of them. Copies of one message are of one kind.

        A copy says how a rule does on messages that come again, and nothing of how it does on new ones. So where copies
        are common, the rules must also do well on messages of which they have seen none.
        """
        allowed, (_, firsts) = 1 - min_precision, np.unique(kinds, return_index=True)
        folds = on_new = self._folds(np.arange(len(kinds)), self._open)
        if len(firsts) < _FEW_COPIES * len(kinds):
            on_new = self._folds(kinds, self._open & bits(np.isin(np.arange(len(kinds)), firsts)))
        for multiple in _RISKS:
            decided, wrong = self._tried(folds, risk := multiple * allowed, most)
            # One error more than was seen, so that a small sample proves nothing. Unusual risk takes a margin too.
            if wrong + 1 + math.sqrt(wrong) * (multiple > _USUAL_RISK) <= allowed * decided:
                new, wrong_on_new = (0, 0) if on_new is folds else self._tried(on_new, risk, most)
                if wrong_on_new <= allowed * new:
                    break
        else:
            return [], None
        tested: dict[tuple[object, ...], list[int]] = defaultdict(lambda: [0, 0])
        for _, held, drafts in on_new:
            for draft, lessons in drafts:
                tested[draft[:2]][0] += (lessons & held).bit_count()
                tested[draft[:2]][1] += (lessons & held & ~self._of_label[draft.label]).bit_count()
        final = self._cover(self._search(kinds >= 0), self._open, risk, most)
        return [Chosen(draft, *tested[draft[:2]]) for draft, _ in final], 1 - wrong / decided

    def _folds(self, kinds: Array, counted: int) -> list[_Fold]:
        fold_of = (np.random.default_rng(0).permutation(kinds.max() + 1) % _FOLDS)[kinds]
        used = (fold_of != fold for fold in range(_FOLDS))
        return [_Fold(bits(each), bits(~each) & counted, self._search(each) if each.any() else []) for each in used]

    def _tried(self, folds: list[_Fold], risk: float, most: int) -> tuple[float, float]:
        trials = [self._trial(self._cover(drafts, self._open & used, risk, most), held) for used, held, drafts in folds]
        return sum(decided for decided, _ in trials), sum(wrong for _, wrong in trials)

    def _search(self, is_used: Array) -> list[_Matched]:
        search = Search(self._conditions, self._labels, self._weights, np.flatnonzero(is_used))
        return [_Matched(draft, self._matching(draft)) for label in self._of_label for draft in search.drafts(label)]

    def _matching(self, draft: Draft) -> int:
        return reduce(and_, map(self._meeting, draft.wanted)) & ~reduce(or_, map(self._meeting, draft.vetoes), 0)

    def _cover(self, drafts: Sequence[_Matched], left: int, risk: float, most: int) -> list[_Matched]:
        """Greedily, the drafts that rightly decide most of what is left. Of equals, the one that says more."""

        def gain(each: _Matched) -> float:
            return (
                each.lessons & left & self._of_label[each.draft.label]
            ).bit_count() - _AN_ERROR_COSTS * each.draft.errors

        def entry(position: int) -> tuple[float, int, int]:
            words = sum(len(self._conditions.listed[n].words) for n in drafts[position].draft.wanted)
            return -round(gain(drafts[position]), 2), -words, position

        heap = sorted(entry(position) for position, each in enumerate(drafts) if each.draft.risk <= risk)
        chosen: list[_Matched] = []
        while heap and len(chosen) < most:
            fresh = entry(heapq.heappop(heap)[2])  # a gain can only have fallen
            if -fresh[0] < _LEAST_GAIN:
                continue
            if heap and fresh > heap[0]:
                heapq.heappush(heap, fresh)
            else:
                chosen.append(drafts[fresh[2]])
                left &= ~chosen[-1].lessons
        return sorted(chosen, key=lambda each: each.draft.risk)

    def _trial(self, rules: Sequence[_Matched], held: int) -> tuple[float, float]:
        """The weight of the lessons that these rules decide, first match first, and the errors to expect."""
        decided = wrong = of_small_rules = 0
        for draft, lessons in rules:
            wrong |= (errors := lessons & held & ~decided & ~self._of_label[draft.label])
            of_small_rules |= errors if lessons.bit_count() < _SMALL else 0
            decided |= lessons & held
        return self._weight(decided), self._weight(wrong) - (1 - _WITH_ALL_LESSONS) * self._weight(of_small_rules)

    def _weight(self, lessons: int) -> float:
        return sum(weight * (lessons & those).bit_count() for weight, those in self._of_weight.items())

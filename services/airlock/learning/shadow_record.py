"""How an agent's learned rules have done in shadow, and which of them have earned approval.

Most rules match too few flows to be judged alone. So a rule needs a clean record of its own, and the agent's rules
together must have kept the precision. That joint record leaves out only the rules that have plainly failed. Those that
erred once stay in it, although they are not ready: their errors estimate those that the clean rules have yet to make.

Shadow sees only the flows that no active rule took, which are the hard ones. Later versions of the active rules would
decide the easy ones too, so for them those count as well, with the error that the active rules were approved on.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec import Struct

from airlock.adapters.decision_log.shadow import Matches
from airlock.adapters.store.rules import Learned
from airlock.learning.track_record import RuleEvidence

WINDOW = timedelta(days=30)
"""The longest that the joint record goes back, and that of a rule which Airlock put in shadow."""
_FEWEST_FLOWS = 20
_FEWEST_OWN = 3
"""In shadow and held out at mining together."""


class Tally(Struct):
    checked: int = 0
    """The matched flows that have ended."""
    wrong: int = 0
    answered: int = 0
    """Those of them that had been escalated."""
    answered_wrong: int = 0
    unanswered: int = 0

    def add(self, agreed: bool | None, matches: Matches) -> None:
        if agreed is None:
            self.unanswered += matches.flows
            return
        self.checked += matches.flows
        self.wrong += matches.flows * (not agreed)
        self.answered += matches.flows * matches.was_escalated
        self.answered_wrong += matches.flows * (matches.was_escalated and not agreed)

    @property
    def evidence(self) -> RuleEvidence:
        return RuleEvidence(self.checked, self.checked - self.wrong)

    @property
    def error(self) -> float:
        """Escalations are the hard cases, so the unanswered ones count as the answered ones went: half, with none."""
        expected = self.unanswered * (self.answered_wrong + 1) / (self.answered + 2)
        return (self.wrong + expected) / max(1, self.flows)

    @property
    def flows(self) -> int:
        return self.checked + self.unanswered


def flows_needed(precision: float) -> int:
    """Enough for one error to be expected at the limit."""
    return max(_FEWEST_FLOWS, math.ceil(round(1 / (1 - precision), 6)))


def _is_within(error: float, precision: float) -> bool:
    return round(error + precision, 9) <= 1


def counted_from(rule: Learned, now: datetime) -> datetime:
    return max(rule.changed_at, now - WINDOW) if rule.is_automatic else rule.changed_at


def trial_start(rules: Iterable[Learned], now: datetime) -> datetime | None:
    """Since when the set that scheduled mining has put in shadow has been counted. None if there is none."""
    return min(
        (counted_from(each, now) for each in rules if each.is_automatic and each.state == "shadow"), default=None
    )


def starts_for(rules: Iterable[Learned], now: datetime) -> list[datetime]:
    return sorted({now - WINDOW, *(counted_from(each, now) for each in rules if each.state == "shadow")})


@dataclass(frozen=True)
class ShadowRecord:
    own: dict[str, Tally]
    """Of each rule that is in shadow."""
    joint: Tally
    """Of the flows that any rule matched in shadow, whatever has become of that rule since."""
    by_active_rules: int = 0
    """The flows that the active rules from scheduled mining have decided meanwhile."""
    expected_wrong: float = 0
    """Of those."""

    @classmethod
    def of(
        cls, rules: Sequence[Learned], matches: Sequence[Matches], now: datetime, decided: Mapping[str, int] = {}
    ) -> "ShadowRecord":
        """`rules` has all of the agent's, and `matches` was read with `starts_for` them.

        `decided` has the number of each rule's decisions since `trial_start`.
        """
        since = {each.name: counted_from(each, now) for each in rules if each.state == "shadow"}
        own = _tallies(matches, lambda name, start: name in since and start >= since[name])
        recent = [each for each in matches if each.since >= (trial_start(rules, now) or now - WINDOW)]
        precision = defaultdict(lambda: min(r.min_precision for r in rules), {r.name: r.min_precision for r in rules})
        left_out = {each.name for each in rules if each.workflow is not None or each.was_demoted}
        # At a high precision one early error is already below the floor, and must still count.
        erring = {name: tally for name, tally in _tallies(recent, lambda *_: True).items() if tally.wrong > 1}
        left_out |= {name for name, tally in erring.items() if tally.evidence.is_below_floor(precision[name])}
        joint = Tally()
        for each in recent:
            if outcomes := [agreed for name, agreed in each.agreed.items() if name not in left_out]:
                joint.add(None if None in outcomes else all(outcomes), each)
        active = [(each, decided.get(each.name, 0)) for each in rules if each.is_scheduled and each.state == "active"]
        wrong = sum(n * (1 - r.min_precision if r.shadow_error is None else r.shadow_error) for r, n in active)
        return cls({name: own[name] for name in since}, joint, sum(n for _, n in active), wrong)

    @property
    def error(self) -> float:
        """Of the rules in shadow and their active versions together."""
        flows = self.joint.flows + self.by_active_rules
        return (self.joint.error * self.joint.flows + self.expected_wrong) / max(1, flows)

    def has_failed(self, precision: float) -> bool:
        wrong, flows = self.joint.wrong + self.expected_wrong, self.joint.checked + self.by_active_rules
        return self.joint.checked >= flows_needed(precision) and not _is_within(wrong / flows, precision)

    def lacks(self, rule: Learned) -> str | None:
        """Why a rule in shadow is not ready for approval. None if it is."""
        own, joint, precision = self.own[rule.name], self.joint, rule.min_precision
        if rule.workflow is not None or rule.was_demoted:
            return "it was demoted" if rule.was_demoted else "a workflow is approved by name"
        if not _is_within(own.wrong / max(1, own.checked), precision):
            return f"it disagreed with {own.wrong:,} of {own.checked:,} decisions"
        if own.unanswered > own.checked:
            return f"{own.unanswered:,} of the {own.unanswered + own.checked:,} flows that it matched wait for a person"
        if own.checked + rule.held_out < _FEWEST_OWN:
            return "it has matched too few flows"
        if own.checked >= flows_needed(precision) and _is_within(own.error, precision):
            return None
        if joint.checked < flows_needed(precision):
            return f"rules in shadow have matched {joint.checked:,} decisions; it takes {flows_needed(precision):,}"
        if _is_within(self.error, precision):
            return None
        if not self.has_failed(precision):
            return f"{joint.unanswered:,} flows that rules in shadow matched wait for a person; answer some"
        return f"rules in shadow disagreed with {joint.wrong:,} of {joint.checked:,} decisions"


def _tallies(matches: Iterable[Matches], counts: Callable[[str, datetime], bool]) -> defaultdict[str, Tally]:
    tallies = defaultdict[str, Tally](Tally)
    for each in matches:
        for name, agreed in each.agreed.items():
            if counts(name, each.since):
                tallies[name].add(agreed, each)
    return tallies

"""Finds the learned rules whose phrases have begun to mean something else.

Some messages on a new topic use only the words of an old rule, which then decides them unseen. More have its phrases
among other words. Those go to the model and on to people, whose answers show the change long before spot checks do.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from msgspec.structs import replace

from airlock.adapters.store.rules import Learned
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.rules import Rulebook
from airlock.contract.learned import compile_fitting
from airlock.learning.training_examples import TrainingExample, matching, wording_of

_RECENT = timedelta(days=7)
_RECENT_SHARE = 1 / 3
"""At most, so that something is left to compare with where all the examples are of one week."""
_FEWEST_CONTRARY, _LEAST_RISE = 3, 3
_SIGNIFICANCE = 0.002
"""Low, since each of some hundred rules is tested every day."""


@dataclass
class _Period:
    decisions: int = 0
    judged: int = 0
    unanswered: int = 0
    contrary: defaultdict[str, set[tuple[str, date]]] = field(default_factory=lambda: defaultdict(set))
    """By rule, the texts and their days. A customer who sends one message again and again is not a topic."""

    @property
    def weighted_size(self) -> float:
        """The decisions, scaled by how much people answer. Otherwise starting to answer would look like a rise."""
        return self.decisions * (self.judged + 1) / (self.judged + self.unanswered + 1)


def can_have_near_misses(rule: Learned) -> bool:
    return rule.state in ("active", "shadow") and bool(rule.says and rule.says.only and rule.says.wanted)


def changed_meanings(
    examples: Sequence[TrainingExample], agent: Agent, rules: Iterable[Learned], now: datetime
) -> dict[str, str]:
    """By each rule's name, what has changed. The examples are the log's, in the order of their decisions."""
    named = {rule.name: rule for rule in rules if can_have_near_misses(rule)}
    book = Rulebook(list(compile_fitting(map(_without_word_list, named.values()), agent)))
    earlier, recent = _Period(), _Period()
    for position, example in enumerate(examples):
        assert example.arrived
        # By arrival, so that a backlog which is answered in one sitting does not look new.
        is_recent = position >= (1 - _RECENT_SHARE) * len(examples) and now - example.arrived <= _RECENT
        period = recent if is_recent else earlier
        period.decisions += 1
        period.unanswered += example.is_unanswered
        if not example.is_judged_by_a_person:
            continue
        period.judged += 1
        message = wording_of(example, agent), example.arrived.date()
        for rule in (named[each.name] for each in matching(book, example, agent)):
            # Whoever approved a demoted rule again has seen what came before.
            was_seen = is_recent and rule.was_demoted and example.arrived < rule.changed_at
            if example.action != rule.action and not was_seen:
                period.contrary[rule.name].add(message)
    return {name: change for name in named if (change := _change(name, earlier, recent))}


def _change(rule: str, earlier: _Period, recent: _Period) -> str | None:
    """Compares shares of all decisions. Among only those with its phrases, the rule's own would hide a rise."""
    from scipy.special import bdtrc  # only the child process needs it

    was, now = len(earlier.contrary[rule]), len(recent.contrary[rule])
    if now < _FEWEST_CONTRARY or now * earlier.weighted_size <= _LEAST_RISE * was * recent.weighted_size:
        return None
    # The binomial chance that so many would be recent if they were spread evenly.
    if (
        bdtrc(now - 1, was + now, recent.weighted_size / (earlier.weighted_size + recent.weighted_size))
        >= _SIGNIFICANCE
    ):
        return None
    return (
        f"people chose otherwise for {now:,} messages with its phrases among the latest {recent.decisions:,} "
        f"decisions, and for {was:,} among the {earlier.decisions:,} before"
    )


def _without_word_list(rule: Learned) -> Learned:
    assert rule.says
    return replace(rule, says=replace(rule.says, only=None, other_words=0))

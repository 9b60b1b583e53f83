"""Finds the learned rules whose phrases have begun to mean something else.

Some messages on a new topic use only the words of an old rule, which then decides them unseen. More have its phrases
among other words. Those go to the model and on to people, whose answers show the change long before spot checks do.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from airlock.adapters.store.rules import Learned
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.rules import Rulebook
from airlock.contract.learned import compile_fitting
from airlock.contract.phrases import normalise, words_in
from airlock.learning.training_examples import TrainingExample, matching

_RECENT = timedelta(days=7)
_RECENT_SHARE = 1 / 3
"""At most, so that something is left to compare with where all the examples are of one week."""
_FEWEST_CONTRARY, _LEAST_RISE, _SIGNIFICANCE = 3, 3, 0.01


def can_have_near_misses(rule: Learned) -> bool:
    return rule.state in ("active", "shadow") and bool(rule.says and rule.says.only and rule.says.wanted)


def changed_meanings(
    examples: Sequence[TrainingExample], agent: Agent, rules: Iterable[Learned], now: datetime
) -> dict[str, str]:
    """By each rule's name, what has changed. The examples are the log's, in the order of their decisions."""
    watched = {rule.name: rule for rule in rules if can_have_near_misses(rule)}
    book = Rulebook(list(compile_fitting(map(_without_word_list, watched.values()), agent)))
    totals, contrary = Counter[bool](), defaultdict[str, Counter[bool]](Counter)  # each by whether they are recent
    counted = set[tuple[str, frozenset[str]]]()
    for position, example in enumerate(examples):
        assert example.arrived
        # By arrival, so that a backlog which is answered in one sitting does not look new.
        is_recent = position >= (1 - _RECENT_SHARE) * len(examples) and now - example.arrived <= _RECENT
        totals[is_recent] += 1
        if not example.is_judged_by_a_person:
            continue
        # One customer who sends a message again and again is not a topic.
        words = frozenset(words_in(normalise(" ".join(agent.texts(example.data)))))
        for rule in (watched[each.name] for each in matching(book, example, agent)):
            if example.action != rule.action and (rule.name, words) not in counted:
                counted.add((rule.name, words))
                # Whoever approved a demoted rule again has seen what came before.
                was_seen = is_recent and rule.was_demoted and example.arrived < rule.changed_at
                contrary[rule.name][is_recent] += not was_seen
    return {name: change for name, counts in contrary.items() if (change := _change(counts, totals))}


def _change(contrary: Counter[bool], totals: Counter[bool]) -> str | None:
    """Compares shares of all decisions. Among only those with its phrases, the rule's own would hide a rise."""
    from scipy.special import bdtrc  # only the child process needs it

    was, earlier, now, recent = contrary[False], totals[False], contrary[True], totals[True]
    if now < _FEWEST_CONTRARY or now * earlier <= _LEAST_RISE * was * recent:
        return None
    # The chance that so many of them would be recent if they were spread evenly. The counts are small, so it is exact.
    if bdtrc(now - 1, was + now, recent / (earlier + recent)) >= _SIGNIFICANCE:
        return None
    return (
        f"people chose otherwise for {now:,} different messages with its phrases "
        f"among the latest {recent:,} decisions, and for {was:,} among the {earlier:,} before"
    )


def _without_word_list(rule: Learned) -> Learned:
    assert rule.says
    return replace(rule, says=replace(rule.says, only=None, other_words=0))

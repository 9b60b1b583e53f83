"""Proposes rules, and then tries each on every lesson, with the router's own phrases and expressions."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import asdict
from threadpoolctl import threadpool_limits

from airlock.contract.agent import Agent
from airlock.contract.cel.scope import Rows, Scope, Unknown
from airlock.contract.learned import Misfit, Phrases, Written, compile_learned, has_public_text
from airlock.contract.phrases import normalise
from airlock.contract.rules import Rule, Rulebook
from airlock.flow.identity import canonical, digest
from airlock.flow.message import encode
from airlock.learning.lessons import Lesson
from airlock.learning.mining.conditions import Conditions
from airlock.learning.mining.fields import readable
from airlock.learning.mining.search import Draft
from airlock.learning.mining.selection import Chosen, Selection
from airlock.learning.mining.targets import Target, targets_of
from airlock.learning.orders import Mined, Mining
from airlock.review.statistics import wilson_upper
from airlock.store.rules import Candidate, Example

_SAMPLE = 40_000
_FEWEST = 10
_MOST_TARGETS = 200
_EXAMPLES = 3
_LONGEST_EXAMPLE = 300


def mine(lessons: Callable[[], Iterable[Lesson]], agent: Agent, order: Mining, earlier: Sequence[Written]) -> Mined:
    """`lessons` is read twice. `earlier` has the rules that are in shadow, active or retired."""
    passing_over = {rule.name for rule in earlier}
    luck = random.Random(0)
    sample = [
        each for each in heapq.nsmallest(_SAMPLE, lessons(), key=lambda _: luck.random()) if _reaches(each, agent)
    ]
    with threadpool_limits(1):  # the matrices are too small for threads to pay
        found, precision = _find(sample, agent, order, earlier) if len(sample) >= _FEWEST else ([], None)
    trials = {}
    for rule, chosen in (each for each in found if each[0].name not in passing_over):
        with suppress(Misfit):
            trials[rule.name] = _Trial(rule, compile_learned(rule, agent), chosen.held_out, chosen.held_out_wrong)
    book, sampled = Rulebook([each.compiled for each in trials.values()]), {each.source for each in sample}
    seen = covered = 0
    for lesson in lessons():
        if next(_matching(agent.rules, lesson, agent), None) is None and (
            not lesson.may_be_taken or _reaches(lesson, agent)
        ):
            seen += 1
            for position, match in enumerate(_matching(book, lesson, agent)):
                covered += position == 0
                trials[match.name].add(lesson, agent, is_first=position == 0, is_held_out=lesson.source not in sampled)
    return Mined([each.candidate(order) for each in trials.values()], seen, covered, precision if trials else None)


def _find(
    sample: list[Lesson], agent: Agent, order: Mining, earlier: Sequence[Written]
) -> tuple[list[tuple[Written, Chosen]], float | None]:
    of_each = targets_of(sample, agent)
    # A parameter that is different each time would make as many targets as there are lessons.
    common = {target for target, number in Counter(of_each).most_common(_MOST_TARGETS) if number > 1}
    of_each = [each if each in common else Target(each.action, is_reachable=False) for each in of_each]
    label_of = {target: label for label, target in enumerate(sorted(set(of_each)))}
    targets, labels = list(label_of), np.array([label_of[each] for each in of_each])
    conditions = Conditions(sample, labels, agent)
    if not conditions.listed:
        return [], None
    # Nothing is gained where a rule decides already, or where one that would decide the same has been proposed before.
    before = Rulebook(list(_fitting(earlier, agent)))
    taken = {each.source for each in sample if next(_matching(agent.rules, each, agent), None)}
    taken |= {each.source for each in sample if any(r.action == each.action for r in _matching(before, each, agent))}
    fields = readable(agent)
    seen = [canonical([*map(normalise, agent.texts(e.data)), *(f.of(e.data) for f in fields)]) for e in sample]
    kinds = {each: number for number, each in enumerate(dict.fromkeys(seen))}
    selection = Selection(
        conditions,
        labels,
        np.array([each.weight for each in sample]),
        (label for target, label in label_of.items() if target.is_reachable),
        np.array([each.source not in taken for each in sample]),
    )
    chosen, precision = selection.choose(order.min_precision, order.max_rules, np.array([kinds[each] for each in seen]))
    return [(_written(each.draft, targets[each.draft.label], conditions), each) for each in chosen], precision


def _fitting(rules: Iterable[Written], agent: Agent) -> Iterator[Rule]:
    for rule in rules:
        with suppress(Misfit):
            yield compile_learned(rule, agent)


def _written(draft: Draft, target: Target, conditions: Conditions) -> Written:
    """Its name leaves its exceptions out, so that a rule that was retired does not come back with others."""
    wanted, vetoes = ([conditions.listed[n] for n in each] for each in (draft.wanted, draft.vetoes))
    says = Phrases(tuple(each.text for each in wanted if each.words), tuple(sorted(each.text for each in vetoes)))
    compared = [part for each in wanted if not each.words for part in (*each.guards, each.text)]
    when = " && ".join(dict.fromkeys([*target.guards, *compared])) or None
    name = f"{target.action[:80]}-{digest(canonical([says.all, compared, target.params]))[:6]}"
    return Written(
        name=name,
        says=says if says.all or says.none else None,
        when=when,
        action=target.action,
        params=dict(target.params),
    )


def _reaches(lesson: Lesson, agent: Agent) -> bool:
    """Whether it gets past the contract's own rules."""
    first = next(_matching(agent.rules, lesson, agent), None)
    candidates = agent.rules.candidates(agent.texts(lesson.data)) if lesson.may_be_taken else ()
    may_be_taken = any(rule.says and (rule.ask or (rule.when and rule.when.facts)) for rule in candidates)
    return not may_be_taken and (first is None or first.is_learned)


def _matching(book: Rulebook, lesson: Lesson, agent: Agent) -> Iterator[Rule]:
    for rule in book.candidates(agent.texts(lesson.data)):
        with suppress(Unknown):
            if not rule.ask and (not rule.when or rule.when.holds(_scope(lesson, agent))):
                yield rule


def _scope(lesson: Lesson, agent: Agent) -> Scope:
    return Scope("", agent.event.view(lesson.data), {}, _no_fact)


def _no_fact(name: str, _: Scope) -> Rows:
    raise Unknown(f"facts.{name} is not read for mining")


@dataclass
class _Trial:
    rule: Written
    compiled: Rule
    held_out: int
    held_out_wrong: int
    support: int = 0
    usd: float = 0
    examples: dict[bool, dict[str, Example]] = field(default_factory=lambda: {True: {}, False: {}})

    def add(self, lesson: Lesson, agent: Agent, *, is_first: bool, is_held_out: bool) -> None:
        is_right = self._repeats(lesson, agent)
        self.support += is_right
        self.usd += lesson.usd * is_first
        self.held_out += is_held_out
        self.held_out_wrong += is_held_out and not is_right
        if len(shown := self.examples[is_right]) < _EXAMPLES:
            text = " ".join(agent.texts(lesson.data)) if has_public_text(agent) else ""
            text = text or encode(agent.event.shape.without("private", lesson.data)).decode()
            shown.setdefault(text, Example(lesson.source, text[:_LONGEST_EXAMPLE], lesson.action))

    def _repeats(self, lesson: Lesson, agent: Agent) -> bool:
        with suppress(Unknown):
            given, params = lesson.params or {}, self.compiled.params.items()
            return lesson.action == self.rule.action and all(
                given.get(n) == e.value(_scope(lesson, agent)) for n, e in params
            )
        return False

    def candidate(self, order: Mining) -> Candidate:
        tried, wrong = self.held_out, self.held_out_wrong
        return Candidate(
            **asdict(self.rule),
            min_precision=order.min_precision,
            support=self.support,
            held_out=tried,
            precision=1 - wrong / tried if tried else None,
            precision_at_least=max(0, 1 - wilson_upper(wrong, tried)) if tried else 0,
            usd_saved=round(self.usd, 6),
            examples=tuple(self.examples[True].values()),
            counter_examples=tuple(self.examples[False].values()),
        )

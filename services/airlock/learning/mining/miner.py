"""Mines rules from a sample, and then tries each on every example, matching as the router would."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import asdict, replace
from threadpoolctl import threadpool_limits

from airlock.adapters.store.rules import Candidate, Example, Learned
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.rules import Rule, Rulebook
from airlock.contract.cel.scope import Unknown
from airlock.contract.learned import Live, Misfit, Phrases, Written, compile_fitting, compile_learned, shown_text
from airlock.contract.phrases import normalise
from airlock.contract.symbols import UNROUTED
from airlock.domain.codec import canonical
from airlock.domain.identity import digest
from airlock.learning.mining.conditions import Conditions
from airlock.learning.mining.fields import readable
from airlock.learning.mining.search import Array
from airlock.learning.mining.selection import Chosen, Rows, RuleSelection, Selected
from airlock.learning.mining.targets import MiningTarget, targets_of
from airlock.learning.mining.traffic import ASSUMED_UNKNOWN_SHARE, LEAST_UNKNOWN_SHARE
from airlock.learning.orders import Mined, Mining
from airlock.learning.review_statistics import wilson_upper
from airlock.learning.rule_terms import of_one_sender, without
from airlock.learning.training_examples import Message, TrainingExample, matching, scope_of

_SAMPLE = 40_000
_FEWEST = 10
_MOST_TARGETS = 200
_EXAMPLES = 3
_LONGEST_EXAMPLE = 300
_NOTHING = Selected([], None, 0)


def mine(
    examples: Callable[[], Iterable[TrainingExample]],
    agent: Agent,
    request: Mining,
    earlier: Sequence[Written],
    traffic: Iterable[Message] = (),
) -> Mined:
    """`examples` is read twice. `earlier` has the rules that are in shadow, active or retired.

    `traffic` has recent messages that are not among the examples.
    """
    known_names = {rule.name for rule in earlier}
    rng = random.Random(0)
    drawn = heapq.nsmallest(_SAMPLE, examples(), key=lambda _: rng.random())
    sample = [each for each in drawn if _passes_written_rules(each, agent)]
    recent = [each for each in traffic if _passes_written_rules(each.unlabelled, agent)]
    with threadpool_limits(1):  # the matrices are too small for threads to pay
        found, selected = _find(sample, recent, agent, request, earlier) if len(sample) >= _FEWEST else ([], _NOTHING)
    trials = {}
    personal = of_one_sender([rule for rule, _ in found], [each.data for each in sample], agent)
    for rule, chosen in ((without(rule, personal), chosen) for rule, chosen in found):
        if rule is None or rule.name in known_names:
            continue
        with suppress(Misfit):
            trials[rule.name] = _Trial(rule, compile_learned(rule, agent), chosen.held_out, chosen.held_out_wrong)
    book, sampled = Rulebook([each.compiled for each in trials.values()]), {each.source for each in sample}
    seen = covered = 0
    for example in examples():
        if next(matching(agent.rules, example, agent), None) is not None:
            continue
        if example.may_match_written_rules and not _passes_written_rules(example, agent):
            continue
        seen += 1
        for position, match in enumerate(matching(book, example, agent)):
            covered += position == 0
            trials[match.name].add(example, agent, is_first=position == 0, is_held_out=example.source not in sampled)
    rules = [each.candidate(request) for each in trials.values()]
    return Mined(rules, seen, covered, selected.precision if rules else None, selected.unknown_share)


def _find(
    sample: list[TrainingExample], traffic: list[Message], agent: Agent, request: Mining, earlier: Sequence[Written]
) -> tuple[list[tuple[Written, Chosen]], Selected]:
    of_each = targets_of(sample, agent)
    # A parameter that is different each time would make as many targets as there are examples.
    common = {target for target, number in Counter(of_each).most_common(_MOST_TARGETS) if number > 1}
    of_each = [each if each in common else MiningTarget(each.action, is_reachable=False) for each in of_each]
    of_each += [MiningTarget(UNROUTED, is_reachable=False)] * len(traffic)
    label_of = {target: label for label, target in enumerate(sorted(set(of_each)))}
    targets, labels = list(label_of), np.array([label_of[each] for each in of_each])
    examples = [*sample, *(each.unlabelled for each in traffic)]
    conditions = Conditions(examples, labels, agent)
    if not conditions.listed:
        return [], _NOTHING
    rows = _rows(examples, labels, [False] * len(sample) + [each.is_doubted for each in traffic], agent, earlier)
    reachable = (label for target, label in label_of.items() if target.is_reachable)
    selection = RuleSelection(conditions, rows, reachable, request.min_precision, request.max_rules)
    selected = selection.choose(_assumed_unknown_share(sample))
    return [(_written(each, targets[each.drafts[0].label], conditions), each) for each in selected.rules], selected


def _rows(
    examples: list[TrainingExample], labels: Array, is_doubted: list[bool], agent: Agent, earlier: Sequence[Written]
) -> Rows:
    # A new rule gains nothing on an example that a current rule takes, or that an earlier mined rule gets right.
    before = Rulebook(list(compile_fitting(map(_as_it_blocks, earlier), agent)))
    is_taken = [
        any(matching(agent.rules, each, agent)) or any(r.action == each.action for r in matching(before, each, agent))
        for each in examples
    ]
    fields = readable(agent)
    seen = [canonical([*map(normalise, agent.texts(e.data)), *(f.of(e.data) for f in fields)]) for e in examples]
    kinds = {each: number for number, each in enumerate(dict.fromkeys(seen))}
    actions = {name: number for number, name in enumerate(sorted({e.action for e in examples} - {UNROUTED}))}
    return Rows(
        labels=labels,
        weights=np.array([each.weight for each in examples], np.float32),
        actions=np.array([actions.get(each.action, -1) for each in examples]),
        kinds=np.array([kinds[each] for each in seen]),
        is_open=~np.array(is_taken),
        is_doubted=np.array(is_doubted),
    )


def _assumed_unknown_share(sample: list[TrainingExample]) -> float:
    """The log shows its off-topic messages, as escalations. A file shows only those that it labels `unrouted`."""
    not_shown = sum(each.may_match_written_rules for each in sample) * ASSUMED_UNKNOWN_SHARE
    shown = sum(each.may_match_written_rules and each.action == UNROUTED for each in sample)
    return max(LEAST_UNKNOWN_SHARE, (not_shown - shown) / len(sample))


def _is_retired(rule: Written) -> bool:
    return isinstance(rule, Live | Learned) and rule.state == "retired"


def _as_it_blocks(rule: Written) -> Written:
    """A retired rule must not come back with a longer vocabulary, so it blocks all that has its phrases."""
    return replace(rule, says=replace(rule.says, only=None, none=())) if rule.says and _is_retired(rule) else rule


def _written(chosen: Chosen, target: MiningTarget, conditions: Conditions) -> Written:
    """The name does not depend on the exceptions, so that a retired rule cannot come back with different ones."""
    listed, first = conditions.listed, chosen.drafts[0]
    choices = tuple(tuple(listed[n].text for n in each.wanted if listed[n].words) for each in chosen.drafts)
    says = Phrases(
        all=choices[0] if len(choices) == 1 else (),
        any=choices if len(choices) > 1 else (),
        none=tuple(sorted(listed[n].text for n in chosen.vetoes)),
        only=" ".join(listed[n].text for n in chosen.vocabulary) or None,
        other_words=first.other_words or 0,
    )
    compared = [part for n in first.wanted if not listed[n].words for part in (*listed[n].guards, listed[n].text)]
    when = " && ".join(dict.fromkeys([*target.guards, *compared])) or None
    identity = [says.all, compared, target.params, *([says.any, says.only, says.other_words] if says.only else [])]
    name = f"{target.action[:80]}-{digest(canonical(identity))[:6]}"
    phrases = None if says == Phrases() else says
    return Written(name=name, says=phrases, when=when, action=target.action, params=dict(target.params))


def _passes_written_rules(example: TrainingExample, agent: Agent) -> bool:
    """Whether no written rule takes it. A rule that might, given a fact or a model's answer, counts as taking it."""
    first = next(matching(agent.rules, example, agent), None)
    candidates = agent.rules.candidates(agent.texts(example.data)) if example.may_match_written_rules else ()
    may_be_taken = any(rule.says and (rule.ask or (rule.when and rule.when.facts)) for rule in candidates)
    return not may_be_taken and (first is None or first.is_learned)


@dataclass
class _Trial:
    rule: Written
    compiled: Rule
    held_out: int
    held_out_wrong: int
    support: int = 0
    usd: float = 0
    examples: dict[bool, dict[str, Example]] = field(default_factory=lambda: {True: {}, False: {}})

    def add(self, example: TrainingExample, agent: Agent, *, is_first: bool, is_held_out: bool) -> None:
        is_right = self._repeats(example, agent)
        self.support += is_right
        self.usd += example.usd * is_first
        self.held_out += is_held_out
        self.held_out_wrong += is_held_out and not is_right
        if len(shown := self.examples[is_right]) < _EXAMPLES:
            text = shown_text(agent, example.data)
            shown.setdefault(text, Example(example.source, text[:_LONGEST_EXAMPLE], example.action))

    def _repeats(self, example: TrainingExample, agent: Agent) -> bool:
        with suppress(Unknown):
            given, params = example.params or {}, self.compiled.params.items()
            are_equal = (given.get(name) == each.value(scope_of(example, agent)) for name, each in params)
            return example.action == self.rule.action and all(are_equal)
        return False

    def candidate(self, request: Mining) -> Candidate:
        tried, wrong = self.held_out, self.held_out_wrong
        return Candidate(
            **asdict(self.rule),
            min_precision=request.min_precision,
            support=self.support,
            held_out=tried,
            precision=1 - wrong / tried if tried else None,
            precision_at_least=max(0, 1 - wilson_upper(wrong, tried)) if tried else 0,
            usd_saved=round(self.usd, 6),
            examples=tuple(self.examples[True].values()),
            counter_examples=tuple(self.examples[False].values()),
        )

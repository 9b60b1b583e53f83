"""The past decisions that rules are mined from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, NoReturn

from airlock.adapters.decision_log.usage import Past
from airlock.adapters.store.rules import Learned, replaced_by
from airlock.adapters.store.verdicts import VerdictRow
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.rules import Rule, Rulebook
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.examples import example_rows
from airlock.contract.files.reading import opened
from airlock.contract.learned import has_public_text
from airlock.contract.phrases import normalise
from airlock.contract.symbols import UNROUTED
from airlock.domain.clock import from_micros
from airlock.domain.codec import decode
from airlock.domain.errors import UsageError
from airlock.domain.flow import Json
from airlock.domain.record import Record
from airlock.domain.status import Decider, Reason, Status

_PERSON_WEIGHT = 3
_UNANSWERED_WEIGHT = 0.25
"""An unanswered escalation counts a little against every rule. Leaving it out would hide the hard cases."""
_AVOIDABLE_REVIEWS = (
    Reason.UNROUTED,
    Reason.DISAGREEMENT,
    Reason.MODEL_REFUSED,
    Reason.REASONING_EXHAUSTION,
    Reason.BUDGET_EXHAUSTED,
)


class TrainingExample(NamedTuple):
    source: str
    data: Json
    action: str
    params: Json | None
    """None where only the action is known."""
    weight: float = 1
    usd: float = 0
    """What a rule would have saved on it."""
    may_match_written_rules: bool = False
    """True for an example from a file, where it is not known whether the contract's own rules would take it."""
    arrived: datetime | None = None
    """For one from the log."""

    @property
    def is_judged_by_a_person(self) -> bool:
        return self.weight == _PERSON_WEIGHT

    @property
    def is_unanswered(self) -> bool:
        return self.weight == _UNANSWERED_WEIGHT


class Message(NamedTuple):
    """Recent traffic, whose right action is not known."""

    data: Json
    is_doubted: bool = False

    @property
    def unlabelled(self) -> TrainingExample:
        return TrainingExample("", self.data, UNROUTED, None, weight=0, may_match_written_rules=True)


def matching(book: Rulebook, example: TrainingExample, agent: Agent) -> Iterator[Rule]:
    for rule in book.candidates(agent.texts(example.data)):
        with suppress(Unknown):
            if not rule.ask and (not rule.when or rule.when.holds(scope_of(example, agent))):
                yield rule


def scope_of(example: TrainingExample, agent: Agent) -> Scope:
    return Scope("", agent.event.view(example.data), {}, _no_fact)


def _no_fact(name: str, _: Scope) -> NoReturn:
    raise Unknown(f"facts.{name} is not read for mining")


def from_log(
    past: Iterable[Past], said: Sequence[VerdictRow], agent: Agent, learned: Sequence[Learned], usd_a_review: float
) -> Iterator[TrainingExample]:
    """The log's decisions, and then those of the contract's `judgment.examples` that the log does not repeat."""
    unseen = {wording_of(each, agent): each for each in _from_contract(agent)}
    for example in _decided(past, said, agent, learned, usd_a_review):
        if unseen:
            unseen.pop(wording_of(example, agent), None)
        yield example
    yield from unseen.values()


def wording_of(example: TrainingExample, agent: Agent) -> str:
    return normalise(" ".join(agent.texts(example.data)))


def _from_contract(agent: Agent) -> Iterator[TrainingExample]:
    """An example has no parameters, so it would count against the rules for an action that needs some."""
    if not (agent.judgment and (examples := agent.judgment.examples) and has_public_text(agent)):
        return
    for number, (text, action) in enumerate(zip(examples.texts, examples.actions, strict=True), 1):
        if action == UNROUTED or action in agent.judgment.plain_actions:
            data = _nested(agent.text_paths[0], text)
            yield TrainingExample(f"example {number}", data, action, None, may_match_written_rules=True)


def _decided(
    past: Iterable[Past], said: Sequence[VerdictRow], agent: Agent, learned: Sequence[Learned], usd_a_review: float
) -> Iterator[TrainingExample]:
    """A person's later verdict replaces what was done. `learned` has the learned rules, in any state."""
    later = {each.dfid: each for each in sorted(said, key=_precedence) if each.occasion != "escalation"}
    overruled = {
        s.dfid: s.proposer.removeprefix("rule ") for s in said if s.proposer and s.proposer.startswith("rule ")
    }
    reversals, replaced = {each.reversal for each in said}, replaced_by(learned)
    names = {each.name for each in learned} | replaced
    for each in past:
        rule, verdict = each.rule or overruled.get(each.dfid), later.get(each.dfid)
        # Skip written rules' decisions: a mined copy would lack their checks on facts, and fire where those say no.
        if each.dfid in reversals or each.doubt == Reason.RULE_ERROR or (rule and rule not in names):
            continue
        is_withdrawn = each.decided_by == Decider.RULE and not (
            verdict or rule in agent.rules.named or rule in replaced
        )
        if not is_withdrawn and not agent.event.fault(data := decode(each.event)):
            action, params, weight = _label(each, verdict)
            if params and action in agent.actions:  # the log has a long number as text
                params = agent.actions[action].params.completed(params)
            usd = each.cost_usd + usd_a_review * (each.doubt in _AVOIDABLE_REVIEWS)
            yield TrainingExample(
                each.dfid, data, action, params, weight, usd, arrived=from_micros(each.arrived_micros)
            )


def _precedence(said: VerdictRow) -> int:
    return {"right": 0, "reverse": 1}.get(said.verdict, 2)


def _label(past: Past, verdict: VerdictRow | None) -> tuple[str, Json | None, float]:
    if verdict and verdict.verdict == "wrong":
        return verdict.action or UNROUTED, verdict.params, _PERSON_WEIGHT
    if past.status == Status.ESCALATED:
        return UNROUTED, None, _UNANSWERED_WEIGHT
    if past.status == Status.REJECTED or (verdict and verdict.reversal):
        return UNROUTED, None, _PERSON_WEIGHT
    weight = _PERSON_WEIGHT if verdict or past.decided_by == Decider.PERSON else 1
    return past.action, decode(past.params), weight


def traffic_in(records: Iterable[Record], agent: Agent) -> Iterator[Message]:
    for each in records:
        if not (each.erased or each.reverses or each.parent or agent.event.fault(each.event)):
            reasons = {each.reason, *(review.reason for review in each.reviews)}
            yield Message(each.event, is_doubted=each.model is not None and not reasons.isdisjoint(_AVOIDABLE_REVIEWS))


def from_csv(path: Path, agent: Agent, usd_each: float) -> Iterator[TrainingExample]:
    if not has_public_text(agent):
        raise UsageError(f"{agent.name} has no text_field that is not private, so no rule can be mined from text")
    with opened(path) as file:
        for line, text, action in example_rows(str(path), file, [*agent.actions, UNROUTED]):
            data = _nested(agent.text_paths[0], text)
            yield TrainingExample(f"line {line}", data, action, None, usd=usd_each, may_match_written_rules=True)


def _nested(path: tuple[str, ...], text: str) -> Json:
    return {path[0]: _nested(path[1:], text) if path[1:] else text}

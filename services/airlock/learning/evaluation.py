"""How an agent does on events whose right actions are known."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from airlock.contract.agent import Tenant
from airlock.contract.problems import unknown
from airlock.contract.spec import UNROUTED
from airlock.facts.reader import Facts
from airlock.flow.clock import system_clock
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.flow import Flow
from airlock.flow.message import Channel, Message
from airlock.flow.status import Decider, Reason
from airlock.intake.stage import arrive
from airlock.learning.dry.models import Models
from airlock.learning.dry.passage import take_through
from airlock.learning.dry.recording import GRANTED, Outcome, Untold
from airlock.review.statistics import share
from airlock.runner.catalog import Case

_PAIRS = 10
_STEPS = 10


class Tried(NamedTuple):
    label: str
    outcome: Outcome
    sureness: float | None
    """None where no setting would let its proposal run."""


class OfAction(Struct, frozen=True):
    action: str
    labelled: int
    precision: float | None
    recall: float | None
    """Both of what ran with no person."""


class Confusion(Struct, frozen=True):
    label: str
    proposed: str
    events: int


class Trade(Struct, frozen=True):
    automated: float
    error: float


class Evaluation(Struct, frozen=True):
    variant: str
    events: int
    accuracy: float
    """Of the proposal, whether or not it ran."""
    automated: float
    error: float | None
    """Among the automated."""
    judgment_surface: float
    unrouted_rate: float
    cost_usd: float
    total_usd: float
    actions: list[OfAction]
    confused: list[Confusion]
    trade: list[Trade]
    """If the surest proposals ran, and so many of them."""


def labelled(raw: bytes, tenant: Tenant, columns: Sequence[str]) -> tuple[Case, str]:
    """The label is in a field that the contract does not declare, so no rule or model can see it."""
    arrival = arrive(tenant, Message(Channel.EVENTS, tenant.name, "", raw), system_clock())
    flow, where = arrival.flow, f"event {arrival.flow.event.id or '(no id)'}"
    if arrival.refusal:
        raise UsageError(f"{where}: {arrival.refusal.detail}")
    agent = tenant.agents[flow.agent]
    hidden = {key.strip().lower(): value for key, value in flow.event.data.items() if key not in agent.event.fields}
    if not (label := next((hidden[name.lower()] for name in columns if name.lower() in hidden), None)):
        raise UsageError(f"{where} has no label under {' or '.join(columns)}; name an undeclared column with --label")
    if not isinstance(label, str) or label not in (*agent.actions, UNROUTED):
        raise UsageError(f"{where}: {unknown('action', str(label)[:100], [*agent.actions, UNROUTED])}")
    return Case(flow, tenant, agent), label


async def try_on(case: Case, label: str, facts: Facts, models: Models) -> Tried:
    try:
        outcome, flow = await take_through(case, facts, models)
    except Untold as untold:
        raise AirlockError(f"event {case.flow.event.id} cannot be decided: {untold}") from None
    return Tried(label, outcome, _sureness(outcome, flow))


def _sureness(outcome: Outcome, flow: Flow) -> float | None:
    """What ran comes first. Then a classifier's confidence, or the share of samples that agreed."""
    if flow.proposal is None or outcome.verdict not in (GRANTED, Reason.DISAGREEMENT):
        return None
    grounds = next((e.model for e in reversed(flow.trail) if e.model and e.model.keys() & {"round", "guess"}), {})
    votes = [
        s.action == outcome.action for s in flow.deliberation.samples if s.round == grounds.get("round") and not s.check
    ]
    sure = 1 if flow.proposal.by is Decider.RULE else grounds.get("confidence", sum(votes) / len(votes) if votes else 1)
    return float(sure) + (outcome.verdict == GRANTED)


def evaluate(variant: str, tried: Sequence[Tried], usd_a_review: float) -> Evaluation:
    ran = [each for each in tried if each.outcome.verdict == GRANTED]
    labels, proposed = Counter(each.label for each in tried), Counter(each.outcome.action or UNROUTED for each in ran)
    right = Counter(each.label for each in ran if each.label == each.outcome.action)
    confused = Counter((t.label, t.outcome.action) for t in tried if t.outcome.action and t.outcome.action != t.label)
    cost = sum(each.outcome.cost_usd for each in tried)
    return Evaluation(
        variant=variant,
        events=len(tried),
        accuracy=sum(each.label == (each.outcome.action or UNROUTED) for each in tried) / len(tried),
        automated=len(ran) / len(tried),
        error=1 - right.total() / len(ran) if ran else None,
        judgment_surface=1 - sum((each.outcome.by or "").startswith("rule ") for each in tried) / len(tried),
        unrouted_rate=sum(each.outcome.verdict == Reason.UNROUTED for each in tried) / len(tried),
        cost_usd=cost,
        total_usd=cost + usd_a_review * (len(tried) - len(ran)),
        actions=[
            OfAction(name, labels[name], share(right[name], proposed[name]), share(right[name], labels[name]))
            for name in sorted({*labels, *proposed} - {UNROUTED})
        ],
        confused=[Confusion(*pair, number) for pair, number in confused.most_common(_PAIRS)],
        trade=_trade(tried, len(ran)),
    )


def _trade(tried: Sequence[Tried], ran: int) -> list[Trade]:
    """Only between unequal scores could a threshold stand."""
    ranked = sorted(((t.sureness, t.label != t.outcome.action) for t in tried if t.sureness is not None), reverse=True)
    errors = list(accumulate(int(is_wrong) for _, is_wrong in ranked))
    cuts = [n for n in range(1, len(ranked) + 1) if n == len(ranked) or ranked[n][0] != ranked[n - 1][0]]
    wanted = (ran, *(step * len(tried) / _STEPS for step in range(1, _STEPS + 1)))
    chosen = {min(cuts, key=lambda cut: abs(cut - each)) for each in wanted if cuts}
    return [Trade(cut / len(tried), errors[cut - 1] / cut) for cut in sorted(chosen)]

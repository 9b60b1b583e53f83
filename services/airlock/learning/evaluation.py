"""How an agent does on events whose right actions are known."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from airlock.adapters.facts.reader import Facts
from airlock.contract.problems import unknown
from airlock.contract.symbols import UNROUTED
from airlock.contract.tenant import Tenant
from airlock.domain.clock import system_clock
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.flow import Flow
from airlock.domain.message import Channel, Message
from airlock.domain.status import Decider, Reason
from airlock.learning.review_statistics import share
from airlock.learning.simulation.models import SimulatedModels
from airlock.learning.simulation.recording import GRANTED, NotRecorded, RecordedOutcome
from airlock.learning.simulation.run import simulate_to_verdict
from airlock.pipeline.intake.stage import arrive
from airlock.runtime.contract_cache import FlowContext

_CONFUSED_PAIRS = 10
_CURVE_POINTS = 10


class Tried(NamedTuple):
    label: str
    outcome: RecordedOutcome
    sureness: float | None
    """For ranking proposals. None if no threshold would let this one run."""


class ActionScore(Struct, frozen=True):
    action: str
    labelled: int
    precision: float | None
    recall: float | None
    """Precision and recall count only what would run without a person."""


class Confusion(Struct, frozen=True):
    label: str
    proposed: str
    events: int


class TradeOff(Struct, frozen=True):
    automated: float
    error: float


class Evaluation(Struct, frozen=True):
    variant: str
    events: int
    accuracy: float
    """The share of proposals that were right, whether or not they would run."""
    automated: float
    error: float | None
    """The share of automated decisions that were wrong."""
    judgment_surface: float
    unrouted_rate: float
    cost_usd: float
    total_usd: float
    actions: list[ActionScore]
    confused: list[Confusion]
    trade: list[TradeOff]
    """The error rate at each level of automation, if the surest proposals were the ones to run."""


def labelled(raw: bytes, tenant: Tenant, columns: Sequence[str]) -> tuple[FlowContext, str]:
    """An event and its label. The label's field is undeclared, so no rule or model can see it."""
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
    return FlowContext(flow, tenant, agent), label


async def try_on(context: FlowContext, label: str, facts: Facts, models: SimulatedModels) -> Tried:
    try:
        outcome, flow = await simulate_to_verdict(context, facts, models)
    except NotRecorded as missing:
        raise AirlockError(f"event {context.flow.event.id} cannot be decided: {missing}") from None
    return Tried(label, outcome, _sureness(outcome, flow))


def _sureness(outcome: RecordedOutcome, flow: Flow) -> float | None:
    """Granted proposals rank first. Ties go by a classifier's risk, a function's confidence or the samples' votes."""
    if flow.proposal is None or outcome.verdict not in (GRANTED, Reason.DISAGREEMENT):
        return None
    grounds = next((e.model for e in reversed(flow.trail) if e.model and e.model.keys() & {"round", "guess"}), {})
    last_round = (s for s in flow.deliberation.samples if s.round == grounds.get("round") and not s.check)
    votes = [sample.action == outcome.action for sample in last_round]
    sure = 1 - grounds["risk"] if "risk" in grounds else sum(votes) / len(votes) if votes else 1
    if "confidence" in grounds:
        sure = grounds["confidence"] or 0
    return float(1 if flow.proposal.by is Decider.RULE else sure) + (outcome.verdict == GRANTED)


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
            ActionScore(name, labels[name], share(right[name], proposed[name]), share(right[name], labels[name]))
            for name in sorted({*labels, *proposed} - {UNROUTED})
        ],
        confused=[Confusion(*pair, number) for pair, number in confused.most_common(_CONFUSED_PAIRS)],
        trade=_trade(tried, len(ran)),
    )


def _trade(tried: Sequence[Tried], ran: int) -> list[TradeOff]:
    """Points on the curve of automation against error. A threshold can fall only between unequal scores."""
    ranked = sorted(((t.sureness, t.label != t.outcome.action) for t in tried if t.sureness is not None), reverse=True)
    errors = list(accumulate(int(is_wrong) for _, is_wrong in ranked))
    cuts = [n for n in range(1, len(ranked) + 1) if n == len(ranked) or ranked[n][0] != ranked[n - 1][0]]
    wanted = (ran, *(step * len(tried) / _CURVE_POINTS for step in range(1, _CURVE_POINTS + 1)))
    chosen = {min(cuts, key=lambda cut: abs(cut - each)) for each in wanted if cuts}
    return [TradeOff(cut / len(tried), errors[cut - 1] / cut) for cut in sorted(chosen)]

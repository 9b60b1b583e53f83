"""For each agent: how much needed judgment, what people made of it, and what it all cost."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date

from msgspec import Struct
from msgspec.structs import asdict

from airlock.adapters.decision_log.usage import Slice, UsageQueries
from airlock.contract.tenant import Tenant
from airlock.domain.flow import Json
from airlock.domain.grouping import grouped
from airlock.domain.status import Decider, Reason, Status
from airlock.domain.traffic import Outlook
from airlock.learning.escalation_groups.showing import EscalationGroup
from airlock.learning.review_statistics import share
from airlock.learning.versions import Version, versions_in

_ENOUGH_TO_COMPARE = 30


class Figures(Struct, frozen=True, kw_only=True):
    decisions: int
    """The flows that are neither held nor dead."""
    judgment_surface: float | None
    escalation_rate: float | None
    disagreement_rate: float | None
    override_rate: float | None
    """The share of answered proposals that people changed or rejected."""
    cost_usd: float
    """The cost of models."""
    total_usd: float
    """The cost of models, plus one review for each escalation."""
    total_usd_each: float | None


class Week(Figures, frozen=True, kw_only=True):
    week: date


class Cascade(Figures, frozen=True, kw_only=True):
    """The figures for the flows that were sent to one list of models."""

    cascade: str


class Report(Figures, frozen=True, kw_only=True):
    tenant: str
    agent: str
    usd_a_review: float | None
    sided_with: dict[str, int]
    weeks: list[Week]
    cascades: list[Cascade]
    cheapest: str | None
    versions: list[Version]
    classifiers: list[Outlook] = []
    escalation_groups: list[EscalationGroup] = []


def report(usage: UsageQueries, tenant: Tenant) -> list[Report]:
    slices, counts = grouped(usage.slices(), lambda each: each.agent), usage.model_outcomes()
    idle = () if usage.job else tenant.agents
    names = [usage.agent] if usage.agent else sorted({*idle, *slices} - {""})
    return [
        _agent_report(tenant, name, slices.get(name, []), versions_in([h for h in counts if h.agent == name]))
        for name in names
    ]


def _agent_report(tenant: Tenant, agent: str, slices: list[Slice], versions: list[Version]) -> Report:
    def figures(part: Sequence[Slice]) -> Json:
        return asdict(_figures(part, tenant.reviews.usd_each or 0))

    sided = Counter[str]()
    for each in slices:
        sided[each.sided] += each.flows
    by_cascade = grouped((each for each in slices if each.cascade), lambda each: each.cascade)
    cascades = [Cascade(cascade=name, **figures(own)) for name, own in sorted(by_cascade.items())]
    compared = [each for each in cascades if each.decisions >= _ENOUGH_TO_COMPARE]
    return Report(
        **figures(slices),
        tenant=tenant.name,
        agent=agent,
        usd_a_review=tenant.reviews.usd_each,
        sided_with={name: number for name, number in sided.most_common() if name},
        weeks=[Week(week=week, **figures(own)) for week, own in sorted(grouped(slices, lambda s: s.week).items())],
        cascades=cascades,
        cheapest=min(compared, key=lambda each: each.total_usd_each or 0).cascade if len(compared) > 1 else None,
        versions=versions,
    )


def _figures(slices: Sequence[Slice], usd_a_review: float) -> Figures:
    def count(holds: Callable[[Slice], object]) -> int:
        return sum(each.flows for each in slices if each.status not in (Status.HELD, Status.DEAD) and holds(each))

    decisions, escalated, cost = count(lambda _: True), count(lambda s: s.doubt), sum(each.cost_usd for each in slices)
    total = cost + usd_a_review * escalated
    return Figures(
        decisions=decisions,
        judgment_surface=share(count(lambda each: each.decided_by != Decider.RULE), decisions),
        escalation_rate=share(escalated, decisions),
        disagreement_rate=share(count(lambda each: each.doubt == Reason.DISAGREEMENT), decisions),
        override_rate=share(count(lambda each: each.review == "overridden"), count(lambda each: each.review)),
        cost_usd=round(cost, 9),
        total_usd=round(total, 9),
        total_usd_each=total / decisions if decisions else None,
    )

"""Whether people still read what they approve, and how often they disagree with each agent, rule and model."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from statistics import median

from msgspec import Struct
from msgspec.structs import astuple

from airlock.adapters.decision_log.automatic import AutomaticDecisions
from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.adapters.store import spot_checks, verdicts
from airlock.adapters.store.database import Store
from airlock.adapters.store.verdicts import VerdictRow
from airlock.contract.tenant import Tenant
from airlock.domain.clock import from_micros
from airlock.domain.error_rates import LAPSES_AFTER, SpotCheck, Stratum, estimate, rarely_drawn, strata_of
from airlock.domain.grouping import grouped

AGREEING = ("approve", "right")
_OVERRIDING = ("change", "reject", "wrong", "reverse")
_ENOUGH = 10
_HASTY_SECONDS = 5
_UNCRITICAL_SHARE = 0.95
_Z = 1.96
_EPOCH = from_micros(0)


class ReviewerStatistics(Struct, frozen=True):
    by: str
    answers: int
    approved: float | None
    """The share of the proposals that they reviewed and agreed with."""
    median_seconds: float | None
    signs: list[str]
    """Signs that they approve without reading."""


class ProposerStatistics(Struct, frozen=True):
    agent: str
    proposer: str
    answered: int
    """Its escalated proposals that a person answered."""
    override_rate: float | None
    spot_checks: int
    error_rate: float | None
    """Measured on spot checks only, since only those are a random sample of what it executed."""
    error_rate_at_least: float | None
    error_rate_at_most: float | None
    """The ends of a two-sided 95% Wilson interval."""
    marked_wrong: int
    """How many were marked wrong outside spot checks."""
    reversed: int


class AgentStatistics(Struct, frozen=True):
    agent: str
    spot_checks: int
    wrong: int
    error_rate: float | None
    """Each rule and model weighs as much as its share of the decisions, so this is not `wrong` over `spot_checks`."""
    error_rate_at_least: float
    error_rate_at_most: float
    """The ends of a two-sided 95% interval."""
    decisions: int
    """The automatic decisions that the checks stand for."""
    unchecked_share: float
    """The share of them whose rule or model has no check. The interval lets those have any error rate."""


class Statistics(Struct, frozen=True):
    reviewers: list[ReviewerStatistics]
    proposers: list[ProposerStatistics]
    agents: list[AgentStatistics]
    """Those that have spot checks."""


def statistics(store: Store, log: DecisionLog, tenant: Tenant, since: datetime, now: datetime) -> Statistics:
    with store.reading() as transaction:
        given = verdicts.since(transaction, tenant.name, since)
        names = sorted({each.agent for each in given if each.occasion == "spot check"})
        checks = {agent: spot_checks.answered(transaction, tenant.name, agent, since) for agent in names}
    by_reviewer = grouped((each for each in given if each.occasion != "hindsight"), lambda each: each.by)
    by_proposer = grouped((each for each in given if each.proposer), lambda each: (each.agent, each.proposer or ""))
    checked = {agent: grouped(own, lambda check: check.proposer) for agent, own in checks.items()}
    return Statistics(
        [_reviewer(name, own) for name, own in sorted(by_reviewer.items())],
        [
            _proposer(agent, name, own, checked.get(agent, {}).get(name, []))
            for (agent, name), own in sorted(by_proposer.items())
        ],
        [_agent(log, tenant, agent, own, since, now) for agent, own in checks.items()],
    )


def agent_error(
    store: Store, log: DecisionLog, tenant: Tenant, agent: str, since: datetime, now: datetime
) -> AgentStatistics:
    """The error rate of an agent's automatic decisions, by the spot checks that were answered since then."""
    with store.reading() as transaction:
        checks = spot_checks.answered(transaction, tenant.name, agent, since)
    return _agent(log, tenant, agent, checks, since, now)


def _agent(
    log: DecisionLog, tenant: Tenant, agent: str, checks: Sequence[SpotCheck], since: datetime, now: datetime
) -> AgentStatistics:
    """The checks stand for the decisions since then, or since the oldest that was checked if that is earlier."""
    automatic = AutomaticDecisions.of_agent(log, tenant.name, agent, max(since, _EPOCH) - LAPSES_AFTER, now)
    located = automatic.locate([check.dfid for check in checks])
    decided = automatic.counts(min([since, *(each.at for each in located.values())]))
    rate = estimate(strata_of(checks, decided, rarely_drawn(decided, tenant.reviews.sampled)))
    return AgentStatistics(agent, *astuple(rate))


def _reviewer(name: str, given: list[VerdictRow]) -> ReviewerStatistics:
    agreed = [each.verdict in AGREEING for each in given if each.proposer and each.verdict in AGREEING + _OVERRIDING]
    times = [each.seconds for each in given if each.seconds is not None]
    approved, seconds, signs = share(sum(agreed), len(agreed)), median(times) if times else None, []
    if len(times) >= _ENOUGH and median(times) < _HASTY_SECONDS:
        signs.append(f"usually answers within {_HASTY_SECONDS} s")
    if len(agreed) >= _ENOUGH and sum(agreed) >= _UNCRITICAL_SHARE * len(agreed):
        signs.append("hardly ever disagrees")
    return ReviewerStatistics(name, len(given), approved, seconds, signs)


def _proposer(agent: str, name: str, given: list[VerdictRow], checks: list[SpotCheck]) -> ProposerStatistics:
    said = Counter((each.occasion, each.verdict) for each in given)
    overridden = said["escalation", "change"] + said["escalation", "reject"]
    answered = overridden + said["escalation", "approve"]
    rate = estimate([Stratum(len(checks), len(checks), sum(check.is_wrong for check in checks))])
    rates = rate.error_rate, rate.at_least if checks else None, rate.at_most if checks else None
    post_review = said["hindsight", "wrong"], said["hindsight", "reverse"] + said["spot check", "reverse"]
    return ProposerStatistics(agent, name, answered, share(overridden, answered), len(checks), *rates, *post_review)


def share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def wilson_upper(part: int, whole: int) -> float:
    return min(1, (part + _Z**2 / 2 + _Z * math.sqrt(part * (whole - part) / whole + _Z**2 / 4)) / (whole + _Z**2))

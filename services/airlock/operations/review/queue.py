"""Which escalated flows and spot checks are offered to people, and which stay in the backlog."""

import asyncio
import math

from msgspec import Struct

from airlock.adapters.store import alerts, escalations, spot_checks, waiting
from airlock.adapters.store.escalations import EscalationGroup, Place, QueueShare
from airlock.contract.agent import Agent
from airlock.contract.problems import unknown
from airlock.contract.tenant import Tenant
from airlock.domain.alert import Alert
from airlock.domain.errors import UsageError
from airlock.domain.record import Record, waiting_record
from airlock.domain.steps import Queue
from airlock.operations.api import LocalApi
from airlock.operations.decisions import latest_records, require_dfid
from airlock.operations.operation import PAGE, Limit, operation
from airlock.operations.review.answers import after_spot_checks
from airlock.operations.review.budget import Allowance, allowances
from airlock.operations.roles import REVIEWERS, VIEWERS
from airlock.operations.selecting import having_job

_GROUPS = 5


class Page(Struct, frozen=True):
    records: list[Record]
    next: str | None
    """What to give as `after` for the next page."""
    allowances: list[Allowance]


@operation("GET /reviews", VIEWERS)
def list_reviews(
    api: LocalApi,
    tenant: str | None,
    agent: str | None = None,
    owner: str | None = None,
    backlog: bool = False,
    after: str | None = None,
    limit: Limit = PAGE,
    job: str | None = None,
) -> Page:
    """The escalated flows that today's budget reaches or, with `backlog`, the rest. The highest stakes are first."""
    tenants, (from_tenant, from_place) = _tenants(api, tenant, agent, owner, job), _cursor(after)
    records: list[Record] = []
    with api.store.reading() as transaction:
        allowed = allowances(transaction, tenants, api.clock())
        for each, allowance in zip(tenants, allowed, strict=True):
            if each.name < from_tenant or not (allowance.backlog if backlog else allowance.offered):
                continue
            cutoff = escalations.place_of(transaction, each.name, allowance.offered) if allowance.backlog else None
            starts = filter(None, (from_place if each.name == from_tenant else None, cutoff if backlog else None))
            span = max(starts, default=None), None if backlog else cutoff
            for place, row in escalations.listing(
                transaction, each.name, _shares(each, agent, owner), *span, limit - len(records) + 1, job
            ):
                if len(records) == limit:
                    return Page(records, "~".join([each.name, *map(repr, place)]), allowed)
                records.append(waiting_record(row.flow, row.since))
    return Page(records, None, allowed)


def waiting_for(api: LocalApi, tenant: str, owner: str | None, job: str | None) -> tuple[int, int]:
    """How many of an owner's or a job's reviews are on offer, and how many are in the backlog."""
    (contracts,) = _tenants(api, tenant, None, owner, job)
    shares = _shares(contracts, None, owner)
    with api.store.reading() as transaction:
        (allowance,) = allowances(transaction, [contracts], api.clock())
        if not (owner or job):
            return allowance.offered, allowance.backlog
        total = escalations.count(transaction, tenant, shares, job, None)
        cutoff = escalations.place_of(transaction, tenant, allowance.offered) if allowance.backlog else None
        offered = escalations.count(transaction, tenant, shares, job, cutoff) if cutoff else total
    return offered, total - offered


def escalated(api: LocalApi, tenant: str | None, dfid: str) -> Record | None:
    """Read from the store, so that people can answer while the log is down."""
    require_dfid(dfid)
    with api.store.reading() as transaction:
        row = waiting.find(transaction, Queue.REVIEW, dfid)
    return waiting_record(row.flow, row.since) if row and tenant in (None, row.flow.tenant) else None


@operation("GET /reviews/spot-checks", VIEWERS)
async def list_spot_checks(
    api: LocalApi, tenant: str | None, agent: str | None = None, owner: str | None = None, job: str | None = None
) -> list[Record]:
    """Automatic decisions that were drawn at random, to be marked right or wrong."""
    records, has_counted = await asyncio.to_thread(_offer_spot_checks, api, tenant, agent, owner, job)
    if has_counted:
        await after_spot_checks(api)
    return [each for each in records if job in (None, each.job)]


def _offer_spot_checks(
    api: LocalApi, tenant: str | None, agent: str | None, owner: str | None, job: str | None
) -> tuple[list[Record], bool]:
    """Also returns whether one came up that someone had judged already."""
    tenants, now = _tenants(api, tenant, agent, owner, job), api.clock()
    records, has_counted = list[Record](), False
    may_answer = api.caller.role in REVIEWERS  # a viewer sees those that are on offer, and draws none
    with api.store.reading() as transaction:
        numbers = [min(each.spot_checks, PAGE) for each in allowances(transaction, tenants, now)]
    for each, number in zip(tenants, numbers, strict=True):
        if number:
            with api.store.transaction() as transaction:
                if may_answer:
                    spot_checks.offer(transaction, each.name, number, now)
                times = spot_checks.offered(transaction, each.name, number, _shares(each, agent, owner))
                has_counted |= may_answer and spot_checks.count_verdicts(transaction, each.name, (), now)
            records += filter(None, map(latest_records(api, each.name, times).get, times))
    return records, has_counted


def alert_on_overruns(api: LocalApi) -> None:
    """Alert when a tenant's escalations exceed its daily review budget, at most once a day."""
    now = api.clock()
    if not (budgeted := [tenant for tenant in api.contract_cache.tenants() if tenant.reviews.per_day is not None]):
        return
    with api.store.reading() as transaction:
        alerted = escalations.overrun_today(transaction, now.date())
        allowed = allowances(transaction, [tenant for tenant in budgeted if tenant.name not in alerted], now)
    for over in (each for each in allowed if each.escalations > (each.per_day or 0)):
        with api.store.transaction() as transaction:
            if escalations.note_overrun(transaction, over.tenant, now.date()):
                detail = _overrun(over, escalations.largest_groups(transaction, over.tenant, _GROUPS))
                alerts.emit(
                    transaction,
                    Alert(
                        kind="reviews.overrun",
                        at=now,
                        tenant=over.tenant,
                        detail=detail,
                        value=over.escalations,
                        threshold=over.per_day,
                    ),
                )


def _tenants(api: LocalApi, tenant: str | None, agent: str | None, owner: str | None, job: str | None) -> list[Tenant]:
    """Refuses a misspelt name, which would otherwise look like an empty queue."""
    tenants = (
        [api.contract_cache.tenant(tenant)] if tenant else sorted(api.contract_cache.tenants(), key=lambda t: t.name)
    )
    agents, owners = {a for t in tenants for a in t.agents}, {owner for t in tenants for owner in t.owners}
    for kind, name, known in (("agent", agent, agents), ("owner", owner, owners)):
        if name and name not in known:
            raise UsageError(unknown(kind, name, known))
    return tenants if job is None else having_job(api, tenants, job)


def _shares(tenant: Tenant, name: str | None, owner: str | None) -> dict[str, QueueShare] | None:
    """By the current contract, so that a queue follows a change of owner."""

    def share(agent: Agent) -> QueueShare:
        has_the_rest = owner in (None, agent.owner)
        theirs = {action: owner in (None, agent.owner_of(action)) for action in agent.actions}
        return QueueShare([action for action in theirs if theirs[action] != has_the_rest], has_the_rest)

    agents = (agent for agent in tenant.agents.values() if name in (None, agent.name))
    return {agent.name: share(agent) for agent in agents} if name or owner else None


def _cursor(after: str | None) -> tuple[str, Place | None]:
    try:
        tenant, rank, at, row = (after or "~0~0~0").split("~")
        if math.isfinite(float(rank)) and all(0 <= int(each) < 2**63 for each in (at, row)):
            return tenant, (float(rank), int(at), int(row))
    except ValueError:
        pass
    raise UsageError("after: give the `next` of the page before")


def _overrun(over: Allowance, groups: list[EscalationGroup]) -> str:
    named = (
        f"{g.size:,} {g.reason} of {g.agent}"
        + (f" for {g.action}" if g.action else "")
        + (f" ({g.cause})" if g.cause else "")
        for g in groups
    )
    return (
        f"More is escalated than the {over.per_day:,} reviews a day allow, and {over.backlog:,} wait in the backlog. "
        f"Treat this as a defect in the rules, not as a need for more reviewers. "
        f"The largest groups: {'; '.join(named)}."
    )

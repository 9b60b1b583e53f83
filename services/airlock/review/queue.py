"""What is put before people, and what stays in the backlog."""

import math
from dataclasses import dataclass

from msgspec import Struct

from airlock.contract.agent import Agent, Tenant
from airlock.contract.problems import unknown
from airlock.flow.alert import Alert
from airlock.flow.clock import Clock, midnight_before
from airlock.flow.errors import UsageError
from airlock.flow.record import Record, waiting_record
from airlock.flow.steps import Queue
from airlock.review.budget import Allowance, allowances
from airlock.runner.catalog import Catalog
from airlock.store import alerts, escalations, spot_checks, waiting
from airlock.store.database import Store
from airlock.store.escalations import Group, Place, Share

PAGE = 200
_GROUPS = 5


class Whose(Struct, frozen=True, kw_only=True, omit_defaults=True):
    agent: str | None = None
    owner: str | None = None


ANYONES = Whose()


class Page(Struct, frozen=True):
    records: list[Record]
    next: str | None
    """What to give as `after` for the next page."""
    allowances: list[Allowance]


@dataclass(frozen=True)
class ReviewQueue:
    store: Store
    catalog: Catalog
    clock: Clock

    def page(self, tenant: str | None, whose: Whose, *, backlog: bool, after: str | None, limit: int) -> Page:
        """Tenant by tenant: the highest stakes first, and among equals the oldest."""
        tenants, (from_tenant, from_place) = self._tenants(tenant, whose), _cursor(after)
        records: list[Record] = []
        with self.store.reading() as transaction:
            allowed = allowances(transaction, tenants, self.clock())
            for each, allowance in zip(tenants, allowed, strict=True):
                if each.name < from_tenant or not (allowance.backlog if backlog else allowance.offered):
                    continue
                line = escalations.place_of(transaction, each.name, allowance.offered) if allowance.backlog else None
                starts = filter(None, (from_place if each.name == from_tenant else None, line if backlog else None))
                span = max(starts, default=None), None if backlog else line
                for place, row in escalations.listing(
                    transaction, each.name, _shares(each, whose), *span, limit - len(records) + 1
                ):
                    if len(records) == limit:
                        return Page(records, "~".join([each.name, *map(repr, place)]), allowed)
                    records.append(waiting_record(row.flow, row.since))
        return Page(records, None, allowed)

    def escalated(self, tenant: str | None, dfid: str) -> Record | None:
        with self.store.reading() as transaction:
            row = waiting.find(transaction, Queue.REVIEW, dfid)
        return waiting_record(row.flow, row.since) if row and tenant in (None, row.flow.tenant) else None

    def spot_checks(self, tenant: str | None, whose: Whose) -> dict[str, dict[str, int]]:
        """Tenant -> DFID -> when it was decided."""
        tenants, now, offered = self._tenants(tenant, whose), self.clock(), {}
        with self.store.reading() as transaction:
            numbers = [min(each.spot_checks, PAGE) for each in allowances(transaction, tenants, now)]
        for each, number in zip(tenants, numbers, strict=True):
            if number:
                with self.store.transaction() as transaction:
                    spot_checks.offer(transaction, each.name, number, midnight_before(now))
                    offered[each.name] = spot_checks.offered(transaction, each.name, number, _shares(each, whose))
        return offered

    def tell_of_overruns(self) -> None:
        """Once a day for each tenant."""
        now = self.clock()
        if not (budgeted := [tenant for tenant in self.catalog.tenants() if tenant.reviews.per_day is not None]):
            return
        with self.store.reading() as transaction:
            told = escalations.overrun_today(transaction, now.date())
            allowed = allowances(transaction, [tenant for tenant in budgeted if tenant.name not in told], now)
        for over in (each for each in allowed if each.escalations > (each.per_day or 0)):
            with self.store.transaction() as transaction:
                if escalations.note_overrun(transaction, over.tenant, now.date()):
                    detail = _overrun(over, escalations.largest_groups(transaction, over.tenant, _GROUPS))
                    alerts.sound(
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

    def _tenants(self, tenant: str | None, whose: Whose) -> list[Tenant]:
        """A misspelt name would otherwise look like an empty queue."""
        tenants = [self.catalog.tenant(tenant)] if tenant else sorted(self.catalog.tenants(), key=lambda t: t.name)
        agents, owners = {a for t in tenants for a in t.agents}, {owner for t in tenants for owner in t.owners}
        for kind, name, known in (("agent", whose.agent, agents), ("owner", whose.owner, owners)):
            if name and name not in known:
                raise UsageError(unknown(kind, name, known))
        return tenants


def _shares(tenant: Tenant, whose: Whose) -> dict[str, Share] | None:
    """By the current contract, so that a queue follows a change of owner."""

    def share(agent: Agent) -> Share:
        has_the_rest = whose.owner in (None, agent.owner)
        theirs = {action: whose.owner in (None, agent.owner_of(action)) for action in agent.actions}
        return Share([action for action in theirs if theirs[action] != has_the_rest], has_the_rest)

    agents = (agent for agent in tenant.agents.values() if whose.agent in (None, agent.name))
    return {agent.name: share(agent) for agent in agents} if whose.agent or whose.owner else None


def _cursor(after: str | None) -> tuple[str, Place | None]:
    try:
        tenant, rank, at, row = (after or "~0~0~0").split("~")
        if math.isfinite(float(rank)) and all(0 <= int(each) < 2**63 for each in (at, row)):
            return tenant, (float(rank), int(at), int(row))
    except ValueError:
        pass
    raise UsageError("after: give the `next` of the page before")


def _overrun(over: Allowance, groups: list[Group]) -> str:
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

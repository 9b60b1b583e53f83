"""Circuit breakers: one for each agent, and one for each group that a monitor has stopped.

Every claim holds its agent's row, and so does every change of the agent's breaker or of one of its groups'.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import field
from sqlalchemy import Update, delete, select, update

from airlock.adapters.store import alerts, credit
from airlock.adapters.store.alerts import Emitted
from airlock.adapters.store.breaker_history import FurtherStop
from airlock.adapters.store.credit import CreditUse
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.evaluations import AgentKey, Observation
from airlock.adapters.store.tables import breakers, group_breakers
from airlock.domain.alert import Alert, AlertKind, Breach
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.codec import decode, encode
from airlock.domain.flow import Flow
from airlock.domain.status import Reason, Refusal

BreakerKey = tuple[str, str, str | None]
"""Tenant, agent, and the key of a group or None."""

MOST_OPEN_GROUPS = 20
"""More than this are a sign that the fault is the agent's."""
TOO_MANY_GROUPS = f" More than {MOST_OPEN_GROUPS} groups have crossed."
"""Ends the detail of such a trip. A recovery knows it by that, so the words must stay."""

_GROUP = "(tenant, agent, group_key) IN (SELECT * FROM batch)"


class Breaker(Breach, frozen=True, kw_only=True):
    tenant: str
    agent: str
    group_key: str | None = None
    """Set if it is one group's breaker."""
    state: Literal["open", "closed"]
    since: datetime | None = None
    """When it last opened or closed. A closed breaker's monitors count only from here."""
    by: str | None = None
    by_key: str | None = None
    """The key that `by` came with."""
    detail: str | None = None
    trip: str | None = None
    """While it is open, the id of the trip."""
    held: int = 0
    """For an agent's breaker, this takes in what its groups' hold."""
    observations: dict[str, Observation] = field(default_factory=dict)
    """Each monitor's latest value."""
    groups: "list[Breaker]" = field(default_factory=list)
    """The breakers of its groups that are open."""
    credit: CreditUse | None = None
    further_stops: list[FurtherStop] = field(default_factory=list)
    """The reasons that people have added since it opened."""

    @property
    def state_seen(self) -> str:
        """A form sends this back, so that nobody resets a trip, or overrules a reason, that they have not read."""
        return (self.trip or "") + (f"+{len(self.further_stops)}" if self.further_stops else "")

    @property
    def key(self) -> BreakerKey:
        return self.tenant, self.agent, self.group_key

    @property
    def grouping(self) -> str | None:
        return self.group_key and self.group_key.partition("/")[0]


def listing(transaction: Transaction, tenant: str | None = None) -> list[Breaker]:
    """The agents' own."""
    rows = select(breakers).order_by(breakers.c.tenant, breakers.c.agent)
    rows = rows.where(breakers.c.tenant == tenant) if tenant else rows
    return list(map(breaker_in, transaction.connection.execute(rows)))


def open_agents(transaction: Transaction) -> list[AgentKey]:
    rows = select(breakers.c.tenant, breakers.c.agent).filter_by(state="open").order_by(breakers.c.agent)
    return [(tenant, agent) for tenant, agent in transaction.connection.execute(rows)]


def of(transaction: Transaction, agent: AgentKey, *, lock: bool = False) -> Breaker:
    row = select(breakers).filter_by(tenant=agent[0], agent=agent[1])
    return breaker_in(transaction.connection.execute(row.with_for_update() if lock else row).one())


def find(transaction: Transaction, key: BreakerKey) -> Breaker:
    """A group that has no row is closed."""
    tenant, agent, group_key = key
    if group_key is None:
        return of(transaction, (tenant, agent))
    found = _groups(transaction, tenant=tenant, agent=agent, group_key=group_key)
    return found[0] if found else Breaker(tenant=tenant, agent=agent, group_key=group_key, state="closed")


def groups_of(transaction: Transaction, agent: AgentKey) -> list[Breaker]:
    return _groups(transaction, tenant=agent[0], agent=agent[1])


def open_groups(transaction: Transaction, tenant: str | None = None) -> list[Breaker]:
    return _groups(transaction, state="open", **({"tenant": tenant} if tenant else {}))


def ending_with(transaction: Transaction, agent: AgentKey) -> list[Breaker]:
    """The open groups that the agent's reset frees."""
    return _groups(transaction, tenant=agent[0], agent=agent[1], state="open", ends_with_agent=True)


def _groups(transaction: Transaction, **chosen: object) -> list[Breaker]:
    rows = select(group_breakers).filter_by(**chosen).order_by(group_breakers.c.changed_at, group_breakers.c.group_key)
    return [breaker_in(row, row.group_key) for row in transaction.connection.execute(rows)]


def refusals(transaction: Transaction, agents: Iterable[AgentKey], *, lock: bool) -> dict[AgentKey, Refusal]:
    """Why each of these agents is stopped, for those that are.

    With `lock`, none of their breakers, or their groups', can change until the transaction ends.
    """
    rows = transaction.over(
        set(agents),
        "tenant agent",
        f"""
        SELECT tenant, agent, state, detail FROM breakers WHERE (tenant, agent) IN (SELECT * FROM batch)
        ORDER BY tenant, agent {transaction.row_lock("FOR SHARE") if lock else ""}
        """,
    )
    return {
        (tenant, agent): Refusal(Reason.BREAKER_OPEN, f"The breaker of {agent} is open: {detail}")
        for tenant, agent, state, detail in rows
        if state == "open"
    }


def stopping(transaction: Transaction, batch: Sequence[Flow], *, lock: bool) -> dict[str, Refusal]:
    """By DFID, why each of these flows may not act, for those that may not. They carry their claims."""
    claims = [(flow, flow.claim) for flow in batch if flow.claim and not flow.claim.is_reversal]
    agents = refusals(transaction, ((flow.tenant, flow.agent) for flow, _ in claims), lock=lock)
    groups = _group_refusals(transaction, ((f.tenant, f.agent, key) for f, claim in claims for key in claim.groups))
    found = {}
    for flow, claim in claims if agents or groups else ():
        own = [agents.get((flow.tenant, flow.agent)), *(groups.get((flow.tenant, flow.agent, k)) for k in claim.groups)]
        if refusal := next(filter(None, own), None):
            found[flow.dfid] = refusal
    return found


def still_holding(transaction: Transaction, held: Sequence[Flow]) -> set[str]:
    """The DFIDs of those whose breakers are still open, and stay so until the transaction ends."""
    agents = refusals(transaction, ((flow.tenant, flow.agent) for flow in held), lock=True)
    keys = {flow.dfid: (flow.tenant, flow.agent, flow.hold.group if flow.hold else None) for flow in held}
    groups = _group_refusals(transaction, (key for key in keys.values() if key[2]))
    return {dfid for dfid, key in keys.items() if (key in groups if key[2] else key[:2] in agents)}


def _group_refusals(transaction: Transaction, groups: Iterable[BreakerKey]) -> dict[BreakerKey, Refusal]:
    sql = f"SELECT tenant, agent, group_key, detail FROM group_breakers WHERE state = 'open' AND {_GROUP}"
    return {
        (tenant, agent, key): Refusal(Reason.BREAKER_OPEN, f"The breaker of its group is open: {detail}", group=key)
        for tenant, agent, key, detail in transaction.over(set(groups), "tenant agent group_key", sql)
    }


def change(
    transaction: Transaction,
    seen: Breaker,
    new: Breaker,
    now: datetime,
    key: str | None = None,
    alert_after: timedelta = timedelta(),
    *,
    to_review: bool = False,
) -> Emitted | None:
    """Open or close a breaker by compare-and-set on `seen`, and return its alert if that succeeded.

    The audit entry is written with it. A caller that closes it must release the flows that it held.
    """
    agent = seen.tenant, seen.agent
    if seen.group_key:
        of(transaction, agent, lock=True)
        _add_group(transaction, seen)
    kind: AlertKind = "breaker.tripped" if new.state == "open" else "breaker.reset"
    named: dict[str, Any] = {"tenant": new.tenant, "agent": new.agent, "by": new.by, "detail": new.detail or ""}
    named |= {"to_review": to_review, "held": seen.held} if new.state == "closed" else {}
    alert = Alert(kind=kind, at=now, key=key, group_key=seen.group_key, **named, **new.breach())
    unchanged = _row_of(seen).filter_by(state=seen.state, changed_at=seen.since and to_micros(seen.since))
    changed = unchanged.values(
        state=new.state,
        changed_at=to_micros(now),
        changed_by=new.by,
        changed_key=key,
        detail=new.detail,
        monitor=new.monitor,
        value=new.value and float(new.value),
        threshold=new.threshold and float(new.threshold),
        trip=alert.id if new.state == "open" else None,
        breach=encode(new.breach()).decode() if new.monitor else None,
        **({"ends_with_agent": None} if seen.group_key else {}),
    )
    if not transaction.connection.execute(changed).rowcount:
        return None
    if new.state == "closed":
        credit.restart(transaction, agent)
    elif not seen.group_key:
        credit.wake_all(transaction, agent, now)  # so that they are held, and say why
    return alerts.emit(transaction, alert, alert_after)


def explain(transaction: Transaction, trip: Emitted, breach: Breach, now: datetime) -> None:
    """Add to a trip what has been looked up since, and let its alert go out."""
    row = _row_of(trip.alert).filter_by(trip=trip.alert.id)
    transaction.connection.execute(row.values(breach=encode(breach).decode()))
    alerts.amend(transaction, trip, breach, now)


def end_with_agent(transaction: Transaction, groups: Iterable[Breaker]) -> None:
    sql = f"UPDATE group_breakers SET ends_with_agent = true WHERE {_GROUP}"
    transaction.over((group.key for group in groups), "tenant agent group_key", sql)


def count_from(transaction: Transaction, breaker: Breaker, moment: datetime) -> None:
    """Make a closed breaker's monitors ignore every record from before this moment."""
    if breaker.group_key:
        _add_group(transaction, breaker)
    transaction.connection.execute(_row_of(breaker).values(changed_at=to_micros(moment)))


def forget_groups(transaction: Transaction, agent: AgentKey, reset_before: datetime) -> None:
    closed = delete(group_breakers).filter_by(tenant=agent[0], agent=agent[1], state="closed")
    transaction.connection.execute(closed.where(group_breakers.c.changed_at < to_micros(reset_before)))


def _add_group(transaction: Transaction, group: Breaker) -> None:
    sql = """
        INSERT INTO group_breakers (tenant, agent, group_key, state) SELECT batch.*, 'closed' FROM batch
        WHERE true ON CONFLICT DO NOTHING
    """
    transaction.over([group.key], "tenant agent group_key", sql)


def _row_of(named: Breaker | Alert) -> Update:
    if named.group_key:
        return update(group_breakers).filter_by(tenant=named.tenant, agent=named.agent, group_key=named.group_key)
    return update(breakers).filter_by(tenant=named.tenant, agent=named.agent)


def breaker_in(row: Any, group_key: str | None = None) -> Breaker:
    summary = Breach(monitor=row.monitor, value=row.value, threshold=row.threshold)  # all that older trips stored
    breach = decode(row.breach, Breach) if row.breach and row.monitor else summary
    return Breaker(
        **breach.breach(),
        tenant=row.tenant,
        agent=row.agent,
        group_key=group_key,
        state=row.state,
        since=row.changed_at and from_micros(row.changed_at),
        by=row.changed_by,
        by_key=row.changed_key,
        detail=row.detail,
        trip=row.trip,
    )

"""Credit: how many more effects an agent may have before its monitors have evaluated those that it has had.

A claim adds a row to `unchecked`. The monitor marks the row when it logs the effect, and the next evaluation that
succeeds deletes it. Whoever adds or deletes rows holds the agent's row in `credits`, which counts them.

Workflows have a second account, under the agent's name with a suffix. In one they could leave nothing for their steps.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import Select, delete, func, select, text, update

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.evaluations import AgentKey
from airlock.adapters.store.tables import credits, flows, unchecked, waiting
from airlock.contract.tenant import Tenant
from airlock.domain.claim import Allowance
from airlock.domain.clock import to_micros
from airlock.domain.flow import Flow
from airlock.domain.grouping import grouped
from airlock.domain.record import Record
from airlock.domain.steps import Queue

TURNS_OVER_WITHIN = timedelta(seconds=2)
"""How long a healthy monitor takes, at most, to return the credit of a quick action."""

_PREFIX = "credit "
_IS_AWAITED = (waiting.c.behind > _PREFIX) & (waiting.c.behind < "credit!")
_AGENT = "tenant agent"
_OF_WORKFLOWS = "/workflows"
_ABOUT_TO_RETURN = text(f"""
    SELECT 1 FROM credits WHERE claimed_at > :since AND EXISTS (
        SELECT 1 FROM waiting
        WHERE behind = '{_PREFIX}' || credits.tenant || '/' || credits.agent AND queue || '' = :queue
    ) LIMIT 1
""")
_UNUSED = text(f"""
    SELECT tenant, agent FROM credits WHERE used < allowance
    AND EXISTS (SELECT 1 FROM waiting WHERE behind = '{_PREFIX}' || credits.tenant || '/' || credits.agent)
""")
_ROW = "t a d s:int"
_IS_ITS_ROW = "(tenant, agent, dfid, seq) IN (SELECT * FROM batch)"

Trend = Literal["grow", "keep", "restart"]
"""What an evaluation makes of the allowance."""


class Credit(NamedTuple):
    """A row of `credits`."""

    tenant: str
    agent: str
    revision: int
    first: int
    most: int
    epoch: int
    allowance: int
    used: int
    claimed_at: int
    admits_until: int | None

    @property
    def left(self) -> int:
        return max(0, self.allowance - self.used)

    def under(self, revision: int, allowance: Allowance) -> "Credit":
        """A new revision has to earn its allowance again."""
        if revision <= self.revision:
            return self
        return self._replace(revision=revision, first=allowance.first, most=allowance.most).restarted()

    def repaid(self, epochs: Sequence[int], *, grows: bool) -> "Credit":
        """Takes the epoch of each effect that has been found clean.

        An allowance that grows gains one for each. So it doubles each time that all of it has been used, and an agent
        cannot earn it with a few small batches.
        """
        earned = epochs.count(self.epoch) if grows else 0
        return self._replace(allowance=min(self.allowance + earned, self.most), used=self.used - len(epochs))

    def restarted(self) -> "Credit":
        return self._replace(epoch=self.epoch + 1, allowance=self.first, admits_until=None)


class CreditUse(Struct, frozen=True):
    """How far an agent is ahead of its monitors."""

    unchecked: int
    allowance: int
    max_unchecked: int
    waiting: int
    """Flows that wait for credit in the store."""
    is_limiting: bool


class Logged(NamedTuple):
    dfid: str
    seq: int


_COLUMNS = ", ".join(Credit._fields)


def account(tenant: str, agent: str, *, is_a_workflow: bool) -> AgentKey:
    return tenant, agent + _OF_WORKFLOWS * is_a_workflow


def account_of(flow: Flow) -> AgentKey:
    """For a flow that carries a claim."""
    return account(flow.tenant, flow.agent, is_a_workflow=bool(flow.held_claim and flow.held_claim.workflow))


def accounts(agent: AgentKey) -> list[AgentKey]:
    return [agent, account(*agent, is_a_workflow=True)]


def owner(of: AgentKey) -> AgentKey:
    return of[0], of[1].removesuffix(_OF_WORKFLOWS)


def key_of(agent: AgentKey) -> str:
    """What a flow that waits for this agent's credit is `behind`."""
    return f"{_PREFIX}{agent[0]}/{agent[1]}"


def read(transaction: Transaction, agents: Iterable[AgentKey], *, lock: bool = False) -> dict[AgentKey, Credit]:
    locking = transaction.row_lock("ORDER BY tenant, agent FOR UPDATE") * lock
    sql = f"SELECT {_COLUMNS} FROM credits WHERE (tenant, agent) IN (SELECT * FROM batch) {locking}"
    return {(row[0], row[1]): Credit(*row) for row in transaction.over(set(agents), _AGENT, sql)}


def usage(transaction: Transaction) -> dict[AgentKey, CreditUse]:
    """Of each agent's two accounts, the one that limits it more."""
    waiters = select(waiting.c.behind, func.count()).where(_IS_AWAITED).group_by(waiting.c.behind)
    counts = dict(transaction.connection.execute(waiters).all())
    uses: list[tuple[AgentKey, CreditUse]] = []
    for row in (Credit(*row) for row in transaction.connection.execute(select(credits))):
        queued = counts.get(key_of(row[:2]), 0)
        uses.append((owner(row[:2]), CreditUse(row.used, row.allowance, row.most, queued, queued > 0 or not row.left)))
    return dict(sorted(uses, key=lambda each: (each[1].is_limiting, each[1].unchecked)))


def tenants_in_doubt(transaction: Transaction) -> set[str]:
    return set(transaction.connection.scalars(select(credits.c.tenant).where(credits.c.admits_until > 0)))


def lock_or_add(transaction: Transaction, agents: Iterable[AgentKey], now: datetime) -> dict[AgentKey, Credit]:
    sql = f"""
        INSERT INTO credits ({_COLUMNS}) SELECT tenant, agent, 0, 0, 0, 0, 0, 0, :now, NULL FROM batch WHERE true
        ON CONFLICT (tenant, agent) DO UPDATE SET used = credits.used RETURNING {_COLUMNS}
    """
    return {(row[0], row[1]): Credit(*row) for row in transaction.over(set(agents), _AGENT, sql, now=to_micros(now))}


def save(transaction: Transaction, changed: Iterable[Credit]) -> None:
    names = Credit._fields[2:]
    transaction.over(
        map(tuple, changed),
        " ".join(["t a", *(f"new_{name}:int" for name in names)]),
        f"UPDATE credits SET {', '.join(f'{n} = new_{n}' for n in names)} FROM batch WHERE tenant = t AND agent = a",
    )


def use(transaction: Transaction, locked: Mapping[AgentKey, Credit], claimed: Iterable[Flow], at: int) -> None:
    """Charge these flows' agents for them, and save all the locked rows."""
    rows = transaction.over(
        ((*(key := account_of(f)), f.dfid, f.seq, locked[key].epoch) for f in claimed),
        "tenant agent dfid seq:int epoch:int",
        """
        INSERT INTO unchecked (tenant, agent, dfid, seq, epoch, at, is_logged) SELECT batch.*, :at, false FROM batch
        WHERE true ON CONFLICT DO NOTHING RETURNING tenant, agent
        """,
        at=at,
    )
    added = Counter(map(tuple, rows))
    save(
        transaction,
        (
            row._replace(used=row.used + added[key], claimed_at=max(at, row.claimed_at)) if added[key] else row
            for key, row in locked.items()
        ),
    )


def give_back(transaction: Transaction, locked: Mapping[AgentKey, Credit], unused: Iterable[Flow]) -> set[str]:
    """For claims that ended with no effect. Returns the keys to wake."""
    rows = transaction.over(
        ((*key, flow.dfid) for flow in unused for key in accounts((flow.tenant, flow.agent)) if key in locked),
        "tenant agent dfid",
        "DELETE FROM unchecked WHERE (tenant, agent, dfid) IN (SELECT * FROM batch) RETURNING tenant, agent",
    )
    freed = Counter((tenant, agent) for tenant, agent in rows)
    save(transaction, (locked[key]._replace(used=locked[key].used - number) for key, number in freed.items()))
    return set(map(key_of, freed))


def _rows_of(transaction: Transaction, effects: Sequence[Record]) -> list[tuple[str, str, str, int]]:
    """The rows of these effects. A record from before a claim, delivered again, has none.

    They are matched here, since PostgreSQL plans a join badly on a table that turns over this fast.
    """
    latest = {record.dfid: record.seq for record in sorted(effects, key=attrgetter("seq"))}
    sql = "SELECT tenant, agent, dfid, seq FROM unchecked WHERE (tenant, agent) IN (SELECT * FROM batch)"
    agents = {(record.tenant, record.agent or "") for record in effects}
    rows = transaction.over((each for agent in agents for each in accounts(agent)), _AGENT, sql)
    return [(tenant, agent, dfid, seq) for tenant, agent, dfid, seq in rows if seq < latest.get(dfid, 0)]


def mark_logged(transaction: Transaction, effects: Sequence[Record]) -> None:
    transaction.over(_rows_of(transaction, effects), _ROW, f"UPDATE unchecked SET is_logged = true WHERE {_IS_ITS_ROW}")


def settle_uncounted(transaction: Transaction, effects: Sequence[Record], now: datetime) -> None:
    """Return the credit of logged effects that need no evaluation."""
    rows = _rows_of(transaction, effects)
    locked = read(transaction, (row[:2] for row in rows), lock=True)
    deleted = transaction.over(rows, _ROW, f"DELETE FROM unchecked WHERE {_IS_ITS_ROW} RETURNING tenant, agent, epoch")
    freed = grouped(deleted, lambda row: (row[0], row[1]))
    save(transaction, (locked[key].repaid([row[2] for row in own], grows=True) for key, own in freed.items()))
    wake(transaction, list(map(key_of, freed)), now)


def logged(transaction: Transaction, agent: AgentKey) -> list[Logged]:
    """An evaluation that starts after this has all of these effects before it."""
    rows = select(unchecked.c.dfid, unchecked.c.seq).filter_by(tenant=agent[0], agent=agent[1], is_logged=True)
    return [Logged(*row) for row in transaction.connection.execute(rows)]


def settle(
    transaction: Transaction,
    agent: AgentKey,
    evaluated: Sequence[Logged],
    now: datetime,
    trend: Trend,
    complete_until: datetime | None,
) -> None:
    """Return the credit of these effects.

    `complete_until` is for a monitor in doubt: the agent then keeps within one allowance of that point of its input.
    """
    if not (row := read(transaction, [agent], lock=True).get(agent)):
        return
    epochs = transaction.over(
        ((*agent, *each) for each in evaluated),
        _ROW,
        f"DELETE FROM unchecked WHERE {_IS_ITS_ROW} RETURNING epoch",
    )
    row = (row.restarted() if trend == "restart" else row).repaid([epoch for (epoch,) in epochs], grows=trend == "grow")
    admits_until = _arrival_after(transaction, owner(agent), complete_until, row.allowance) if complete_until else None
    save(transaction, [row._replace(admits_until=admits_until)])
    wake(transaction, [key_of(agent)], now)


def _arrival_after(transaction: Transaction, agent: AgentKey, moment: datetime, places: int) -> int | None:
    later = select(flows.c.seen_at).filter_by(tenant=agent[0], agent=agent[1])
    later = later.where(flows.c.seen_at >= to_micros(moment)).order_by(flows.c.seen_at)
    arrival: int | None = transaction.connection.scalar(later.offset(places).limit(1))
    return arrival


def restart(transaction: Transaction, agent: AgentKey) -> None:
    save(transaction, (row.restarted() for row in read(transaction, accounts(agent), lock=True).values()))


def revise(transaction: Transaction, tenant: Tenant, now: datetime) -> None:
    """For a new revision: forget the agents that no longer run on credit, and let their flows go on."""
    names = transaction.connection.scalars(select(credits.c.agent).filter_by(tenant=tenant.name)).all()
    for name in sorted(names):
        if not ((agent := tenant.agents.get(name.removesuffix(_OF_WORKFLOWS))) and agent.allowance):
            for table in (credits, unchecked):
                transaction.connection.execute(delete(table).filter_by(tenant=tenant.name, agent=name))
        wake_all(transaction, (tenant.name, name), now)


def carry_over(transaction: Transaction, tenant: str, revision: int) -> None:
    """For a revision that decides as the one before did: the agents keep the allowances that they earned under that."""
    names = transaction.connection.scalars(select(credits.c.agent).filter_by(tenant=tenant)).all()
    for name in sorted(names):
        earned = update(credits).filter_by(tenant=tenant, agent=name, revision=revision - 1)
        transaction.connection.execute(earned.values(revision=revision))


def wake(transaction: Transaction, keys: Collection[str], now: datetime) -> None:
    """For those keys that are of an agent's credit, make as many flows due as it has credit for, the oldest first.

    Those that an executor has taken up count among them, unless they are being sent and so have their credit.
    """
    for agent, row in read(transaction, accounts_in(keys)).items():
        first = select(waiting.c.id).filter_by(behind=key_of(agent), cause=None).order_by(waiting.c.position)
        if row.admits_until:
            arrival = select(flows.c.seen_at).where(flows.c.dfid == waiting.c.dfid).scalar_subquery()
            first = first.where(arrival <= row.admits_until)
        if row.left:
            _make_due(transaction, first.limit(row.left), now)


def wake_all(transaction: Transaction, agent: AgentKey, now: datetime) -> None:
    """For when credit is no longer what its flows wait for."""
    keys = list(map(key_of, accounts(agent)))
    _make_due(transaction, select(waiting.c.id).where(waiting.c.behind.in_(keys)), now)


def _make_due(transaction: Transaction, rows: Select[int], now: datetime) -> None:
    """They are due from when they began to wait, so that they go ahead of flows that have come since."""
    asleep = select(waiting.c.id).filter_by(owner=None).where(waiting.c.id.in_(rows), waiting.c.due_at > to_micros(now))
    chosen = waiting.c.id.in_(asleep.with_for_update(skip_locked=True, of=waiting))
    transaction.connection.execute(update(waiting).where(chosen).values(due_at=waiting.c.since))


def accounts_in(keys: Iterable[str]) -> list[AgentKey]:
    parts = (key.removeprefix(_PREFIX).partition("/") for key in set(keys) if is_a_key(key))
    return [(tenant, name) for tenant, _, name in parts]


def unused_keys(transaction: Transaction) -> list[str]:
    """Of the accounts that have both credit and flows that wait for it, as they do if a wake was missed."""
    return [key_of((tenant, agent)) for tenant, agent in transaction.connection.execute(_UNUSED)]


def is_a_key(key: str) -> bool:
    return key.startswith(_PREFIX)


def is_about_to_return(transaction: Transaction, queue: Queue, now: datetime) -> bool:
    """Whether flows of this queue wait for credit that was taken a moment ago, and so is likely to be back soon."""
    times = {"queue": queue.value, "since": to_micros(now - TURNS_OVER_WITHIN)}
    return transaction.connection.scalar(_ABOUT_TO_RETURN, times) is not None


def waiting_for(transaction: Transaction, agent: AgentKey, at_most: int | None = None) -> int:
    rows = select(waiting.c.id).filter_by(behind=key_of(agent)).limit(at_most)
    return transaction.connection.scalar(select(func.count()).select_from(rows.subquery())) or 0

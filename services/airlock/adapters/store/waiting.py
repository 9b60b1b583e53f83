"""The one durable table in which work waits, and the leases that workers take on it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
from sqlalchemy import Column, ColumnElement, TextClause, delete, func, insert, select, text, update

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.row_format import pack, pack_flow, unpack
from airlock.adapters.store.tables import waiting
from airlock.domain.backoff import HELD_WORK
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.flow import Flow
from airlock.domain.message import Channel, Message
from airlock.domain.status import Stage
from airlock.domain.steps import Queue

CLAIMED = "claimed"
"""The `cause` of a slow action that is being sent, and no longer waits for a slot or a rate."""
BACKLOG = (Queue.MODEL, Queue.ACTION, Queue.TURN, Queue.REVIEW, Queue.HELD, Queue.BREAKER)


@dataclass(frozen=True)
class Lease:
    """Rows that one owner may work on until the lease runs out and another takes them."""

    owner: str
    rows: dict[int, list[Message]]
    lines: dict[int, str] = field(default_factory=dict)
    """The line that each row was leased from."""

    def messages(self) -> list[Message]:
        return [message for _, messages in sorted(self.rows.items()) for message in messages]


class WaitingRow(NamedTuple):
    id: int
    since: datetime
    flow: Flow
    queue: Queue


class Batch(NamedTuple):
    messages: Sequence[Message]
    owner: str | None = None
    tenant: str = ""


def keep(
    transaction: Transaction,
    queue: Queue,
    messages: Sequence[Message],
    now: datetime,
    until: datetime | None,
    owner: str | None = None,
    tenant: str = "",
) -> Lease:
    """One row for a whole batch, already leased to the caller. Others may take it from `until`."""
    return keep_each(transaction, queue, [Batch(messages, owner, tenant)], now, until)[0]


def keep_each(
    transaction: Transaction, queue: Queue, batches: Sequence[Batch], now: datetime, until: datetime | None
) -> list[Lease]:
    """Each batch needs an owner of its own. An empty one gets no row."""
    owned = {batch.owner or uuid4().hex: batch for batch in batches}
    sql = """
        INSERT INTO waiting (queue, tenant, since, due_at, owner, body)
        SELECT :queue, t, :since, CAST(:until AS BIGINT), o, b FROM batch RETURNING owner, id
    """
    rows = ((owner, batch.tenant, pack(batch.messages)) for owner, batch in owned.items() if batch.messages)
    values: dict[str, Any] = {"queue": queue.value, "since": to_micros(now), "until": until and to_micros(until)}
    ids = dict(transaction.over(rows, "o t b:bytes", sql, **values))
    return [Lease(owner, {ids[owner]: list(each.messages)} if each.messages else {}) for owner, each in owned.items()]


def put_off(
    transaction: Transaction,
    queue: Queue,
    messages: Sequence[Message],
    now: datetime,
    stage: str | None = None,
    agent: str | None = None,
    *,
    is_following: bool = False,
) -> bytes:
    """Keep one tenant's failed messages in a row that falls due after a back-off. Returns the row's body.

    An event that `is_following` has not failed, and falls due with the first of its key that has.
    """
    since, tenant = min(message.put_off_since or now for message in messages), messages[0].tenant
    due = now + timedelta(seconds=HELD_WORK.after((now - since).total_seconds()))
    row = {"queue": queue, "tenant": tenant, "agent": agent, "line": stage and f"{stage}/{tenant}"}
    if messages[0].channel is Channel.EVENTS and messages[0].key:
        row |= {"cause": messages[0].key}
    if is_following:
        ahead = select(waiting.c.due_at).filter_by(line=row["line"], cause=row["cause"], owner=None)
        due = from_micros(transaction.connection.scalar(ahead.order_by(waiting.c.since).limit(1)) or to_micros(now))
    body = pack(msgspec.structs.replace(message, put_off_since=since) for message in messages)
    transaction.connection.execute(
        insert(waiting), row | {"since": to_micros(since), "due_at": to_micros(due), "body": body}
    )
    return body


def events_put_off(transaction: Transaction, tenants: Collection[str]) -> dict[tuple[str, str], set[datetime]]:
    """For each tenant and Kafka key: when each of its events that intake has yet to try again was first put off."""
    rows = select(waiting.c.tenant, waiting.c.cause, waiting.c.since).where(
        waiting.c.line.in_(f"{Stage.INTAKE}/{tenant}" for tenant in tenants),
        waiting.c.queue == Queue.RETRY,
        waiting.c.cause.is_not(None),
    )
    found = defaultdict(set)
    for tenant, key, since in transaction.connection.execute(rows):
        found[tenant, key].add(from_micros(since))
    return found


def _line_in(queue: Queue) -> Column[str]:
    """The column by which a queue is shared out round-robin: by slow action, by stage and tenant, or by tenant."""
    return waiting.c.line if queue in (Queue.ACTION, Queue.RETRY) else waiting.c.tenant


def _rows_of(queue: Queue) -> str:
    """The condition of the index that has its lines. No name of a line is used in two queues."""
    return "line IS NOT NULL" if _line_in(queue) is waiting.c.line else f"queue = '{queue}' AND due_at IS NOT NULL"


def lines_due(transaction: Transaction, queue: Queue, now: datetime) -> list[str]:
    return sorted(transaction.connection.scalars(_lines_due(queue), {"now": to_micros(now)}))


def has_turns_before(transaction: Transaction, moment: datetime) -> bool:
    """Whether an inline action that waits only for its rate falls due by then."""
    lines = _lines_due(Queue.TURN, "behind IS NULL AND owner IS NULL")
    return transaction.connection.scalar(lines, {"now": to_micros(moment)}) is not None


@cache
def _lines_due(queue: Queue, condition: str = "true") -> TextClause:
    """It goes from one line to the next in an index. DISTINCT would read every row of a backlog, at every poll."""
    line, rows = _line_in(queue).name, _rows_of(queue)
    first = f"SELECT {line} FROM waiting WHERE {rows}"
    due = f"{rows} AND {line} = name AND due_at <= :now AND {condition}"
    return text(f"""
        WITH RECURSIVE lines (name) AS (
            SELECT ({first} ORDER BY {line} LIMIT 1)
            UNION ALL SELECT ({first} AND {line} > name ORDER BY {line} LIMIT 1) FROM lines WHERE name IS NOT NULL
        )
        SELECT name FROM lines WHERE (SELECT queue FROM waiting WHERE {due} ORDER BY due_at LIMIT 1) = '{queue}'
    """)


def lease(
    transaction: Transaction, queue: Queue, shares: Mapping[str, int], owner: str, now: datetime, until: datetime
) -> Lease:
    """Take up to each line's share of its due rows, the longest due first."""
    leased = Lease(owner, {})
    # With a limit that it cannot see, PostgreSQL follows the index. It would otherwise sort a whole new backlog.
    for line, share in shares.items():
        sql = f"""
            WITH due AS MATERIALIZED (
                SELECT id FROM waiting WHERE {_rows_of(queue)} AND {_line_in(queue).name} = :line AND due_at <= :now
                ORDER BY due_at, id LIMIT (SELECT :share) {transaction.row_lock("FOR UPDATE SKIP LOCKED")}
            )
            UPDATE waiting SET owner = :owner, due_at = :until WHERE id IN (SELECT id FROM due) RETURNING id, body
        """
        times = {"now": to_micros(now), "until": to_micros(until)}
        values = {"line": line, "share": share, "owner": owner, **times}
        for row_id, body in transaction.connection.execute(text(sql), values):
            leased.rows[row_id], leased.lines[row_id] = unpack(body), line
    return leased


class Finished(NamedTuple):
    lost: set[str]
    """The keys of the messages whose rows have passed to another owner, whose work they now are."""
    awaited: set[str]
    """The order keys and locks that the deleted rows waited for."""


def finish(transaction: Transaction, *leases: Lease) -> Finished:
    """Delete the leased rows that are still their owner's."""
    held = {(row, lease.owner): messages for lease in leases for row, messages in lease.rows.items()}
    sql = "DELETE FROM waiting WHERE (id, owner) IN (SELECT n, o FROM batch) RETURNING id, owner, behind"
    deleted = {(row, owner): behind for row, owner, behind in transaction.over(held, "n:int o", sql, by_index=True)}
    lost = {message.key for row, messages in held.items() if row not in deleted for message in messages}
    return Finished(lost, set(filter(None, deleted.values())))


def take_leased(transaction: Transaction, owner: str, rows: Collection[int]) -> dict[int, tuple[Queue, list[Message]]]:
    """Delete those of these rows that are still the owner's, and return what they hold now."""
    ours = delete(waiting).where(waiting.c.id.in_(rows), waiting.c.owner == owner)
    taken = transaction.connection.execute(ours.returning(waiting.c.id, waiting.c.queue, waiting.c.body))
    return {row.id: (Queue(row.queue), unpack(row.body)) for row in taken}


def take_rows_of(transaction: Transaction, dfids: Collection[str]) -> list[Flow]:
    """Delete these flows' rows, in whichever queue they are, and return the flows."""
    rows = delete(waiting).where(waiting.c.dfid.in_(dfids)).returning(waiting.c.body)
    return [unpack(body)[0].flow() for body in transaction.connection.scalars(rows)]


def take_batches(transaction: Transaction, queue: Queue) -> list[Flow]:
    """Delete the queue's rows that hold whole batches, and return their flows."""
    rows = delete(waiting).where(waiting.c.queue == queue, waiting.c.dfid.is_(None)).returning(waiting.c.body)
    return [message.flow() for body in transaction.connection.scalars(rows) for message in unpack(body)]


def flows_of(transaction: Transaction, dfids: Collection[str]) -> list[Flow]:
    """Those of these flows that wait, in whichever queue."""
    bodies = transaction.connection.scalars(select(waiting.c.body).where(waiting.c.dfid.in_(dfids)))
    return [unpack(body)[0].flow() for body in bodies]


def asleep(transaction: Transaction, dfids: Iterable[str], now: datetime) -> dict[str, Queue]:
    """The queue of each of these flows that waits for its turn, and has not been woken."""
    sql = "SELECT dfid, queue, behind, owner, due_at FROM waiting WHERE dfid IN (SELECT d FROM batch)"
    rows = transaction.over(((dfid,) for dfid in dfids), "d", sql, by_index=True)
    return {row.dfid: Queue(row.queue) for row in rows if row.behind and not row.owner and row.due_at > to_micros(now)}


def keys_awaited(transaction: Transaction, dfids: Iterable[str]) -> dict[str, str | None]:
    """The order key, lock or credit that each of these flows last waited for."""
    sql = "SELECT dfid, behind FROM waiting WHERE dfid IN (SELECT d FROM batch)"
    return dict(transaction.over(((dfid,) for dfid in dfids), "d", sql, by_index=True))


def listing(
    transaction: Transaction,
    queues: Collection[Queue],
    tenant: str | None,
    agent: str | None,
    after: int,
    limit: int,
    job: str | None = None,
) -> list[WaitingRow]:
    rows = select(waiting).where(waiting.c.queue.in_(queues), waiting.c.id > after).order_by(waiting.c.id).limit(limit)
    chosen = {"tenant": tenant, "agent": agent, "job": job}
    rows = rows.filter_by(**{name: value for name, value in chosen.items() if value})
    return list(map(parked, transaction.connection.execute(rows)))


def find(transaction: Transaction, queue: Queue, dfid: str) -> WaitingRow | None:
    return max(map(parked, transaction.connection.execute(select(waiting).where(_row_of(dfid, queue)))), default=None)


def take(transaction: Transaction, queue: Queue, dfid: str) -> WaitingRow | None:
    """Delete a flow's row and return it. Of several who try at once, one gets it."""
    rows = delete(waiting).where(_row_of(dfid, queue)).returning(waiting)
    return max(map(parked, transaction.connection.execute(rows)), default=None)


def take_from(transaction: Transaction, queue: Queue, dfids: Collection[str]) -> list[Flow]:
    """Delete these flows' rows in this queue, and return the flows."""
    sql = "DELETE FROM waiting WHERE dfid IN (SELECT d FROM batch) AND queue || '' = :queue RETURNING body"
    rows = transaction.over(((dfid,) for dfid in dfids), "d", sql, by_index=True, queue=queue.value)
    return [unpack(body)[0].flow() for (body,) in rows]


def take_all(transaction: Transaction, rows: Sequence[WaitingRow]) -> list[WaitingRow]:
    """Delete those that are still there, and return them. A worker who has leased one finds that it has lost it."""
    free = select(waiting.c.id).where(waiting.c.id.in_(row.id for row in rows)).with_for_update(skip_locked=True)
    taken = set(transaction.connection.scalars(delete(waiting).where(waiting.c.id.in_(free)).returning(waiting.c.id)))
    return [row for row in rows if row.id in taken]


def make_due(transaction: Transaction, tenant: str, now: datetime) -> None:
    """Try a tenant's flows again now: a new revision may have raised its budget or a rate, or mended an address."""
    waits_for_a_rate = waiting.c.queue.in_((Queue.TURN, Queue.ACTION)) & waiting.c.behind.is_(None)
    held = update(waiting).where(
        (waiting.c.queue == Queue.HELD) | waits_for_a_rate, waiting.c.tenant == tenant, waiting.c.owner.is_(None)
    )
    transaction.connection.execute(held.where(waiting.c.due_at > to_micros(now)).values(due_at=to_micros(now)))


def wake_all(transaction: Transaction, now: datetime) -> None:
    """After a restore. A restored row does not say what it waits for, and an old one may have missed its wake."""
    asleep = update(waiting).where(waiting.c.queue.in_((Queue.TURN, Queue.HELD)), waiting.c.owner.is_(None))
    transaction.connection.execute(asleep.where(waiting.c.due_at > to_micros(now)).values(due_at=to_micros(now)))


def renew(transaction: Transaction, leases: Mapping[str, Collection[int]], until: datetime) -> None:
    """Extend each owner's leases. Locked rows are skipped to avoid deadlocks, and the next renewal gets them."""
    sql = f"""
        UPDATE waiting SET due_at = :until WHERE id IN (
            SELECT id FROM waiting WHERE (id, owner) IN (SELECT * FROM batch)
            {transaction.row_lock("FOR UPDATE SKIP LOCKED")}
        )
    """
    rows = ((row, owner) for owner, own in leases.items() for row in own)
    transaction.over(rows, "n:int o", sql, by_index=True, until=to_micros(until))


def rewrite(transaction: Transaction, flows: Sequence[Flow]) -> None:
    """Store these claimed flows in their rows of the action queue, which the caller has leased."""
    sql = f"""
        UPDATE waiting SET cause = '{CLAIMED}', body = new_body FROM batch
        WHERE dfid = d AND queue || '' = '{Queue.ACTION}'
    """
    transaction.over(((flow.dfid, pack_flow(flow)) for flow in flows), "d new_body:bytes", sql, by_index=True)


def still_leased(transaction: Transaction, owners: Iterable[tuple[str, str]]) -> set[str]:
    """Of these (DFID, owner) pairs, the DFIDs that are still that owner's, and stay so until the transaction ends."""
    sql = f"SELECT dfid FROM waiting WHERE (dfid, owner) IN (SELECT * FROM batch) {transaction.row_lock('FOR SHARE')}"
    return {row[0] for row in transaction.over(set(owners), "dfid owner", sql, by_index=True)}


def end_leases(transaction: Transaction, now: datetime) -> None:
    """Only for a process that has the store to itself, and so knows that every owner is gone."""
    transaction.connection.execute(
        update(waiting).where(waiting.c.due_at > to_micros(now)).values(owner=None, due_at=to_micros(now))
    )


def count(
    transaction: Transaction, queues: Collection[Queue] = BACKLOG, tenant: str | None = None
) -> dict[tuple[str, str], int]:
    """How many flows wait, by tenant and agent."""
    counts = select(waiting.c.tenant, waiting.c.agent, func.count()).where(waiting.c.queue.in_(queues))
    counts = counts.filter_by(tenant=tenant) if tenant else counts
    rows = transaction.connection.execute(counts.group_by(waiting.c.tenant, waiting.c.agent))
    return {(tenant, agent): number for tenant, agent, number in rows}


def census(transaction: Transaction) -> Sequence[Any]:
    """Queue, tenant, agent, the number of rows, and since when the oldest has waited."""
    keys = (waiting.c.queue, waiting.c.tenant, waiting.c.agent)
    return transaction.connection.execute(select(*keys, func.count(), func.min(waiting.c.since)).group_by(*keys)).all()


def _row_of(dfid: object, queue: Queue) -> ColumnElement[bool]:
    """The concat hides the queue's index, which PostgreSQL would wrongly prefer while its statistics lag a backlog."""
    return (waiting.c.dfid == dfid) & (waiting.c.queue.concat("") == queue)


def parked(row: Any) -> WaitingRow:
    return WaitingRow(row.id, from_micros(row.since), unpack(row.body)[0].flow(), Queue(row.queue))

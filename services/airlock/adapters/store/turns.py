"""Ends a flow's turn when its status changes, and wakes the flows that wait for its order key or its locks.

A wake only saves time. Each waiting flow also falls due by itself, and its claim decides whether it may go on.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace
from sqlalchemy import text

from airlock.adapters.store import credit, locks, order
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.parking import SLOW
from airlock.domain.claim import Lock
from airlock.domain.clock import to_micros
from airlock.domain.flow import Flow
from airlock.domain.grouping import grouped
from airlock.domain.status import FINAL, Reason, Status
from airlock.domain.steps import Queue

NOTICED_WITHIN = timedelta(minutes=1)
"""How soon the flows in a line see that its head has stopped."""

_WOKEN_AT_ONCE = 200
_TIMEOUTS_TO_LAND = 2
_SHORTEST_TO_LAND, _LONGEST_TO_LAND = 10, 120
_ANY_BEHIND = text("SELECT 1 FROM waiting WHERE behind IS NOT NULL ORDER BY behind LIMIT 1")
_IS_INLINE = f"queue <> '{Queue.ACTION}' AND coalesce(cause, '') <> '{SLOW}'"
_FIRST_BEHIND = f"""
    SELECT behind, id, dfid, queue, position, {_IS_INLINE} AS is_inline FROM waiting WHERE id IN (
        SELECT (SELECT id FROM waiting WHERE behind = k AND owner IS NULL ORDER BY position LIMIT 1) FROM batch
    )
"""
_ASLEEP_AT_PLACE = f"""(
    SELECT id FROM waiting WHERE behind = k AND position = place AND owner IS NULL AND queue || '' = q AND {_IS_INLINE}
    LIMIT 1
)"""
# It follows each line for as long as the next flow is inline, and waits in the head's queue and so arrives with it.
_WITH_THE_HEAD = f"""
    SELECT id FROM (
        WITH RECURSIVE line (k, q, place, number) AS (
            SELECT k, q, p, 1 FROM batch
            UNION ALL
            SELECT k, q, ({order.PLACE_AFTER}), number + 1 FROM line
            WHERE number < {_WOKEN_AT_ONCE} AND {_ASLEEP_AT_PLACE} IS NOT NULL
        )
        SELECT {_ASLEEP_AT_PLACE} AS id FROM line
    ) AS found WHERE id IS NOT NULL
"""
_INLINE_BEHIND = text(f"""
    SELECT id FROM waiting WHERE behind = :key AND owner IS NULL AND {_IS_INLINE}
    ORDER BY position LIMIT {_WOKEN_AT_ONCE}
""")
_HEIRS = f"""
    SELECT behind, id, {_IS_INLINE} AS is_inline FROM batch, waiting
    WHERE dfid = d AND behind || '' = k AND owner IS NULL ORDER BY position
"""


def takes_turns(flow: Flow) -> bool:
    return bool(flow.order or flow.inherited or locks.locks_of(flow))


def pass_on(
    transaction: Transaction, moved: Sequence[tuple[Flow, Flow]], now: datetime, paused: Sequence[Flow] = ()
) -> set[str]:
    """Takes each flow before and after a stored change. Returns the keys that may now be free.

    `paused` has those that have stopped with their job, which gives them no status.
    """
    settled = [after for before, after in moved if after.order and after.seq > before.seq]
    final = [flow for flow in settled if flow.status in FINAL]
    aside = [flow for flow in settled if steps_aside(flow)]
    order.remove(transaction, final)
    order.set_state(transaction, aside, order.ASIDE)
    stopped = [flow for flow in settled if flow.status not in FINAL and not steps_aside(flow)]
    _tell_followers(transaction, [*stopped, *paused], now)
    acted = [flow for flow in settled if _may_have_acted(flow)]
    order.forget_overtaking(transaction, (flow for flow in acted if flow.order and flow.order.was_overtaken))
    order.note_overtaking(transaction, acted, now)
    ending = [(b, end) for b, a in moved if locks.locks_of(b) and (end := end_of_locks(a, a.seq > b.seq, now))]
    # The flows behind a call that got no answer must not pass it while it may yet land.
    landing = [with_passing_lock(f, is_exclusive=True) for f in aside if f.reason is Reason.OUTCOME_UNKNOWN and f.claim]
    locks.take(transaction, landing, now)
    locks.release(transaction, ending + [(flow, end_of_locks(flow, True, now) or now) for flow in landing], now)
    heirs = (after for _, after in moved if after.inherited and after.status in FINAL)
    freed = locks.release_inherited(transaction, heirs, now)
    freed |= {lock.key for flow, _ in ending for lock in locks.locks_of(flow)}
    return freed | {flow.order.key for flow in final + aside if flow.order}


def _tell_followers(transaction: Transaction, stopped: Sequence[Flow], now: datetime) -> None:
    """Behind those that are first in their lines, flows will soon look again, and so be held too.

    So will those behind the first that waits for its turn, since the head may have stopped before it came first.
    Those that are held already need not look, unless a breaker should now have them.
    """
    heads = order.heads(transaction, {flow.order.key for flow in stopped if flow.order})
    behind = {(flow.order.key,) for flow in stopped if flow.order and flow.reason is Reason.ORDER_WAITING}
    leading = {*heads.values(), *(row.dfid for row in transaction.over(behind, "k", _FIRST_BEHIND, by_index=True))}
    first = (flow for flow in stopped if flow.dfid in leading)
    sql = f"""
        UPDATE waiting SET due_at = :soon WHERE id IN (
            SELECT id FROM waiting, batch WHERE behind = k AND owner IS NULL AND due_at > :soon
            AND (queue <> '{Queue.HELD}' OR reason_of_head = '{Reason.BREAKER_OPEN}')
            {transaction.row_lock("FOR UPDATE OF waiting SKIP LOCKED")}
        )
    """
    rows = ((flow.order.key, flow.reason or "") for flow in first if flow.order)
    transaction.over(rows, "k reason_of_head", sql, by_index=True, soon=to_micros(now + NOTICED_WITHIN))


def _may_have_acted(flow: Flow) -> bool:
    return flow.has_had_an_effect or bool(flow.claim and flow.claim.acted)


def with_passing_lock(flow: Flow, *, is_exclusive: bool) -> Flow:
    """Keeps a flow that has stepped aside, which locks alone, from acting at the same time as those that pass it."""
    assert flow.order
    assert flow.claim
    lock = Lock(f"passing {flow.order.key}", is_exclusive)
    return replace(flow, claim=replace(flow.claim, locks=(*(x for x in flow.claim.locks if x.key != lock.key), lock)))


def steps_aside(flow: Flow) -> bool:
    return flow.status is Status.ESCALATED and flow.order is not None and not flow.order.waits_for_review


def end_of_locks(flow: Flow, has_new_status: bool, now: datetime) -> datetime | None:
    """None while its act may still be under way."""
    claim = flow.held_claim
    if has_new_status and flow.reason is Reason.OUTCOME_UNKNOWN:
        # A call that got no answer may yet land. Once it has had time to, the fact itself shows whether it did.
        seconds = _TIMEOUTS_TO_LAND * claim.target.timeout if claim and claim.target else 0
        return now + timedelta(seconds=min(max(seconds, _SHORTEST_TO_LAND), _LONGEST_TO_LAND))
    return now if not claim or claim.acted or (has_new_status and flow.status is not Status.HELD) else None


def wake(transaction: Transaction, keys: Collection[str], now: datetime) -> None:
    """For each of these that is free, make those flows due that can now act.

    Inline actions can run in one batch. A slow one waits for those before it, and must end before the next.
    """
    if not (keys and transaction.connection.scalar(_ANY_BEHIND)):
        return
    credit.wake(transaction, keys, now)
    asked = ((key,) for key in keys if not credit.is_a_key(key))
    first = {row.behind: row for row in transaction.over(asked, "k", _FIRST_BEHIND, by_index=True)}
    heads = order.heads(transaction, first)
    holders = locks.holders(transaction, first.keys() - heads.keys())
    held = {key: [each for each in holders[key] if locks.is_held(each, now)] for key in first.keys() - heads.keys()}
    in_turn = [row for key, row in first.items() if heads.get(key) == row.dfid]
    unlocked = [first[key] for key, own in held.items() if not own]
    woken = {row.id for row in (*in_turn, *unlocked)} | _next_heirs(transaction, held)
    lines = ((row.behind, row.queue, row.position) for row in in_turn if row.is_inline)
    woken.update(row.id for row in transaction.over(lines, "k q p:int", _WITH_THE_HEAD))
    for row in (row for row in unlocked if row.is_inline):
        woken.update(transaction.connection.scalars(_INLINE_BEHIND, {"key": row.behind}))
    # Due from their arrival, so that they go ahead of all the flows that only look whether their turn has come.
    sql = f"""
        UPDATE waiting SET due_at = CASE WHEN position < :now THEN position ELSE :now END WHERE id IN (
            SELECT id FROM waiting WHERE id IN (SELECT n FROM batch) AND owner IS NULL
            AND (due_at > position OR due_at > :now) {transaction.row_lock("FOR UPDATE SKIP LOCKED")}
        )
    """
    transaction.over(((each,) for each in woken), "n:int", sql, by_index=True, now=to_micros(now))


def _next_heirs(transaction: Transaction, held: Mapping[str, list[locks.Holder]]) -> set[int]:
    """A lock that only one family has inherited is free for its members. These are the rows of those that go next."""
    heirs = ((key, dfid) for key, holders in held.items() for dfid in locks.sole_heirs(holders))
    woken = set[int]()
    for rows in grouped(transaction.over(heirs, "k d", _HEIRS, by_index=True), lambda row: row.behind).values():
        woken.update(row.id for row in rows[: _WOKEN_AT_ONCE if rows[0].is_inline else 1])
    return woken

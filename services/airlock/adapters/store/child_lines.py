"""Keeps a child that has inherited a lock from waiting in line, where a flow ahead of it might need that lock.

Its parent takes the lock only once the line is empty. That does not help a parent that has inherited the lock itself,
or against a flow that comes later or returns from a person. The child passes those, but never an earlier child.
If the line has a running workflow or a flow that a person decides, the child passes only to end a deadlock.
"""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec.structs import replace
from sqlalchemy import exists, func, select, update

from airlock.adapters.store import order, waiting
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.order import ASIDE, IN_LINE, RETURNED
from airlock.adapters.store.tables import flows, order_keys
from airlock.domain.flow import Flow
from airlock.domain.status import Reason, Status

_ROOM_FOR_SIBLINGS = 10_000
_ITS_FLOW = exists().where(flows.c.dfid == order_keys.c.dfid)
_STOPS_ITS_KEY = (order_keys.c.state == IN_LINE) & _ITS_FLOW.where(flows.c.status == Status.ESCALATED)
"""It waits for a person and has not stepped aside, as under `wait_for_review`."""


def lines_of_children(parent: Flow) -> tuple[str, ...]:
    return parent.claim.children.lines if parent.claim and parent.claim.children else ()


def enlist(transaction: Transaction, born: Sequence[tuple[Flow, Flow]], now: datetime) -> list[Flow]:
    """Takes each child with its parent, and returns the children with their places."""
    children = order.enlist_children(transaction, born, now)
    heirs = {child.dfid for parent, child in born if lines_of_children(parent)}
    behind_others = order.just_ahead(transaction, (child for child in children if child.dfid in heirs))
    keys = {child.dfid: child.order.key for child in children if child.order and child.dfid in behind_others}
    closed = _not_to_be_passed(transaction, set(keys.values())) if keys else set()
    passing = {dfid for dfid, key in keys.items() if key not in closed}
    return [(child.dfid in passing and let_ahead(transaction, child)) or child for child in children]


def _not_to_be_passed(transaction: Transaction, keys: Collection[str]) -> set[str]:
    """The lines with a flow whose review would be void, or a workflow that keeps locks and needs its place again."""
    row, heads = order_keys.c, order.heads(transaction, keys)
    running = {flow.dfid for flow in waiting.flows_of(transaction, heads.values()) if flow.is_running_a_workflow}
    is_reviewed = (row.state == RETURNED) | _STOPS_ITS_KEY | _ITS_FLOW.where(flows.c.reason == Reason.STEP_WAITING)
    reviewed = transaction.connection.scalars(select(row.order_key).where(row.order_key.in_(keys), is_reviewed))
    return {*reviewed, *(key for key, head in heads.items() if head in running)}


def has_any_behind(transaction: Transaction, child: Flow, dfids: Collection[str]) -> bool:
    """Whether one of these is a later child in its line, which cannot pass it."""
    assert child.order
    row = order_keys.c
    later = (row.order_key == child.order.key) & (row.position > child.order.position) & (row.state != ASIDE)
    return bool(transaction.connection.scalar(select(exists().where(later, row.is_child, row.dfid.in_(dfids)))))


def let_ahead(transaction: Transaction, child: Flow) -> Flow | None:
    """Move it to the front, but behind earlier children. None if that gives it no new place.

    A copy from before the move gets the place that its row has.
    """
    assert child.order
    row, ask = order_keys.c, transaction.connection.scalar
    in_its_line = row.order_key == child.order.key
    own = in_its_line & (row.dfid == child.dfid)
    if (was := ask(select(func.min(row.position)).where(own))) is None:
        return None
    ahead, is_sibling = in_its_line & (row.position < was), row.is_child.is_(True) & (row.state == IN_LINE)
    first_other = ask(select(func.min(row.position)).where(ahead, row.state != ASIDE, ~is_sibling))
    last_sibling = ask(select(func.max(row.position)).where(ahead, is_sibling))
    place = was
    if first_other is not None and (last_sibling is None or last_sibling + 1 < first_other):
        place = first_other - _ROOM_FOR_SIBLINGS if last_sibling is None else last_sibling + 1
        transaction.connection.execute(update(order_keys).where(own, row.position == was).values(position=place))
        passed = update(order_keys).where(ahead, ~own, row.position >= place)
        transaction.connection.execute(passed.where(_STOPS_ITS_KEY).values(state=RETURNED))
        transaction.connection.execute(
            passed.where(row.state != IN_LINE).values(overtaken_by=f"{child.dfid} was let ahead")
        )
    return replace(child, order=replace(child.order, position=place)) if place != child.order.position else None

"""Keeps a child that has inherited a lock from waiting in line, where a flow ahead of it might need that lock.

Its parent takes the lock only once the line is empty. That does not help a parent that has inherited the lock itself,
or against a flow that comes later or returns from a person. The child passes those, but never an earlier child.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace
from sqlalchemy import func, select, update

from airlock.adapters.store import order
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.order import ASIDE, IN_LINE
from airlock.adapters.store.tables import order_keys
from airlock.domain.flow import Flow

_ROOM_FOR_SIBLINGS = 10_000


def lines_of_children(parent: Flow) -> tuple[str, ...]:
    return parent.claim.children.lines if parent.claim and parent.claim.children else ()


def enlist(transaction: Transaction, born: Sequence[tuple[Flow, Flow]], now: datetime) -> list[Flow]:
    """Takes each child with its parent, and returns the children with their places."""
    children = order.enlist_children(transaction, born, now)
    heirs = {child.dfid for parent, child in born if lines_of_children(parent)}
    behind_others = order.just_ahead(transaction, (child for child in children if child.dfid in heirs))
    return [(child.dfid in behind_others and let_ahead(transaction, child)) or child for child in children]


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
        were_in_review = update(order_keys).where(ahead, ~own, row.position >= place, row.state != IN_LINE)
        transaction.connection.execute(were_in_review.values(overtaken_by=f"{child.dfid} was let ahead"))
    return replace(child, order=replace(child.order, position=place)) if place != child.order.position else None

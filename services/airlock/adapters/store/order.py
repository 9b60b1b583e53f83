"""The order of each key's flows. A flow has a row from its arrival until its final status.

A claim admits a flow only when no row of its key is ahead of it. That holds however flows travel: partitions only
make it likely that the one ahead has ended. A flow that waits for a person steps aside, and lets later ones pass.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import text

from airlock.adapters.store.database import Transaction
from airlock.domain.clock import to_micros
from airlock.domain.flow import Flow

IN_LINE, ASIDE, RETURNED = 0, 1, 2
"""The states of a row. One that has returned from a person is in line again, but may have been overtaken."""

_ROW = "k p:int d"
_IS_ITS_ROW = "(order_key, position, dfid) IN (SELECT k, p, d FROM batch)"
_BLOCKING = f"SELECT o.dfid FROM order_keys o WHERE o.order_key = batch.k AND o.state <> {ASIDE}"
PLACE_AFTER = f"""
    SELECT o.position FROM order_keys o WHERE o.order_key = k AND o.state <> {ASIDE} AND o.position > place
    ORDER BY o.position LIMIT 1
"""
"""A subquery for the position that comes after `place` in the line of the key `k`."""


class Reviewed(NamedTuple):
    key: str
    position: int
    dfid: str
    overtaken_by: str | None
    state: int


def enlist(transaction: Transaction, new: Sequence[Flow], now: datetime) -> list[Flow]:
    """Put those that have an order key at its end, in the order given, and return all with their positions.

    Positions start from the clock, so that they keep rising even after a restore has lost rows.
    """
    rows = transaction.over(
        ((f.order.key, number, f.dfid, int(bool(f.parent))) for number, f in enumerate(new, 1) if f.order),
        "k n:int d c:int",
        f"""
        INSERT INTO order_keys (order_key, position, dfid, state, is_child)
        SELECT k, n + coalesce((SELECT max(position) FROM order_keys WHERE order_key = k AND position > :now), :now),
               d, {IN_LINE}, c = 1
        FROM batch RETURNING dfid, position
        """,
        now=to_micros(now),
    )
    return _placed(new, dict(rows))


def enlist_children(transaction: Transaction, born: Sequence[tuple[Flow, Flow]], now: datetime) -> list[Flow]:
    """Takes each with its parent. A workflow's step takes its parent's place, and any other child a new one."""
    steps = [
        replace(child, order=parent.order and replace(parent.order, workflow=row_of(parent), was_overtaken=False))
        for parent, child in born
        if child.is_a_workflow_step
    ]
    return steps + enlist(transaction, [child for _, child in born if not child.is_a_workflow_step], now)


def enlist_again(transaction: Transaction, copies: Sequence[Flow], now: datetime) -> list[Flow]:
    """For events that have come before. Each gets the position that it had, if it had one."""
    rows = transaction.over(
        ((flow.order.key, flow.dfid) for flow in copies if flow.order),
        "k d",
        """
        SELECT dfid, position FROM order_keys
        WHERE order_key IN (SELECT k FROM batch) AND dfid IN (SELECT d FROM batch)
        """,
    )
    known = dict(rows)
    unknown = enlist(transaction, [flow for flow in copies if flow.dfid not in known], now)
    return _placed([flow for flow in copies if flow.dfid in known], known) + unknown


def _placed(flows: Sequence[Flow], positions: dict[str, int]) -> list[Flow]:
    return [replace(f, order=replace(f.order, position=positions[f.dfid])) if f.order else f for f in flows]


def put_back(transaction: Transaction, flows: Iterable[Flow]) -> None:
    """Give each its row, if a restore has lost it."""
    sql = f"""
        INSERT INTO order_keys (order_key, position, dfid, state, is_child) SELECT k, p, d, {IN_LINE}, c = 1 FROM batch
        WHERE true ON CONFLICT DO NOTHING
    """
    rows = ((f.order.key, f.order.position, f.dfid, int(bool(f.parent))) for f in _with_own_rows(flows) if f.order)
    transaction.over(rows, f"{_ROW} c:int", sql)


def set_state(transaction: Transaction, flows: Iterable[Flow], state: int) -> None:
    transaction.over(_rows(flows), _ROW, f"UPDATE order_keys SET state = {state} WHERE {_IS_ITS_ROW}")


def remove(transaction: Transaction, flows: Iterable[Flow]) -> None:
    transaction.over(_rows(_with_own_rows(flows)), _ROW, f"DELETE FROM order_keys WHERE {_IS_ITS_ROW}", by_index=True)


def forget_overtaking(transaction: Transaction, flows: Iterable[Flow]) -> None:
    transaction.over(_rows(flows), _ROW, f"UPDATE order_keys SET overtaken_by = NULL WHERE {_IS_ITS_ROW}")


def assume_overtaking(transaction: Transaction) -> None:
    """After a restore. Records do not say which key a flow had, so any flow that had stepped aside may be stale."""
    sql = "UPDATE order_keys SET overtaken_by = :what WHERE state > 0 AND overtaken_by IS NULL"
    transaction.connection.execute(text(sql), {"what": "one may have, just before the store was restored"})


def remove_stray(transaction: Transaction, key: str, dfid: str) -> None:
    """For a flow that ended without knowing its position, as one does that was rebuilt from its record."""
    transaction.over([(key, dfid)], "k d", "DELETE FROM order_keys WHERE (order_key, dfid) IN (SELECT * FROM batch)")


def note_overtaking(transaction: Transaction, acted: Sequence[Flow], now: datetime) -> None:
    """Tell the earlier flows that had stepped aside which flow has acted before them."""
    latest = {f.order.key: f for f in sorted(acted, key=position_of) if f.order}
    transaction.over(
        ((key, position_of(f), f"{f.dfid} ran {f.proposal and f.proposal.action}") for key, f in latest.items()),
        "k p:int what",
        """
        UPDATE order_keys SET overtaken_by = what || :when FROM batch
        WHERE order_key = k AND state > 0 AND position < p
        """,
        by_index=True,
        when=f" at {now:%Y-%m-%d %H:%M:%S}Z",
    )


def just_ahead(transaction: Transaction, flows: Iterable[Flow]) -> dict[str, str]:
    """By the DFID of each row that is not first in its line, the DFID of the one just ahead."""
    nearest = f"{_BLOCKING} AND (o.position, o.dfid) < (p, d) ORDER BY o.position DESC, o.dfid DESC LIMIT 1"
    rows = transaction.over(_rows(flows), _ROW, f"SELECT d, ({nearest}) FROM batch")
    return {dfid: ahead for dfid, ahead in rows if ahead}


def with_a_place(transaction: Transaction, dfids: Iterable[str]) -> list[str]:
    """It reads the whole table."""
    sql = "SELECT DISTINCT dfid FROM order_keys WHERE dfid IN (SELECT d FROM batch)"
    return sorted(dfid for (dfid,) in transaction.over(((dfid,) for dfid in dfids), "d", sql))


def heads(transaction: Transaction, keys: Collection[str]) -> dict[str, str]:
    """The DFID that is first in each key's line."""
    sql = f"SELECT k, ({_BLOCKING} ORDER BY o.position, o.dfid LIMIT 1) FROM batch"
    return {key: dfid for key, dfid in transaction.over(((key,) for key in keys), "k", sql) if dfid}


def reviewed(transaction: Transaction, keys: Collection[str]) -> list[Reviewed]:
    """The rows of these keys that have stepped aside, whether or not they have returned."""
    sql = """
        SELECT order_key, position, dfid, overtaken_by, state FROM order_keys
        WHERE state > 0 AND order_key IN (SELECT k FROM batch)
    """
    return [Reviewed(*row) for row in transaction.over(((key,) for key in keys), "k", sql, by_index=True)]


def row_of(flow: Flow) -> str:
    """The DFID that its row has."""
    return (flow.order and flow.order.workflow) or flow.dfid


def position_of(flow: Flow) -> int:
    return flow.order.position if flow.order else 0


def _with_own_rows(flows: Iterable[Flow]) -> Iterable[Flow]:
    return (flow for flow in flows if flow.order and not flow.order.workflow)


def _rows(flows: Iterable[Flow]) -> Iterable[tuple[str, int, str]]:
    return ((flow.order.key, flow.order.position, row_of(flow)) for flow in flows if flow.order)

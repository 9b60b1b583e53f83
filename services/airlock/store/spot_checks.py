"""Automatic decisions that were drawn at random, and wait for a person to look at them."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, or_, select

from airlock.flow.clock import to_micros
from airlock.flow.record import Record
from airlock.store.database import Transaction
from airlock.store.escalations import Share, within
from airlock.store.tables import spot_checks, verdicts

_ROW = spot_checks.c
_KEPT_OF_EACH = 20


def add(transaction: Transaction, drawn: Iterable[tuple[Record, int]]) -> None:
    transaction.over(
        ((r.dfid, r.tenant, r.agent, r.proposer, r.action, draw, to_micros(r.at)) for r, draw in drawn),
        "dfid tenant agent proposer action draw:int at:int",
        """
        INSERT INTO spot_checks (dfid, tenant, agent, proposer, action, draw, at) SELECT * FROM batch
        WHERE NOT EXISTS (SELECT 1 FROM verdicts WHERE verdicts.dfid = batch.dfid AND occasion = 'spot check')
        ON CONFLICT DO NOTHING
        """,
    )


def counts(transaction: Transaction, tenants: Collection[str]) -> dict[str, int]:
    rows = select(_ROW.tenant, func.count()).where(_ROW.tenant.in_(tenants)).group_by(_ROW.tenant)
    return dict(transaction.connection.execute(rows).all())


def offered(
    transaction: Transaction, tenant: str, number: int, today: datetime, shares: Mapping[str, Share] | None = None
) -> dict[str, int]:
    """DFID -> when it was decided. Each rule and model has one checked in a day before any has a second."""
    ranked, said = _ranked().add_columns(_ROW.agent, _ROW.proposer).where(_ROW.tenant == tenant).subquery(), verdicts.c
    checked = select(func.count()).select_from(verdicts).filter_by(tenant=tenant, occasion="spot check")
    checked = checked.where(
        said.at >= to_micros(today), said.agent == ranked.c.agent, said.proposer == ranked.c.proposer
    )
    first = select(ranked.c.dfid).order_by(ranked.c.turn + checked.scalar_subquery(), ranked.c.dfid).limit(number)
    query = select(_ROW.dfid, _ROW.at).where(_ROW.dfid.in_(first), within(spot_checks, shares)).order_by(_ROW.at)
    return dict(transaction.connection.execute(query).all())


def take(transaction: Transaction, dfids: Collection[str]) -> int:
    return transaction.connection.execute(delete(spot_checks).where(_ROW.dfid.in_(dfids))).rowcount


def thin(transaction: Transaction, before: datetime, limit: int) -> int:
    """Keep the lowest draws of each rule and model, which are as fair a sample as all of them were."""
    ranked = _ranked().subquery()
    spare = (
        select(ranked.c.dfid).where(or_(ranked.c.turn > _KEPT_OF_EACH, ranked.c.at < to_micros(before))).limit(limit)
    )
    return transaction.connection.execute(delete(spot_checks).where(_ROW.dfid.in_(spare))).rowcount


def _ranked() -> Any:
    turn = func.row_number().over(partition_by=(_ROW.tenant, _ROW.agent, _ROW.proposer), order_by=_ROW.draw)
    return select(_ROW.dfid, _ROW.at, turn.label("turn"))

"""Where monitors have been unable to see for too long, and which of those places an alert has told of."""

from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import delete, select

from airlock.store import watermarks
from airlock.store.database import Transaction
from airlock.store.tables import blind_spots
from airlock.store.watches import AgentKey


def find(transaction: Transaction, tenants: Collection[str], cutoff: datetime) -> dict[AgentKey, str]:
    """Each with a sentence. The agent is EVERY_AGENT where the tenant's decisions are not being logged."""
    if not tenants:
        return {}
    return {
        (tenant, agent): f"The monitors of {agent or tenant} have not been evaluated since {since:%Y-%m-%d %H:%M:%S}Z: "
        + (fault or ("the monitor is far behind" if agent else "the monitor is gone or far behind, or the log is down"))
        + "."
        for (tenant, agent), (since, fault) in watermarks.behind(transaction, tenants, cutoff).items()
    }


def told(transaction: Transaction) -> set[AgentKey]:
    return {(tenant, agent) for tenant, agent in transaction.connection.execute(select(blind_spots))}


def tell(transaction: Transaction, spots: Iterable[AgentKey]) -> list[AgentKey]:
    """Return those that nobody else has just told of."""
    sql = "INSERT INTO blind_spots SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING RETURNING tenant, agent"
    return [(tenant, agent) for tenant, agent in transaction.over(spots, "tenant agent", sql)]


def clear(transaction: Transaction, spot: AgentKey) -> bool:
    return bool(transaction.connection.execute(delete(blind_spots).filter_by(tenant=spot[0], agent=spot[1])).rowcount)

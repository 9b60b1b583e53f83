"""Routes for learned rules, reports and the ledger."""

from pydantic import AwareDatetime

from airlock.console.roles import OPERATORS, REVIEWERS
from airlock.console.routes.declaring import Caller, Routes, Tenant
from airlock.learning.ledger import Ledger
from airlock.learning.life import Unused
from airlock.learning.orders import Choice, Mined, Mining, Move
from airlock.learning.report import Report
from airlock.learning.standing import Standing
from airlock.store.rules import Learned

route = Routes()


@route("GET /rules", REVIEWERS)
async def rules(api: Caller, tenant: Tenant, agent: str | None = None) -> list[Standing]:
    """Learned rules in every state, in the order in which they are asked."""
    return await api.rules(tenant, agent or None)


@route("GET /rules/unused", REVIEWERS)
async def unused_rules(api: Caller, tenant: Tenant, since: AwareDatetime, agent: str | None = None) -> list[Unused]:
    """The rules, written or learned, that have decided nothing since then."""
    return await api.unused_rules(tenant, agent or None, since)


@route("POST /rules/{agent}/mine", OPERATORS)
async def mine(api: Caller, tenant: Tenant, agent: str, body: Mining) -> Mined:
    """Replace the agent's candidates with rules mined from the log. It can take minutes."""
    return await api.mine(tenant, agent, body)


@route("POST /rules/{agent}/candidates", OPERATORS)
async def propose(api: Caller, tenant: Tenant, agent: str, body: Mined) -> Mined:
    """Replace the agent's candidates with rules that were mined elsewhere."""
    return await api.propose(tenant, agent, body)


@route("POST /rules/{agent}/{move}", OPERATORS)
async def move_rules(api: Caller, tenant: Tenant, agent: str, move: Move, body: Choice) -> list[Learned]:
    """Put learned rules in shadow, approve them or retire them. The answer has those that moved."""
    return await api.move_rules(tenant, agent, move, body)


@route("GET /report", REVIEWERS)
async def report(api: Caller, tenant: Tenant, since: AwareDatetime, agent: str | None = None) -> list[Report]:
    """For each agent: judgment surface, escalations and total cost, by week and by cascade."""
    return await api.report(tenant, agent or None, since)


@route("GET /ledger", REVIEWERS)
async def ledger(api: Caller, tenant: Tenant, since: AwareDatetime, agent: str | None = None) -> list[Ledger]:
    """For each agent: its decision points, with their level, traffic and cost."""
    return await api.ledger(tenant, agent or None, since)

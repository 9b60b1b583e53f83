"""Learned rules and workflows."""

from pydantic import AwareDatetime

from airlock.adapters.store.rules import Learned
from airlock.domain.values import signed
from airlock.learning.lifecycle import Unused
from airlock.learning.orders import Choice, Mined, Mining, Move
from airlock.learning.rule_evidence import ShadowEvidence, shadow_evidence
from airlock.learning.track_record import TrackRecord
from airlock.operations.api import LocalApi
from airlock.operations.operation import operation
from airlock.operations.roles import OPERATORS, VIEWERS


@operation("GET /rules", VIEWERS)
def list_rules(api: LocalApi, tenant: str, agent: str | None = None) -> list[TrackRecord]:
    """Learned rules in every state, in the order in which they are tried."""
    return api.lifecycle.listing(tenant, agent)


@operation("GET /rules/unused", VIEWERS)
def unused_rules(api: LocalApi, tenant: str, since: AwareDatetime, agent: str | None = None) -> list[Unused]:
    """The rules, written or learned, that have decided nothing since then."""
    return api.lifecycle.unused(tenant, agent, since)


@operation("GET /rules/{agent}/evidence", VIEWERS)
def rule_evidence(api: LocalApi, tenant: str, agent: str, name: str | None = None) -> ShadowEvidence:
    """How one rule in shadow has done, or each that is ready for approval, with flows that it matched."""
    return shadow_evidence(api.lifecycle, tenant, agent, [name] if name else [])


@operation("POST /rules/{agent}/mine", OPERATORS)
def mine(api: LocalApi, tenant: str, agent: str, body: Mining) -> Mined:
    """Replace the agent's candidates with rules mined from the log. It can take minutes."""
    return api.lifecycle.mine(tenant, agent, body, api.author(api.caller.name))


@operation("POST /rules/{agent}/candidates", OPERATORS)
def propose(api: LocalApi, tenant: str, agent: str, body: Mined) -> Mined:
    """Replace the agent's candidates with rules that were mined elsewhere."""
    return api.lifecycle.propose(tenant, agent, body, api.author(api.caller.name))


@operation("POST /rules/{agent}/{move}", OPERATORS)
def move_rules(api: LocalApi, tenant: str, agent: str, move: Move, body: Choice) -> list[Learned]:
    """Put learned rules in shadow, approve them or retire them. The answer has those that moved."""
    signed("note", body.note.strip() or "-")
    return api.lifecycle.move(tenant, agent, move, body, api.author(body.by))

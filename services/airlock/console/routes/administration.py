"""Routes for revisions, keys, the audit trail and erasure."""

from airlock.console.roles import OPERATORS
from airlock.console.routes.declaring import AnyTenant, Caller, Cursor, Number, Routes, Tenant
from airlock.console.wire import KeyOrder, Revocation, Signature
from airlock.contract.bundle import Bundle
from airlock.control.access import NewKey
from airlock.control.erasure import Erased, Erasure
from airlock.control.revisions import Comparison, InForce
from airlock.store.audit import Trail
from airlock.store.keys import Key
from airlock.store.registry import Applied, Revision

route = Routes()


@route("POST /revisions", OPERATORS)
async def apply(api: Caller, body: list[Bundle], by: str | None = None) -> list[Applied]:
    """Store a revision for each tenant whose files have changed. It takes a key that is bound to no tenant."""
    return await api.apply(body, by)


@route("GET /revisions", OPERATORS)
async def revisions(api: Caller, tenant: Tenant, before: Number = None) -> list[Revision]:
    """Twenty of them, the newest first."""
    return await api.revisions(tenant, before)


@route("GET /revisions/current", OPERATORS)
async def in_force(api: Caller, tenant: Tenant) -> InForce:
    """Its files, and the learned rules that are active or in shadow."""
    return await api.in_force(tenant)


@route("GET /revisions/diff", OPERATORS)
async def compare(api: Caller, tenant: Tenant, old: Number = None, new: Number = None) -> Comparison:
    """By default the current revision, with the one before it."""
    return await api.compare(tenant, old, new)


@route("POST /revisions/{number}/rollback", OPERATORS)
async def roll_back(api: Caller, tenant: Tenant, number: int, body: Signature) -> Applied:
    """Store that revision's files as the next one."""
    return await api.roll_back(tenant, number, body.by, body.reason)


@route("POST /keys", OPERATORS, 201)
async def create_key(api: Caller, tenant: AnyTenant, body: KeyOrder) -> NewKey:
    """The key is bound to the tenant, if the query or the caller's own key names one. It is shown this once."""
    return await api.create_key(tenant, body.name, body.role, body.by)


@route("GET /keys", OPERATORS)
async def keys(api: Caller, tenant: AnyTenant) -> list[Key]:
    """Without their secrets."""
    return await api.keys(tenant)


@route("POST /keys/revoke", OPERATORS)
async def revoke_key(api: Caller, tenant: AnyTenant, body: Revocation) -> Key:
    """It holds at once, in every replica, and ends the key's browser sessions."""
    return await api.revoke_key(tenant, body.key, body.by)


@route("GET /audit", OPERATORS)
async def audit(api: Caller, tenant: AnyTenant, kind: str | None = None, before: Cursor = 0) -> Trail:
    """Who did what, the newest first."""
    return await api.audit(tenant, kind, before or None)


@route("POST /erasures", OPERATORS)
async def erase(api: Caller, tenant: Tenant, body: Erasure) -> Erased:
    """Erase the data of the flows whose events have this value in this field."""
    return await api.erase(tenant, body)

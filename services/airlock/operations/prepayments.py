"""Charges a tenant's daily budget for the calls to models that a command makes itself."""

from typing import Annotated

from msgspec import Meta, Struct

from airlock.adapters.store import prepayments
from airlock.domain.errors import UnknownTenant, UsageError
from airlock.operations.api import LocalApi
from airlock.operations.operation import operation
from airlock.operations.roles import OPERATORS

_NanoUsd = Annotated[int, Meta(ge=0, le=10**15)]
_CallId = Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]


class Prepayment(Struct, frozen=True):
    call: _CallId
    """Chosen by the caller, so that the request can be repeated."""
    nano_usd: _NanoUsd | None
    """The most that it can cost. None if the model has no known price."""
    nano_usd_per_day: _NanoUsd | None = None
    """The budget in contracts that may not have been applied. The lower of this and the one in force counts."""


class Cost(Struct, frozen=True):
    call: _CallId
    nano_usd: _NanoUsd


@operation("POST /spending/prepayments", OPERATORS)
def prepay(api: LocalApi, tenant: str, body: Prepayment) -> Cost:
    """Charge the most that a call to a model can cost, before it is made. It fails if the day's budget has no room."""
    limits = [body.nano_usd_per_day]
    try:
        limits.append(api.contract_cache.tenant(tenant).nano_usd_per_day)
    except UnknownTenant:
        if body.nano_usd_per_day is None:
            raise
    limit = min((each for each in limits if each is not None), default=None)
    if body.nano_usd is None and limit is not None:
        raise UsageError(f"{tenant} has a budget, and the model has no known price; name one with usd_per_million")
    with api.store.transaction() as transaction:
        prepayments.prepay(transaction, tenant, body.call, body.nano_usd or 0, limit, api.clock())
    return Cost(body.call, body.nano_usd or 0)


@operation("POST /spending/refunds", OPERATORS)
def refund(api: LocalApi, tenant: str, body: Cost) -> Cost:
    """Correct a prepayment to what its call has cost."""
    with api.store.transaction() as transaction:
        prepayments.refund(transaction, tenant, body.call, body.nano_usd, api.clock())
    return body

"""Reading the verdicts that people have given."""

from pydantic import AwareDatetime

from airlock.adapters.store import verdicts
from airlock.adapters.store.verdicts import VerdictRow
from airlock.learning.review_statistics import Statistics, statistics
from airlock.operations.api import LocalApi
from airlock.operations.decisions import require_dfid
from airlock.operations.operation import operation
from airlock.operations.roles import VIEWERS


@operation("GET /reviews/statistics", VIEWERS)
def list_statistics(api: LocalApi, tenant: str, since: AwareDatetime) -> Statistics:
    """Each reviewer's signs of rubber-stamping, and override and error rates for each agent, rule and model."""
    return statistics(api.store, api.log, api.contract_cache.tenant(tenant), since, api.clock())


@operation("GET /reviews/verdicts", VIEWERS)
def list_reviewed(api: LocalApi, tenant: str, agent: str, since: AwareDatetime) -> list[VerdictRow]:
    """Every verdict on an agent's flows since then, the oldest first."""
    with api.reading(tenant) as transaction:
        given = verdicts.since(transaction, tenant, since)
    return sorted((each for each in given if each.agent == agent), key=lambda each: each.at)


@operation("GET /decisions/{dfid}/verdicts", VIEWERS)
def list_verdicts(api: LocalApi, tenant: str | None, dfid: str) -> list[VerdictRow]:
    """Every verdict on a flow, before it was executed and after."""
    require_dfid(dfid)
    with api.store.reading() as transaction:
        return [each for each in verdicts.on(transaction, dfid) if tenant in (None, each.tenant)]

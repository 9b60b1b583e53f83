"""What agents decide and what it costs."""

from datetime import datetime

from msgspec.structs import replace
from pydantic import AwareDatetime

from airlock.adapters.decision_log.usage import UsageQueries
from airlock.adapters.store import rules, traffic
from airlock.contract.learning import classifier_names
from airlock.domain.traffic import Outlook
from airlock.learning.escalation_groups.showing import groups_of
from airlock.learning.ledger import Ledger, ledgers
from airlock.learning.report import Report, report
from airlock.operations.api import LocalApi
from airlock.operations.operation import operation
from airlock.operations.roles import VIEWERS
from airlock.operations.selecting import require_known_job

_GROUPS = 3


@operation("GET /report", VIEWERS)
def list_report(
    api: LocalApi, tenant: str, since: AwareDatetime, agent: str | None = None, job: str | None = None
) -> list[Report]:
    """For each agent: judgment surface, escalations and total cost, by week and by cascade."""
    require_known_job(api, tenant, job)
    contracts = api.contract_cache.tenant(tenant)
    reports = report(_usage(api, tenant, agent, since, job), contracts)
    if job:  # the rest is about all of an agent's traffic
        return reports
    outlooks = _outlooks(api, tenant)
    groups = {
        name: groups_of(api.store, api.log, tenant, each, api.clock(), _GROUPS)
        for name, each in contracts.agents.items()
        if agent in (None, name)
    }
    return [
        replace(each, classifiers=outlooks.get(each.agent, []), escalation_groups=groups.get(each.agent, []))
        for each in reports
    ]


@operation("GET /classifiers", VIEWERS)
def list_classifiers(api: LocalApi, tenant: str) -> dict[str, list[Outlook]]:
    """For each agent: how much its classifiers can decide within `max_error`, and which examples would help most."""
    return _outlooks(api, tenant)


@operation("GET /ledger", VIEWERS)
def list_ledger(api: LocalApi, tenant: str, since: AwareDatetime, agent: str | None = None) -> list[Ledger]:
    """For each agent: its decision points, with their level, traffic and cost."""
    with api.reading(tenant) as transaction:
        learned = rules.listing(transaction, tenant)
    return ledgers(_usage(api, tenant, agent, since), api.contract_cache.tenant(tenant), learned)


def _outlooks(api: LocalApi, tenant: str) -> dict[str, list[Outlook]]:
    with api.reading(tenant) as transaction:
        stored = traffic.outlooks(transaction, tenant)
    return {
        agent.name: [stored[key] for name in classifier_names(agent) if (key := (tenant, agent.name, name)) in stored]
        for agent in api.contract_cache.tenant(tenant).agents.values()
    }


def _usage(api: LocalApi, tenant: str, agent: str | None, since: datetime, job: str | None = None) -> UsageQueries:
    return UsageQueries(api.log, tenant, agent and api.lifecycle.agent(tenant, agent).name, since, job)

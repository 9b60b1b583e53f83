"""What a selection means, for decisions in the log and for flows that wait in the store alike."""

from airlock.adapters.store import alerts, breakers, jobs
from airlock.contract.cel.scope import Unknown
from airlock.contract.problems import unknown
from airlock.contract.tenant import Tenant
from airlock.contract.where import Where
from airlock.domain.errors import UsageError
from airlock.domain.job import job_name
from airlock.domain.mentions import Mention
from airlock.domain.record import Record
from airlock.domain.selection import Selection, TripPeriod
from airlock.domain.values import signed
from airlock.operations.api import LocalApi

WHERE_IS_UNKNOWN = "the expression cannot be evaluated"


class ContentFilter:
    """The part of a selection that looks into a decision's data: `text` and `where`."""

    def __init__(self, api: LocalApi, tenant: str, selection: Selection) -> None:
        """Raises UsageError for an expression that makes no sense for the selected agents."""
        self.unknown = 0
        """On how many records `where` could not be evaluated. They are not selected."""
        self._mention = None if selection.text is None else Mention(signed("text", selection.text))
        self._where = None
        if selection.where is not None:
            agents = api.contract_cache.tenant(tenant).agents
            selected = {name: agent for name, agent in agents.items() if selection.agent in (None, name)}
            self._where = Where(signed("value for where", selection.where), selected, selection.action)

    def accepts(self, record: Record) -> bool:
        if self._mention and not self._mention.is_in(record.event_id, record.event):
            return False
        try:
            return self._where is None or self._where.holds(record)
        except Unknown:
            self.unknown += 1
            return False


def require_a_filter(selection: Selection, verb: str) -> None:
    """No bulk command acts on everything because its filters were left out."""
    if selection == Selection():
        raise UsageError(
            f"say which flows to {verb}: by agent, job, status, reason, action, rule, time, trip, text, where or DFID"
        )


def require_known_job(api: LocalApi, tenant: str, job: str | None) -> None:
    contracts = api.contract_cache.tenant(tenant)
    if job is not None:
        having_job(api, [contracts], job)


def having_job(api: LocalApi, tenants: list[Tenant], job: str) -> list[Tenant]:
    """Those that have a job of this name. Refuses a name that none has, which would just select nothing."""
    with api.store.reading() as transaction:
        if found := [each for each in tenants if jobs.find(transaction, each.name, job_name(job))]:
            return found
        known = [own.name for each in tenants for own in jobs.listing(transaction, 50, tenant=each.name)]
    raise UsageError(unknown("job", job, known))


def trip_period(api: LocalApi, tenant: str, selection: Selection) -> TripPeriod | None:
    """When the selected trip lasted. Also refuses a misspelt agent or job, which would just select nothing."""
    require_known_job(api, tenant, selection.job)
    with api.reading(tenant) as transaction:
        known = [each.agent for each in breakers.listing(transaction, tenant)]
        period = alerts.trip_period(transaction, tenant, selection.trip) if selection.trip else None
    if selection.agent not in (None, *known):
        raise UsageError(unknown("agent", selection.agent or "", known))
    if period and selection.agent not in (None, period.agent):
        raise UsageError(f"that trip is of {period.agent}, not of {selection.agent}")
    return period

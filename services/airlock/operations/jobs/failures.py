"""A job's dead letters and escalations, grouped by what went wrong. They are read from the store, not the log."""

from msgspec import Struct

from airlock.adapters.store import job_failures
from airlock.adapters.store.waiting import WaitingRow
from airlock.domain.record import Record, waiting_record
from airlock.domain.status import Reason
from airlock.operations.api import LocalApi
from airlock.operations.jobs.viewing import require_job
from airlock.operations.operation import PAGE, Cursor, Limit, operation
from airlock.operations.roles import VIEWERS

_GROUPS = 30
_SAMPLES = 3


class FailureGroup(Struct, frozen=True):
    reason: Reason
    cause: str
    """What is wrong, without any row's own values, or the check or rule that stopped them."""
    count: int
    samples: list[Record]


class Failures(Struct, frozen=True):
    groups: list[FailureGroup]
    others: int
    """The flows in groups too small to be listed."""


class FailurePage(Struct, frozen=True):
    records: list[Record]
    next: int | None
    """What to give as `after` for the next page."""


@operation("GET /jobs/{name}/failures", VIEWERS)
def job_failures_by_cause(api: LocalApi, tenant: str, name: str) -> Failures:
    """The commonest causes for which its rows, and their children, are dead or wait for a person."""
    with api.reading(tenant) as transaction:
        job = require_job(api, transaction, tenant, name)
        groups, others = job_failures.largest_groups(transaction, job, _GROUPS)
        samples = [job_failures.listing(transaction, job, each.reason, each.cause, 0, _SAMPLES) for each in groups]
    return Failures([FailureGroup(*group, _records(rows)) for group, rows in zip(groups, samples, strict=True)], others)


@operation("GET /jobs/{name}/failures/{reason}", VIEWERS)
def job_failures_of_a_cause(
    api: LocalApi, tenant: str, name: str, reason: Reason, cause: str = "", after: Cursor = 0, limit: Limit = PAGE
) -> FailurePage:
    """The flows of one group, the oldest first."""
    with api.reading(tenant) as transaction:
        job = require_job(api, transaction, tenant, name)
        rows = job_failures.listing(transaction, job, reason, cause, after, limit + 1)
    return FailurePage(_records(rows[:limit]), rows[limit - 1].id if len(rows) > limit else None)


def _records(rows: list[WaitingRow]) -> list[Record]:
    return [waiting_record(row.flow, row.since) for row in rows]

"""How far a job has come. It reads only the store, and a job's size makes no difference."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from airlock.adapters.store import job_flows, job_tallies, jobs
from airlock.adapters.store.database import Transaction
from airlock.domain.clock import to_micros
from airlock.domain.errors import NotFound
from airlock.domain.job import FAILURES, Job, Move, State, job_name, next_move
from airlock.domain.status import TO_SETTLE, Status
from airlock.domain.tally import PENDING, Tally, by_reason, by_status
from airlock.operations.api import LocalApi
from airlock.operations.operation import PAGE, Cursor, operation
from airlock.operations.roles import EVERYONE


class JobView(Struct, frozen=True, kw_only=True):
    name: str
    state: State
    detail: str | None
    """Why it is paused, waiting or cancelled."""
    is_moving: bool
    """It is running, or is cancelled and its remaining rows are still being skipped."""
    total: int
    pending: int
    """Rows that have no status yet. With the counts they add up to the total."""
    counts: dict[str, int]
    reasons: dict[str, int]
    failed: int
    """What `max_failed` counts."""
    children: dict[str, int]
    """The flows that its rows have led to, by status or as `pending`."""
    sums: dict[str, Decimal]
    """AGENT.ACTION.PARAMETER -> its exact total over the executed flows."""
    cost_usd: float
    rows_per_second: float | None
    seconds_left: float | None
    rate: str | None
    max_failed: int | None
    started_at: datetime
    started_by: str
    started_with: str
    """The key that `started_by` came with."""
    ended_at: datetime | None


class JobPage(Struct, frozen=True):
    jobs: list[JobView]
    next: int | None
    """What to give as `before` for the next page."""


@operation("GET /jobs", EVERYONE)
def list_jobs(api: LocalApi, tenant: str, before: Cursor = 0) -> JobPage:
    """The newest first. A publisher's key sees only the jobs that it started."""
    own = {"key": api.caller.name} if api.caller.role == "publisher" else {}
    with api.reading(tenant) as transaction:
        found = jobs.listing(transaction, PAGE, before, tenant=tenant, **own)
        tallies = job_tallies.read(transaction, ((tenant, job.name) for job in found))
        views = [_view(api, transaction, job, tallies[tenant, job.name]) for job in found]
    return JobPage(views, to_micros(found[-1].started_at) if len(found) == PAGE else None)


@operation("GET /jobs/{name}", EVERYONE)
def job(api: LocalApi, tenant: str, name: str) -> JobView:
    """A job's state, counts, sums and cost."""
    return view_of(api, tenant, name)


def view_of(api: LocalApi, tenant: str, name: str) -> JobView:
    with api.reading(tenant) as transaction:
        found = require_job(api, transaction, tenant, name)
        return _view(api, transaction, found, job_tallies.of(transaction, tenant, name))


def require_job(api: LocalApi, transaction: Transaction, tenant: str, name: str, *, lock: bool = False) -> Job:
    found = jobs.find(transaction, tenant, job_name(name), lock=lock)
    if not found or not is_visible(api, found):
        raise NotFound(f"{tenant} has no job named {name}; `airlock job list` shows its jobs")
    return found


def is_visible(api: LocalApi, found: Job) -> bool:
    return api.caller.role != "publisher" or found.key == api.caller.name


def _view(api: LocalApi, transaction: Transaction, found: Job, tally: Tally) -> JobView:
    state: State = found.state
    detail, is_moving = found.detail, False
    if not found.ended_at and state != "paused":
        move, why = next_move(found, tally, is_backlog_half_full=api.intake.backlog.is_half_full(found.tenant))
        is_moving = move is not Move.WAIT or _has_flows_on_the_move(transaction, found, tally)
        if state == "running" and not is_moving:
            state, detail = "waiting", why
    pending, pace = found.total - sum(tally.rows.values()), found.pace if state == "running" else None
    unborn = {"pending": tally.children[PENDING]} if PENDING in tally.children else {}
    return JobView(
        name=found.name,
        state=state,
        detail=detail,
        is_moving=is_moving,
        total=found.total,
        pending=pending,
        counts=by_status(tally.rows),
        reasons=by_reason(tally.rows),
        failed=tally.with_reason(FAILURES),
        children=unborn | by_status(tally.children),
        sums=dict(sorted(tally.sums.items())),
        cost_usd=tally.cost_usd,
        rows_per_second=pace if state == "running" else _overall_pace(found),
        seconds_left=round(pending / pace, 1) if pace else None,
        rate=str(found.rate) if found.rate else None,
        max_failed=found.max_failed,
        started_at=found.started_at,
        started_by=found.started_by,
        started_with=found.key,
        ended_at=found.ended_at,
    )


def _has_flows_on_the_move(transaction: Transaction, found: Job, tally: Tally) -> bool:
    if found.state == "running":
        return job_flows.returning(transaction, found, tally) > 0
    return tally.with_status(Status.ESCALATED) > tally.with_reason(TO_SETTLE) or job_flows.has_held(transaction, found)


def _overall_pace(found: Job) -> float | None:
    seconds = (found.ended_at - found.started_at).total_seconds() if found.ended_at else 0
    return found.total / seconds if found.state == "done" and seconds > 0 else found.pace

"""Pausing, resuming, cancelling and retrying a job."""

import asyncio
from collections import Counter
from typing import Annotated, Any

from msgspec import Meta, Struct

from airlock.adapters.store import audit, job_flows, job_tallies, jobs
from airlock.adapters.store.database import Transaction
from airlock.domain.errors import Conflict, UsageError
from airlock.domain.job import FAILURES, MAX_ROWS, Job, failures_allowed
from airlock.domain.rate import Rate
from airlock.domain.selection import Selection
from airlock.domain.values import signed
from airlock.operations.api import LocalApi
from airlock.operations.bulk import BulkRequest, in_bulk
from airlock.operations.dead import Redrive, redrive
from airlock.operations.jobs.viewing import JobView, require_job, view_of
from airlock.operations.operation import operation
from airlock.operations.roles import OPERATORS, PUBLISHERS, Forbidden


class Steering(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    by: str = ""
    note: str = ""


class Limits(Steering, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `rate` or a `max_failed` that is not given stays as it was."""

    first: Annotated[int, Meta(ge=1, le=MAX_ROWS)] | None = None
    """Decide so many rows, and pause."""
    rate: str | None = None
    """Such as `50/s`, or `none`."""
    max_failed: str | None = None
    """Such as `20`, `2%` or `none`."""


class Retried(Struct, frozen=True):
    retried: int
    passed_over: dict[str, int]
    """Why -> how many are left as they are."""
    job: JobView


@operation("POST /jobs/{name}/pause", PUBLISHERS)
def pause_job(api: LocalApi, tenant: str, name: str, body: Steering) -> JobView:
    """Once this has answered, no new claim of the job succeeds."""
    return _stop(api, tenant, name, "paused", body)


@operation("POST /jobs/{name}/cancel", PUBLISHERS)
def cancel_job(api: LocalApi, tenant: str, name: str, body: Steering) -> JobView:
    """Once this has answered, no new claim of the job succeeds. Its remaining rows are then skipped."""
    return _stop(api, tenant, name, "cancelled", body)


@operation("POST /jobs/{name}/resume", PUBLISHERS, releases_flows=True)
def resume_job(api: LocalApi, tenant: str, name: str, body: Limits) -> JobView:
    """Go on with a job. Here `first` counts from where it is."""
    with api.store.transaction() as transaction:
        job = require_job(api, transaction, tenant, name, lock=True)
        resumed(api, transaction, job, body, pause_at=body.first and job.admitted + body.first)
    return view_of(api, tenant, name)


@operation("POST /jobs/{name}/retry", OPERATORS, releases_flows=True)
async def retry_job(api: LocalApi, tenant: str, name: str, body: Steering) -> Retried:
    """Offer again the rows that provably had no effect: dead letters, held flows and those that wait for a person."""
    by = api.author(body.by or api.caller.name)
    await asyncio.to_thread(_resend_lost_rows, api, tenant, name, body)
    request = BulkRequest(selection=Selection(job=name), by=by.name, note=body.note or f"with the job {name}")
    waiting = await in_bulk(api, tenant, "retry", request)
    dead = await redrive(api, tenant, Redrive(job=name, by=by.name))
    left = Counter(waiting.passed_over) + Counter({f"still {why}": n for why, n in dead.still_dead.items()})
    return Retried(waiting.count + dead.redriven, dict(left), await asyncio.to_thread(view_of, api, tenant, name))


def resumed(api: LocalApi, transaction: Transaction, job: Job, body: Limits, pause_at: int | None) -> None:
    """The caller has locked the job. One that is done stays so."""
    _refuse_if_cancelled(job)
    limits = limits_of(body, job.total)
    if job.state == "done":
        return
    if job.digest is None:
        raise Conflict(f"a restore has lost the rows of {job.name}; start it again with the same name and input")
    if job.state == "paused":
        if api.caller.role == "publisher" and job.changed_key not in (None, api.caller.name):
            raise Forbidden(f"{job.changed_by} has paused {job.name}, so only an operator can resume it")
        limits["forgiven"] = job_tallies.of(transaction, job.tenant, job.name).with_reason(FAILURES)
    jobs.change(transaction, job, state="running", detail=None, pause_at=pause_at, **limits)
    job_flows.release_paused_ones(transaction, job, api.clock())
    _audit(api, transaction, job, "resumed", body)


def limits_of(body: Limits, total: int) -> dict[str, Any]:
    """Raises UsageError."""
    limits: dict[str, Any] = {}
    if body.rate is not None:
        try:
            limits["rate"] = None if body.rate == "none" else Rate.parse(body.rate)
        except ValueError as error:
            raise UsageError(f"--rate: {error}") from None
    if body.max_failed is not None:
        limits["max_failed"] = None if body.max_failed == "none" else failures_allowed(body.max_failed, total)
    return limits


def _stop(api: LocalApi, tenant: str, name: str, state: str, body: Steering) -> JobView:
    by = api.author(body.by or api.caller.name)
    detail = f"{state.capitalize()} by {by.name}" + (f": {signed('note', body.note)}" if body.note else ".")
    with api.store.transaction() as transaction:
        jobs.lock_out_claims(transaction, tenant, name)
        job = require_job(api, transaction, tenant, name, lock=True)
        if job.state == "done":
            raise Conflict(f"the job {name} is done already")
        if state == "paused":
            _refuse_if_cancelled(job)
        # A publisher must not make an operator's pause its own, which it could then end.
        if job.state != state or (state == "paused" and api.caller.role != "publisher"):
            jobs.change(transaction, job, state=state, detail=detail, changed_by=by.name, changed_key=by.key)
            _audit(api, transaction, job, state, body)
    return view_of(api, tenant, name)


def _resend_lost_rows(api: LocalApi, tenant: str, name: str, body: Steering) -> None:
    """A row whose message expired on a topic has no status. If it is only slow, the copy changes nothing."""
    with api.store.transaction() as transaction:
        _refuse_if_cancelled(job := require_job(api, transaction, tenant, name, lock=True))
        if job.input and (first := job_flows.first_without_status(transaction, job)):
            jobs.change(transaction, job, sent=min(job.sent, first - 1))
        _audit(api, transaction, job, "retried", body)


def _refuse_if_cancelled(job: Job) -> None:
    if job.state == "cancelled":
        raise Conflict(f"the job {job.name} was cancelled, which is final; start a job with another name")


def _audit(api: LocalApi, transaction: Transaction, job: Job, what: str, body: Steering) -> None:
    by = api.author(body.by or api.caller.name)
    entry = {"by": by.name, "key": by.key, "detail": body.note and signed("note", body.note), "job": job.name}
    audit.note(transaction, job.tenant, f"job.{what}", api.clock(), entry)

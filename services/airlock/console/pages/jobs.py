"""The list of jobs, and each job's progress, failures, controls and results.

A page that shows progress has the browser load it again. It has no field to type in: the forms have pages of their own.
"""

import asyncio
from typing import Literal

from fastapi import Response

from airlock.console.json_lines import results_as_json_lines
from airlock.console.pages.downloads import streamed
from airlock.console.pages.forms import limits_in
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, ByReviewer
from airlock.console.spreadsheet import results_as_csv
from airlock.console.wire import JSON_LINES
from airlock.domain.errors import AirlockError
from airlock.domain.status import TO_SETTLE, Reason, Status
from airlock.operations.jobs import steering, viewing
from airlock.operations.jobs.failures import job_failures_by_cause, job_failures_of_a_cause
from airlock.operations.jobs.results import result_pages
from airlock.operations.jobs.steering import Limits, Steering
from airlock.operations.jobs.viewing import JobView
from airlock.operations.operation import Cursor

router = pages("/t/{tenant}/jobs")

Control = Literal["pause", "resume", "cancel", "retry"]

_ROWS = 50
_RELOAD_WHILE_MOVING, _RELOAD_WHILE_STOPPED = 2, 10
_FORMATS = {"csv": (results_as_csv, "text/csv"), "jsonl": (results_as_json_lines, JSON_LINES)}


@router.get("")
async def jobs(visit: ByReviewer, before: Cursor = 0, still: bool = False) -> Response:
    page = await viewing.list_jobs(visit.api, visit.tenant, before)
    return visit.show("jobs.html", page=page, before=before, still=still, reload=_seconds_to_reload(*page.jobs))


@router.get("/{name}")
async def job(visit: ByReviewer, name: str, still: bool = False) -> Response:
    found, failures = await asyncio.gather(
        viewing.job(visit.api, visit.tenant, name), job_failures_by_cause(visit.api, visit.tenant, name)
    )
    reload = _seconds_to_reload(found)
    return visit.show("job.html", job=found, failures=failures, reasons=Reason, still=still, reload=reload)


@router.get("/{name}/failures/{reason}")
async def failures(visit: ByReviewer, name: str, reason: Reason, cause: str = "", after: Cursor = 0) -> Response:
    page = await job_failures_of_a_cause(visit.api, visit.tenant, name, reason, cause, after, _ROWS)
    return visit.show("job_failures.html", name=name, reason=reason, cause=cause, page=page)


@router.get("/{name}/results.{suffix}")
async def results(visit: ByReviewer, name: str, suffix: Literal["csv", "jsonl"]) -> Response:
    write, media_type = _FORMATS[suffix]
    return await streamed(write(result_pages(visit.api, visit.tenant, name)), f"{name}.{suffix}", media_type)


@router.get("/{name}/{control}")
async def control_page(visit: ByOperator, name: str, control: Control) -> Response:
    found = await viewing.job(visit.api, visit.tenant, name)
    waiting = sum(found.counts.get(status, 0) for status in (Status.ESCALATED, Status.HELD))
    to_settle = sum(found.reasons.get(reason, 0) for reason in TO_SETTLE)
    return visit.show("job_control.html", job=found, control=control, waiting=waiting - to_settle, to_settle=to_settle)


@router.post("/{name}/{control}")
async def steer(visit: ByOperator, name: str, control: Control) -> Response:
    api, tenant = visit.api, visit.tenant
    body, retried = Steering(by=visit.session.name, note=visit.form.get("note", "").strip()), None
    try:
        if control == "retry":
            retried = await steering.retry_job(api, tenant, name, body)
        elif control == "resume":
            await steering.resume_job(api, tenant, name, Limits(by=body.by, note=body.note, **limits_in(visit.form)))
        else:
            await (steering.pause_job if control == "pause" else steering.cancel_job)(api, tenant, name, body)
    except AirlockError as error:
        return await control_page(visit.refused(error), name, control)
    await api.carry()
    lines = [f"Offered {retried.retried:,} again."] if retried else []
    lines += [f"Left {number:,}: {why}." for why, number in retried.passed_over.items()] if retried else []
    return go_to(visit.url(f"jobs/{name}"), " ".join(lines))


def _seconds_to_reload(*shown: JobView) -> int | None:
    if any(each.is_moving for each in shown):
        return _RELOAD_WHILE_MOVING
    return _RELOAD_WHILE_STOPPED if any(each.ended_at is None for each in shown) else None

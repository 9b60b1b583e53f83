"""Brings jobs in line with their flows, once a restored store has caught up."""

from collections import defaultdict
from datetime import datetime

from sqlalchemy import func, select

from airlock.adapters.store import job_tallies, jobs
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.jobs import JobKey
from airlock.adapters.store.tables import flows
from airlock.domain.job import Job
from airlock.domain.tally import Tally, outcome

_RESTORED = "The store was restored. Whether someone has paused or cancelled it since the backup is not known."
_LOST = "The store was restored, and has lost its rows. Start it again with the same name and input, or cancel it."


def recount_and_pause(transaction: Transaction, now: datetime) -> list[str]:
    """Returns the jobs that it paused, as TENANT/NAME."""
    counted, last_rows = _counts(transaction)
    known, paused = {(job.tenant, job.name): job for job in jobs.listing(transaction)}, []
    for key in sorted({*counted, *known}):
        job, last = known.get(key), last_rows.get(key, 0)
        if job and job.ended_at and not job.input:  # its flows are being forgotten
            continue
        tally = job_tallies.of(transaction, *key)
        tally.rows, tally.children = counted[key].rows, counted[key].children
        job_tallies.save(transaction, {key: tally})
        if job is None:
            jobs.add(transaction, _without_input(key, last, now))
        elif job.state == "running":
            changes = {"detail": _RESTORED, "changed_by": None, "changed_key": None}
            jobs.change(transaction, job, state="paused", admitted=max(job.admitted, last), **changes)
        else:
            jobs.change(transaction, job, admitted=max(job.admitted, last))
            continue
        paused.append("/".join(key))
    return paused


def _counts(transaction: Transaction) -> tuple[defaultdict[JobKey, Tally], dict[JobKey, int]]:
    keys = flows.c.tenant, flows.c.job, flows.c.job_row.is_(None), flows.c.status, flows.c.reason
    rows = select(*keys, func.count(), func.max(flows.c.job_row)).where(flows.c.job.is_not(None)).group_by(*keys)
    counted, last_rows = defaultdict[JobKey, Tally](Tally), dict[JobKey, int]()
    for tenant, name, is_child, status, reason, number, last in transaction.connection.execute(rows):
        tally = counted[tenant, name]
        last_rows[tenant, name] = max(last_rows.get((tenant, name), 0), last or 0)
        if is_child or status:
            (tally.children if is_child else tally.rows)[outcome(status, reason)] = number
    return counted, last_rows


def _without_input(key: JobKey, rows: int, now: datetime) -> Job:
    """For one that was started after the backup."""
    return Job(
        tenant=key[0],
        name=key[1],
        state="paused",
        detail=_LOST,
        input=None,
        digest=None,
        total=rows,
        admitted=rows,
        sent=rows,
        started_at=now,
        started_by="recover",
        key="",
    )

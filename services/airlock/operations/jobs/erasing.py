"""Erases a subject's rows from the stored inputs of jobs."""

from collections.abc import Callable

from msgspec.structs import replace

from airlock.adapters.store import flows, job_inputs, jobs
from airlock.adapters.store.database import Store, Transaction
from airlock.domain.status import FINAL, Status


def erase_rows(store: Store, tenant: str, is_theirs: Callable[[bytes], bool], *, dry_run: bool) -> int:
    """Rows that have yet to end are left whole. Returns how many of those have no flow yet."""
    with store.reading() as transaction:
        parts = job_inputs.parts_of(transaction, tenant)
    unsent = 0
    for upload, first in parts:
        with store.reading() as transaction:
            rows = next(job_inputs.parts_from(transaction, tenant, upload, first), [])
        if theirs := {row.number for row in rows if is_theirs(row.event)}:
            with store.transaction() as transaction:
                unsent += _erase(transaction, tenant, upload, theirs, dry_run=dry_run)
    return unsent


def _erase(transaction: Transaction, tenant: str, upload: str, theirs: set[int], *, dry_run: bool) -> int:
    job_inputs.lock(transaction, tenant, alone=True)
    if not (job := next(iter(jobs.listing(transaction, tenant=tenant, input=upload)), None)):
        if not dry_run:
            job_inputs.discard(transaction, tenant, upload)
        return 0
    known = flows.of_rows(transaction, tenant, job.name, min(theirs), max(theirs))
    ended = {number for number in theirs & known.keys() if known[number].status in (*FINAL, Status.DEAD)}
    if ended and not dry_run:
        rows = next(job_inputs.parts_from(transaction, tenant, upload, min(ended)))
        job_inputs.rewrite(
            transaction, tenant, upload, [replace(r, event=b"") if r.number in ended else r for r in rows]
        )
    return len(theirs - known.keys())

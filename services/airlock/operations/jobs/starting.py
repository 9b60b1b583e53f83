"""Uploading a job's rows, and starting it. Nothing is decided until the whole input is stored."""

import binascii
import re
from base64 import b64decode
from typing import Annotated
from uuid import uuid4

import msgspec
from msgspec import Meta, Struct

from airlock.adapters.store import audit, flows, job_inputs, jobs
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.job_inputs import Input, Row
from airlock.contract.files.reading import MAX_RECORD_BYTES
from airlock.domain.errors import Conflict, UsageError
from airlock.domain.flow import Flow
from airlock.domain.identity import event_digest
from airlock.domain.job import MAX_ROWS, Job, job_name
from airlock.domain.status import Status
from airlock.operations.api import LocalApi
from airlock.operations.jobs.steering import Limits, limits_of, resumed
from airlock.operations.jobs.viewing import JobView, is_visible, view_of
from airlock.operations.operation import MAX_EVENTS, operation
from airlock.operations.roles import PUBLISHERS
from airlock.pipeline.intake.jobs.admission import arrivals_of

_Events = Annotated[list[msgspec.Raw], Meta(max_length=MAX_EVENTS)]


class Part(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    first: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    """The number of its first row. The job's first is 1."""
    events: _Events
    """Each is an event or, for one that may not be JSON, a string with its bytes in base64."""
    repeats: Annotated[list[int], Meta(max_length=MAX_EVENTS)] = []
    """The numbers of the rows to skip as ALREADY_DONE."""


class Uploaded(Struct, frozen=True):
    next: int
    """The `first` of the next part."""


class Start(Limits, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Its rows are an upload's or, for a small job, `events`."""

    name: str
    upload: str | None = None
    total: Annotated[int, Meta(ge=0)] | None = None
    """The number of rows in the upload, so that a part which was never sent is noticed."""
    events: _Events | None = None
    again: bool = False
    """Start it even though a job of another name had the same input."""


@operation("POST /job-uploads/{upload}", PUBLISHERS)
def upload_rows(api: LocalApi, tenant: str, upload: str, body: Part) -> Uploaded:
    """Store a part of a job's input. `upload` is 32 random hexadecimal digits, the same for all its parts."""
    api.contract_cache.tenant(tenant)
    _store(api, tenant, upload_id(upload), body)
    return Uploaded(body.first + len(body.events))


@operation("POST /jobs", PUBLISHERS)
def start_job(api: LocalApi, tenant: str, body: Start) -> JobView:
    """Start a job. With the name and the input of one that exists, resume that."""
    api.contract_cache.tenant(tenant)
    job_name(body.name)
    if (body.upload is None) == (body.events is None) or (body.upload is None) != (body.total is None):
        raise UsageError("give either events, or an upload and its total")
    upload = upload_id(body.upload) if body.upload is not None else uuid4().hex
    try:
        _store(api, tenant, upload, Part(first=1, events=body.events or []))
        with api.store.transaction() as transaction:
            _start(api, transaction, tenant, upload, body)
    except Conflict:  # after any other error it is kept for a day, so that the request can be sent again
        _discard(api, tenant, upload)
        raise
    _discard(api, tenant, upload)
    return view_of(api, tenant, body.name)


def _store(api: LocalApi, tenant: str, upload: str, part: Part) -> None:
    if part.first + len(part.events) - 1 > MAX_ROWS:
        raise UsageError(f"a job may have up to {MAX_ROWS:,} rows; split the input")
    repeats = set(part.repeats)
    if rows := [Row(n, _bytes_of(event, n), n in repeats) for n, event in enumerate(part.events, part.first)]:
        stored = job_inputs.part_of(rows)
        with api.store.transaction() as transaction:
            job_inputs.lock(transaction, tenant, alone=False)
            if jobs.listing(transaction, tenant=tenant, input=upload):
                raise UsageError("a job has started on this upload, so it cannot change")
            job_inputs.put(transaction, tenant, upload, stored, api.clock())


def _bytes_of(written: msgspec.Raw, number: int) -> bytes:
    try:
        event = b64decode(msgspec.json.decode(written), validate=True) if bytes(written)[:1] == b'"' else bytes(written)
    except (binascii.Error, ValueError, msgspec.DecodeError):
        raise UsageError(f"row {number:,} is a string, but not base64") from None
    if not 0 < len(event) <= MAX_RECORD_BYTES:
        raise UsageError(f"row {number:,} is empty, or larger than {MAX_RECORD_BYTES // 2**20} MiB")
    return event


def _start(api: LocalApi, transaction: Transaction, tenant: str, upload: str, body: Start) -> None:
    job_inputs.lock(transaction, tenant, alone=True)
    given, by = job_inputs.summary(transaction, tenant, upload), api.author(body.by or api.caller.name)
    if body.total not in (None, given.total):
        raise UsageError(f"the upload has {given.total:,} rows, and not {body.total:,}")
    if known := jobs.find(transaction, tenant, body.name, lock=True):
        if known.digest is None and (last := _last_fitting_row(api, transaction, known, upload, given)):
            cursor = {"admitted": last, "sent": last if last == known.total else 0}
            known = jobs.change(
                transaction, known, input=upload, digest=given.digest, total=given.total, key=by.key, **cursor
            )
        if known.digest != given.digest or not is_visible(api, known):
            raise Conflict(
                f"the job {body.name} exists, with other input. Nothing was started. "
                "Give this one another name, or go on with that one by `airlock job resume`"
            )
        resumed(api, transaction, known, body, pause_at=body.first)
        return
    twins = jobs.listing(transaction, 1, tenant=tenant, digest=given.digest) if given.total else []
    lost = jobs.listing(transaction, tenant=tenant, digest=None) if not (twins or body.again) else []
    twins += (job for job in lost if _last_fitting_row(api, transaction, job, upload, given))
    if twins and not body.again:
        twin = f"the job {twins[0].name}" if is_visible(api, twins[0]) else "another key's job"
        raise Conflict(f"{twin} had this very input. Nothing was started. To decide it again, add --again")
    new = Job(
        tenant=tenant,
        name=body.name,
        state="running",
        input=upload,
        digest=given.digest,
        total=given.total,
        started_at=api.clock(),
        started_by=by.name,
        key=by.key,
        pause_at=body.first,
        **limits_of(body, given.total),
    )
    jobs.add(transaction, new)
    entry = {"by": by.name, "key": by.key, "job": body.name, "total": given.total}
    audit.note(transaction, tenant, "job.started", new.started_at, entry)


def _last_fitting_row(api: LocalApi, transaction: Transaction, lost: Job, upload: str, given: Input) -> int:
    """For a job whose input a restore has lost: if this input has each row that has a flow, the last one. Else 0."""
    if lost.state == "done" and given.total != lost.total:
        return 0
    contracts, fitting = api.contract_cache.tenant(lost.tenant), 0
    for rows in job_inputs.parts_from(transaction, lost.tenant, upload, 1):
        arrivals = arrivals_of(contracts, lost.name, rows, api.clock())
        known = flows.of_rows(transaction, lost.tenant, lost.name, rows[0].number, rows[-1].number)
        if not all(_is_of(arrivals[number].flow, stored) for number, stored in known.items()):
            return 0
        if (fitting := fitting + len(known)) == lost.total:
            return max(known, default=0)
    return 0


def _is_of(row: Flow, stored: flows.FlowRow) -> bool:
    """A dead or a skipped row may have a DFID of its own. A flow whose record was erased comes back with no data."""
    has_its_id = stored.dfid == row.dfid or stored.status in (Status.DEAD, Status.SKIPPED)
    return has_its_id and stored.digest in (row.event.digest, event_digest(row.event.data), event_digest({}))


def _discard(api: LocalApi, tenant: str, upload: str) -> None:
    """Unless a job has started on it."""
    with api.store.transaction() as transaction:
        job_inputs.lock(transaction, tenant, alone=True)
        job_inputs.discard(transaction, tenant, upload)


def upload_id(written: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", written):
        raise UsageError("an upload is named by 32 random hexadecimal digits")
    return written

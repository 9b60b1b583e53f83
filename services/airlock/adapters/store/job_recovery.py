"""Brings jobs in line with their flows, once a restored store has caught up."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import asdict, replace
from sqlalchemy import exists, func, select

from airlock.adapters.store import flows, forgetting, job_tallies, jobs, tables
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.jobs import JobKey
from airlock.domain.alert import Alert
from airlock.domain.job import Job, Move, next_move
from airlock.domain.record import Record
from airlock.domain.status import REVIEW, Reason, Status
from airlock.domain.tally import Tally, outcome

_RESTORED = "The store was restored. Whether someone has paused or cancelled it since the backup is not known."
_LOST = (
    "The store was restored, and has lost its rows. "
    "Start it again with the same name, and the same rows in the same order, or cancel it."
)
_CANCELLED = "Cancelled after the backup from which the store was restored."
_SUCCESSOR = re.compile(r", as ([0-9a-f]{32})\.$")
_AT_ONCE = 500
_FLOW = tables.flows.c


@dataclass
class _Flows:
    """What the table of flows says of one job."""

    tally: Tally = field(default_factory=Tally)
    rows: int = 0
    """How many of its rows have a flow."""
    last_row: int = 0


class RedrivenRows:
    """Finds the dead letters that were redriven. A restore brings them back, and a job's would then act again."""

    def __init__(self) -> None:
        self._jobs = set[JobKey]()
        self._closed: dict[str, JobKey] = {}
        self._successors: dict[str, str] = {}

    def note(self, records: Iterable[Record]) -> None:
        for record in (each for each in records if each.status is Status.DEAD):
            if record.job:
                self._jobs.add((record.tenant, record.job))
            elif record.trail and record.trail[-1].stage == REVIEW:
                # The record that closes a letter has left the job, but its source is still the job's name.
                self._closed[record.dfid] = record.tenant, record.source or ""
                if successor := _SUCCESSOR.search(record.detail):
                    self._successors[record.dfid] = successor[1]

    def forget(self, transaction: Transaction) -> None:
        known = self._jobs | {(job.tenant, job.name) for job in jobs.listing(transaction)}
        letters = [dfid for dfid, key in self._closed.items() if key in known] + _superseded(transaction)
        # Any other letter stays if the restore has lost the flow that replaced it, since it is the only copy.
        kept = flows.look_up(transaction, self._successors.values())
        letters += [dfid for dfid, successor in self._successors.items() if successor in kept]
        for start in range(0, len(letters), _AT_ONCE):
            forgetting.dead_letters(transaction, some := letters[start : start + _AT_ONCE])
            flows.remove(transaction, some)


def recount_and_pause(transaction: Transaction, raised: Sequence[Alert], now: datetime) -> list[str]:
    """`raised` has the alerts since the backup. Returns the jobs that it paused, as TENANT/NAME."""
    ends = {(alert.tenant, alert.job): alert.at for alert in raised if alert.kind == "job.done"}
    found, paused = _flows_by_job(transaction), []
    known = {(job.tenant, job.name): job for job in jobs.listing(transaction)}
    for key in sorted({*found, *known}):
        if not (stored := known.get(key)):
            jobs.add(transaction, stored := _without_input(key, now))
        elif stored.ended_at and not stored.input:  # its flows are being forgotten
            continue
        counted = found[key].tally
        tally = replace(job_tallies.of(transaction, *key), rows=counted.rows, children=counted.children)
        job_tallies.save(transaction, {key: tally})
        job = _with_state(_with_cursor(transaction, stored, found[key]), tally, ends.get(key))
        if job.state == "paused" and (stored.state != "paused" or job.admitted > stored.admitted):
            job = replace(job, detail=_RESTORED if job.input else _LOST)
            paused.append("/".join(key))
        jobs.change(transaction, stored, **asdict(job))
    return paused


def _with_cursor(transaction: Transaction, job: Job, found: _Flows) -> Job:
    if not job.input:  # until it is started again, it has only the rows that left a trace
        return replace(job, total=found.rows, admitted=found.rows, sent=found.rows)
    admitted = max(job.admitted, found.last_row)
    if found.rows < admitted:
        return replace(job, admitted=admitted, sent=min(job.sent, _rows_before_a_gap(transaction, job)))
    return replace(job, admitted=admitted, sent=admitted if sum(found.tally.rows.values()) == admitted else job.sent)


def _with_state(job: Job, tally: Tally, announced_at: datetime | None) -> Job:
    """A cancellation shows in the rows that it skipped, and the end in its alert. A pause leaves no trace."""
    job = replace(job, has_announced=job.has_announced or bool(announced_at))
    if job.state == "cancelled":
        return job
    if tally.with_reason([Reason.CANCELLED]):
        return replace(job, state="cancelled", detail=_CANCELLED, changed_by="Someone", ended_at=None)
    ended_at = job.ended_at or announced_at
    if ended_at and next_move(job, tally, is_backlog_half_full=False).move is Move.END:
        return replace(job, state="done", detail=None, ended_at=ended_at)
    if job.state == "paused":
        return job
    return replace(job, state="paused", changed_by=None, changed_key=None, ended_at=None)


def _flows_by_job(transaction: Transaction) -> defaultdict[JobKey, _Flows]:
    keys = _FLOW.tenant, _FLOW.job, _FLOW.job_row.is_(None), _FLOW.status, _FLOW.reason
    groups = select(*keys, func.count(), func.max(_FLOW.job_row)).where(_FLOW.job.is_not(None)).group_by(*keys)
    found = defaultdict[JobKey, _Flows](_Flows)
    for tenant, name, is_child, status, reason, number, last in transaction.connection.execute(groups):
        own = found[tenant, name]
        if not is_child:
            own.rows, own.last_row = own.rows + number, max(own.last_row, last)
        if is_child or status:
            (own.tally.children if is_child else own.tally.rows)[outcome(status, reason)] = number
    return found


def _rows_before_a_gap(transaction: Transaction, job: Job) -> int:
    """How many rows have a flow, from the first on, before one that has none."""
    place = func.row_number().over(order_by=_FLOW.job_row).label("place")
    rows = select(_FLOW.job_row, place).filter_by(tenant=job.tenant, job=job.name).where(_FLOW.job_row > 0).subquery()
    return transaction.connection.scalar(select(func.count()).where(rows.c.job_row == rows.c.place)) or 0


def _superseded(transaction: Transaction) -> list[str]:
    """The dead letters whose rows have a later flow. Their redrives were cut short before all was published."""
    other = tables.flows.alias().c
    same_row = other.tenant == _FLOW.tenant, other.job == _FLOW.job, other.job_row == _FLOW.job_row
    is_later = other.status.is_distinct_from(Status.DEAD) | (other.at > _FLOW.at)
    letters = select(_FLOW.dfid).where(_FLOW.job.is_not(None), _FLOW.status == Status.DEAD)
    return list(transaction.connection.scalars(letters.where(exists().where(*same_row, is_later))))


def _without_input(key: JobKey, now: datetime) -> Job:
    """For one that was started after the backup."""
    return Job(
        tenant=key[0],
        name=key[1],
        state="running",
        input=None,
        digest=None,
        total=0,
        started_at=now,
        started_by="recover",
        key="",
    )

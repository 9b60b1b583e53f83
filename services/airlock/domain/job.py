"""A job: a stored input, a cursor into it, and a tally. What it should do next follows from those alone."""

import math
import re
from datetime import datetime
from enum import Enum, auto
from typing import Literal, NamedTuple

from msgspec import Struct

from airlock.domain.errors import UsageError
from airlock.domain.flow import NAME_PATTERN
from airlock.domain.rate import Rate
from airlock.domain.status import TO_SETTLE, Reason, Status
from airlock.domain.tally import PENDING, Tally

MAX_ROWS = 20_000_000
DONE_EVENT, DONE_SOURCE = "job.done", "airlock.jobs"

FAILURES = (Reason.EXECUTION_FAILED, *TO_SETTLE, *(each for each in Reason if each.status is Status.DEAD))
"""What `max_failed` counts."""

_OF_ONE_ROW = (Reason.COOLING_OFF, Reason.STEP_WAITING, Reason.ORDER_WAITING)
_STOPPAGES = [each for each in Reason if each.status is Status.HELD and each not in _OF_ONE_ROW]
"""Holds that the following rows would run into as well."""
_MOST_STOPPED = 500

StoredState = Literal["running", "paused", "done", "cancelled"]
State = Literal["running", "paused", "waiting", "done", "cancelled"]


class Job(Struct, frozen=True, kw_only=True):
    tenant: str
    name: str
    state: StoredState
    input: str | None
    """The upload that holds its rows. None once they have been deleted, or if a restore has lost them."""
    digest: str | None
    """Of its rows, in any order. None if a restore has lost them."""
    total: int
    admitted: int = 0
    """Each row up to this one has a flow."""
    sent: int = 0
    """Each row up to this one is safely on its way. Those from here to `admitted` may have to be sent again."""
    started_at: datetime
    started_by: str
    key: str
    """The name of the API key that started it."""
    changed_by: str | None = None
    changed_key: str | None = None
    detail: str | None = None
    """Why it is paused or cancelled."""
    ended_at: datetime | None = None
    has_announced: bool = False
    pause_at: int | None = None
    rate: Rate | None = None
    max_failed: int | None = None
    forgiven: int = 0
    """The failures that it had when a person last resumed it."""
    pace: float | None = None
    """Rows a second, over the last few seconds in which it ran."""

    @property
    def last_to_admit(self) -> int:
        return self.total if self.state == "cancelled" else min(self.pause_at or self.total, self.total)

    def in_flight(self, tally: Tally) -> int:
        """The flows that have been admitted, or born, and have no status yet."""
        return max(0, self.admitted - sum(tally.rows.values())) + tally.children.get(PENDING, 0)


class Move(Enum):
    FEED = auto()
    """There are rows to send."""
    WATCH = auto()
    """Flows are in flight, and no more may be sent."""
    WAIT = auto()
    """Only a person, or the end of a hold, can move it on."""
    PAUSE = auto()
    END = auto()


class Next(NamedTuple):
    move: Move
    why: str = ""


def next_move(job: Job, tally: Tally, *, is_backlog_half_full: bool) -> Next:
    """For a job that is running, or is cancelled and has flows left to end."""
    is_running, failed = job.state == "running", tally.with_reason(FAILURES)
    if is_running and job.max_failed is not None and failed - job.forgiven > job.max_failed:
        return Next(Move.PAUSE, f"{failed:,} are dead or have failed, and --max-failed allows {job.max_failed:,}.")
    has_more = job.admitted < job.last_to_admit
    obstacle = _obstacle(tally, is_backlog_half_full) if has_more and is_running else None
    if job.sent < job.admitted or (has_more and not obstacle):
        return Next(Move.FEED)
    if job.in_flight(tally):
        return Next(Move.WATCH)
    if obstacle:
        return Next(Move.WAIT, obstacle)
    if job.admitted < job.total:
        return Next(Move.PAUSE, f"Its first {job.admitted:,} rows are decided, as --first asked.")
    people, held = tally.with_status(Status.ESCALATED), tally.with_status(Status.HELD)
    return (
        Next(Move.WAIT, f"{people:,} wait for a person, and {held:,} are held.") if people or held else Next(Move.END)
    )


def _obstacle(tally: Tally, is_backlog_half_full: bool) -> str | None:
    if (stopped := tally.with_reason(_STOPPAGES)) >= _MOST_STOPPED:
        return f"{stopped:,} are held, so the rest of its rows stay where they are."
    if is_backlog_half_full:
        return "The tenant's waiting flows are at half of --max-waiting. The other half is kept for live events."
    return None


def job_name(written: str) -> str:
    if not re.fullmatch(NAME_PATTERN, written):
        raise UsageError(f"{written!r:.80} cannot name a job; use up to 63 letters, digits, - and _")
    return written


def failures_allowed(written: str, total: int) -> int:
    """A count, or a percentage of all the rows."""
    if re.fullmatch(r"[0-9]{1,9}", written):
        return int(written)
    if re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?%", written) and (percent := float(written[:-1])) <= 100:
        return math.floor(round(percent * total / 100, 6))
    raise UsageError(f"--max-failed: {written!r:.80} is neither a count like 20 nor a percentage like 2%")

"""Judges what a job says of itself by its input, the log, the effects at the targets, and the claims that were seen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class JobRow(NamedTuple):
    name: str
    """By which the targets know it."""
    event: dict
    is_wrong: bool = False


class JobEvidence(NamedTuple):
    rows: Sequence[JobRow]
    shown: dict
    """What the API says of it at the end."""
    results: Sequence[dict]
    logged: Sequence
    effects: Mapping[str, int]
    paid: int
    """The sum of its rows' amounts in the target's table."""
    looks: Sequence[dict]
    """What the API said of it as it went."""
    claims: Sequence[float]
    stopped: tuple[float, float] | None
    """From when its pause or its cancellation returned until it was resumed."""
    is_cancelled: bool
    done_alerts: int
    done_events: Sequence[int]
    """The count of executed rows that each gave."""


def job_violations(job):
    name, shown = job.shown["name"], job.shown
    latest = {row.event: row for row in sorted(job.logged, key=lambda row: row.seq)}
    for row in job.rows:
        found = _of_a_row(row, latest.get(row.event["id"]), job.effects.get(row.name, 0), job.is_cancelled)
        yield from ((what, row.name) for what in found)
    listed = [(each["row"], each["input"], each["status"]) for each in job.results]
    statuses = [getattr(latest.get(row.event["id"]), "status", None) for row in job.rows]
    landed, ends = sum(job.effects.get(row.name, 0) for row in job.rows), int(not job.is_cancelled)
    since, until = job.stopped or (0, 0)
    holds = {
        "a job that did not end": shown["ended_at"] and shown["state"] == ("done" if ends else "cancelled"),
        "counts that are not the log's": shown["counts"] == Counter(statuses),
        "reasons that are not the log's": shown["reasons"] == Counter(r.reason for r in latest.values() if r.reason),
        "a cost that is not the log's": abs(shown["cost_usd"] - sum(row.cost for row in latest.values())) < 1e-9,
        "a count that is not the targets'": shown["counts"].get("executed", 0) == landed,
        "a sum that is not the target's": sum(map(int, shown["sums"].values())) == job.paid,
        "results that are not the input's rows with the log's outcomes": listed
        == [(n, row.event["data"], status) for n, (row, status) in enumerate(zip(job.rows, statuses, strict=True), 1)],
        "counts that do not add up": all(_adds_up(each, len(job.rows)) for each in (*job.looks, shown)),
        "no claim of a job was seen": job.claims,
        "a claim after a pause or a cancellation": not any(since < at < until for at in job.claims),
        "a cancellation that skipped nothing": ends or shown["reasons"].get("CANCELLED"),
        "job.done did not come once": (job.done_alerts, list(job.done_events)) == (ends, [landed] * ends),
    }
    yield from ((what, name) for what, is_so in holds.items() if not is_so)


def _adds_up(look, total):
    numbers = [look["pending"], *look["counts"].values()]
    return min(numbers) >= 0 and sum(numbers) == look["total"] == total


def _of_a_row(row, last, effects, is_cancelled):
    outcome = last and (last.reason or last.status)
    if outcome not in ("INVALID_EVENT" if row.is_wrong else "executed", *(["CANCELLED"] * is_cancelled)):
        yield f"a {'wrong' if row.is_wrong else 'sound'} row that ended as {outcome}"
    if effects != (outcome == "executed"):
        yield f"a row that is {outcome}, with {effects} effects"

"""Jobs as text."""

from collections.abc import Sequence
from datetime import timedelta

from airlock.cli.output import columns, counted, dollars, table, time_of
from airlock.domain.status import Reason
from airlock.operations.jobs.viewing import JobView

_NEXT = {
    "running": ("airlock job wait {}", "follow it"),
    "paused": ("airlock job resume {}", "go on"),
    "escalated": ("airlock review list --job {}", "what waits for a person"),
    "held": ("airlock decisions list --job {} --status held", "what is held"),
    "dead": ("airlock dead list --job {}", "the rows that were refused"),
    "done": ("airlock job results {} --csv", "every row's outcome"),
    "cancelled": ("airlock job results {} --csv", "which rows were decided first"),
}


def lines_of(job: JobView) -> list[str]:
    headline = f"{job.name} is {job.state}: {job.total - job.pending:,} of {counted(job.total, 'row')} {pace_of(job)}"
    counts = [(*labels, f"{n:>9,}", f"{n / job.total:>6.1%}") for *labels, n in _outcomes(job) if n]
    facts = [(f"Sum of {key}", f"{amount:,f}") for key, amount in job.sums.items()]
    facts += [("Child flows", ", ".join(f"{n:,} {status}" for status, n in job.children.items()))] * bool(job.children)
    facts += [("Cost", dollars(job.cost_usd)), ("Started", f"{time_of(job.started_at)} by {job.started_by}")]
    facts += [("Ended", time_of(job.ended_at))] if job.ended_at else []
    facts += [
        (name, str(limit))
        for name, limit in (("--rate", job.rate), ("--max-failed", job.max_failed))
        if limit is not None
    ]
    wanted = (step for key, step in _NEXT.items() if key == job.state or key in job.counts or key in job.children)
    steps = [(command.format(job.name), f"# {why}") for command, why in wanted]
    told = [headline.rstrip(), *filter(None, [job.detail]), *columns(counts, "  "), *columns(facts)]
    return told + ["Next:"] * bool(steps) + columns(steps, "  ")


def listed(jobs: Sequence[JobView]) -> list[str]:
    rows = [
        (j.name, j.state, f"{j.total:,}", f"{j.pending:,}", f"{j.counts.get('executed', 0):,}", time_of(j.started_at))
        for j in jobs
    ]
    return table(("NAME", "STATE", "ROWS", "PENDING", "EXECUTED", "STARTED"), rows, "There are no jobs.")


def pace_of(job: JobView) -> str:
    if not job.rows_per_second or job.state not in ("running", "done"):
        return ""
    left = f", {timedelta(seconds=round(job.seconds_left))} left" if job.seconds_left else ""
    return f"({job.rows_per_second:,.{0 if job.rows_per_second >= 10 else 1}f} a second{left})"


def _outcomes(job: JobView) -> list[tuple[str, str, int]]:
    found = []
    for status, number in job.counts.items():
        reasons = [(status, reason, n) for reason, n in job.reasons.items() if Reason[reason].status == status]
        found += reasons or [(status, "", number)]
    return [*found, ("pending", "", job.pending)]

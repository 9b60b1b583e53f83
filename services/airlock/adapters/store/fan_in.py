"""Lets a parent wait for its children. They are counted as a job's rows are, in a tally named after the parent."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace
from sqlalchemy import delete, exists, func

from airlock.adapters.store import flows, job_tallies, tables, waiting
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.jobs import JobKey
from airlock.domain.claim import Acted
from airlock.domain.flow import Flow, Json
from airlock.domain.record import Record
from airlock.domain.status import FINAL, Reason, Refusal, Status
from airlock.domain.steps import Queue, Step, Stop, Wait
from airlock.domain.tally import PENDING, Tally, by_status, outcome

_PREFIX = "/"
"""No job's name can start with it."""


def begin(transaction: Transaction, parents: Sequence[Flow]) -> list[JobKey]:
    """For flows that have just begun to wait. Their children may be older, as they are after a restore."""
    rows = flows.look_up(transaction, (dfid for parent in parents for dfid in parent.awaited_children or ()))
    tallies = {
        (parent.tenant, _PREFIX + parent.dfid): Tally(is_parent_held=parent.reason is Reason.STEP_WAITING)
        for parent in parents
    }
    kept = job_tallies.read(transaction, tallies)
    for parent, (key, tally) in zip(parents, tallies.items(), strict=True):
        results = tally.results = kept[key].results
        for row in filter(None, map(rows.get, parent.awaited_children or ())):
            is_news = row.status in FINAL and row.dfid not in (results or ())
            ended = {row.dfid: {"status": row.status, "reason": row.reason}} if is_news else {}
            tally.add(Tally(children={outcome(row.status, row.reason): 1}, results=ended))
    job_tallies.save(transaction, tallies)
    return list(tallies)


def note(
    transaction: Transaction, begun: Sequence[JobKey], moved: Sequence[tuple[Flow, Flow, Record]], now: datetime
) -> list[Step]:
    """Takes each awaited child before and after its new record. Returns the steps of the parents that this moves."""
    changes = job_tallies.Changes()
    changes |= {key: Tally() for key in begun}
    for before, after, record in moved:
        change = changes[before.tenant, f"{_PREFIX}{before.parent}"]
        change.count(before, -1)
        change.count(after, 1)
        if record.status in FINAL:
            change.add(Tally(results={record.dfid: _result_of(record)}))
    tallies = job_tallies.add(transaction, changes)
    ended = {key: tally for key, tally in tallies.items() if not (_is_stuck(tally) or PENDING in tally.children)}
    stuck = {
        key: replace(t, is_parent_held=True) for key, t in tallies.items() if _is_stuck(t) and not t.is_parent_held
    }
    job_tallies.remove(transaction, ended)
    job_tallies.save(transaction, stuck)
    steps: list[Step] = []
    for parent in waiting.take_from(
        transaction, Queue.STEP, [name.removeprefix(_PREFIX) for _, name in (*ended, *stuck)]
    ):
        key = parent.tenant, _PREFIX + parent.dfid
        steps.append(
            (_cancelled(parent, ended[key]) or _with_results(parent, ended[key], now))
            if key in ended
            else _held(parent)
        )
    return steps


def restore_results(transaction: Transaction, records: Sequence[Record]) -> None:
    """After a restore: keep the results of those that are awaited, for when their parents begin to wait again."""
    ended = [record for record in records if record.parent and record.status in FINAL]
    parents = waiting.flows_of(transaction, {record.parent or "" for record in ended}) if ended else []
    awaited, changes = {dfid for parent in parents for dfid in parent.awaited_children or ()}, job_tallies.Changes()
    for record in (each for each in ended if each.dfid in awaited):
        changes[record.tenant, f"{_PREFIX}{record.parent}"].add(Tally(results={record.dfid: _result_of(record)}))
    job_tallies.add(transaction, changes)


def forget_ended(transaction: Transaction) -> None:
    """After a restore: delete the tallies of parents that no longer wait."""
    name, row = tables.job_tallies.c.name, tables.waiting.c
    waits = exists().where(row.dfid == func.substr(name, len(_PREFIX) + 1), row.queue == Queue.STEP)
    transaction.connection.execute(delete(tables.job_tallies).where(name.startswith(_PREFIX), ~waits))


def _is_stuck(tally: Tally) -> bool:
    return not FINAL.issuperset(by_status(tally.children))


def _result_of(child: Record) -> Json:
    return {name: getattr(child, name) for name in ("status", "reason", "action", "params", "result")}


def _held(parent: Flow) -> Stop:
    detail = "It waits for its children, and one of them is held or waits for a person."
    return Stop(replace(parent, hold=None), Refusal(Reason.STEP_WAITING, detail), keeps_claim=True)


def _cancelled(parent: Flow, tally: Tally) -> Stop | None:
    """It had no effect, so it gives back its `once_per` key, which would make a later job skip it."""
    if not (tally.with_reason([Reason.CANCELLED]) and by_status(tally.children).keys() == {Status.SKIPPED}):
        return None
    detail = f"The job {parent.job_name} was cancelled before any of its children had acted."
    return Stop(parent, Refusal(Reason.CANCELLED, detail), gives_back=True)


def _with_results(parent: Flow, tally: Tally, now: datetime) -> Wait:
    """An executor takes it from there, as it does any claim that has acted and only needs its `verify`."""
    assert parent.claim
    assert parent.claim.acted
    children, counts = parent.awaited_children or [], by_status(tally.children)
    result: Json = {"children": children, "total": len(children)}
    result["counts"] = {status.value: counts.get(status, 0) for status in Status}
    if tally.results is not None and tally.results.keys() >= set(children):
        result["results"] = [tally.results[dfid] for dfid in children]
    ends = ", ".join(f"{number:,} {status}" for status, number in counts.items())
    detail = parent.claim.acted.detail + f" They have ended: {ends}." * bool(ends)
    return Wait(replace(parent, claim=replace(parent.claim, acted=Acted(detail, result))), Queue.CLAIM, now)

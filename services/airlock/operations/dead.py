"""Listing dead letters, offering them to intake again, and dropping them."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from airlock.adapters.store import audit, dead_letters, flows, forgetting, job_tallies, jobs, waiting
from airlock.adapters.store.audit import Author
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.dead_letters import Chosen, Count
from airlock.adapters.store.job_inputs import Row
from airlock.adapters.store.journal import BatchResult, Dispatch
from airlock.adapters.store.waiting import WaitingRow
from airlock.domain.clock import to_micros
from airlock.domain.errors import NotFound, UsageError
from airlock.domain.flow import Digest, Entry, Flow
from airlock.domain.grouping import grouped
from airlock.domain.message import Channel, Message
from airlock.domain.record import Record, waiting_record
from airlock.domain.status import REVIEW, Reason, Refusal, Stage, Status
from airlock.domain.steps import Defer, Done, Forward, Step, Stop
from airlock.domain.transitions import afresh
from airlock.domain.values import signed
from airlock.operations.api import LocalApi
from airlock.operations.decisions import require_dfid
from airlock.operations.operation import Cursor, Limit, operation
from airlock.operations.roles import OPERATORS, VIEWERS
from airlock.operations.selecting import require_known_job
from airlock.pipeline.intake.jobs.admission import admit_rows, arrivals_of
from airlock.pipeline.intake.renamed import current_name
from airlock.pipeline.intake.stage import arrive

_AT_ONCE = 100


class DeadPage(Struct, frozen=True):
    records: list[Record]
    next: int | None
    """What to give as `after` for the next page."""


class Redrive(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With no reason and no DFIDs, all of them."""

    reason: Reason | None = None
    job: str | None = None
    dfids: list[Digest] = []
    up_to: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    """Only those up to this place in the list, so that none is taken that has come since."""
    by: str = ""
    dry_run: bool = False

    def chosen(self, tenant: str) -> Chosen:
        return Chosen(tenant, self.reason, self.job, self.dfids, self.up_to)


class Drop(Redrive, frozen=True, kw_only=True, forbid_unknown_fields=True):
    all: bool = False
    """Needed if no reason, job or DFID is given."""
    note: str = ""


class Dropped(Struct):
    dry_run: bool
    dropped: int = 0
    by_reason: dict[str, int] = field(default_factory=Counter)


class Redriven(Struct):
    dry_run: bool
    redriven: int = 0
    passed_over: int = 0
    """Those that their source now filters out. They are no longer dead letters."""
    still_dead: dict[str, int] = field(default_factory=Counter)
    examples: dict[str, str] = {}
    """For each of those reasons, what is wrong with one of them now."""

    def remarks(self) -> Iterator[str]:
        if self.passed_over:
            yield f"{self.passed_over:,} more are no longer wanted by their source."
        for why, number in self.still_dead.items():
            yield f"{number:,} still {why}. For instance: {self.examples[why]}"


@operation("GET /dead", VIEWERS)
def list_dead(
    api: LocalApi,
    tenant: str,
    reason: Reason | None = None,
    after: Cursor = 0,
    job: str | None = None,
    limit: Limit = _AT_ONCE,
) -> DeadPage:
    """The dead letters that have been neither redriven nor dropped, the oldest first."""
    require_known_job(api, tenant, job)
    rows, following = _rows(api, Chosen(tenant, reason, job), after, limit)
    return DeadPage([waiting_record(row.flow, row.since) for row in rows], following)


def count_dead(api: LocalApi, chosen: Chosen) -> Count:
    with api.store.reading() as transaction:
        return dead_letters.count(transaction, chosen)


def letter(api: LocalApi, tenant: str, dfid: str) -> WaitingRow | None:
    require_dfid(dfid)
    return next(iter(_rows(api, Chosen(tenant, dfids=[dfid]), 0)[0]), None)


@operation("POST /dead/drop", OPERATORS)
async def drop(api: LocalApi, tenant: str, body: Drop) -> Dropped:
    """Give dead letters up. Each ends as `skipped`, so the same bytes are a repeat if they come again."""
    if not (body.all or body.reason or body.job or body.dfids):
        raise UsageError("say which dead letters to drop: by reason, job or DFID, or all")
    await asyncio.to_thread(_require_dead, api, tenant, body.dfids)
    await asyncio.to_thread(require_known_job, api, tenant, body.job)
    result = Dropped(body.dry_run)
    if body.dry_run:
        result.by_reason = (await asyncio.to_thread(count_dead, api, body.chosen(tenant))).by_reason
    else:
        await api.deliver_each(_drop_in_batches(api, tenant, body, result))
    result.dropped = sum(result.by_reason.values())
    return result


def _drop_in_batches(api: LocalApi, tenant: str, body: Drop, result: Dropped) -> Iterator[Dispatch]:
    by, note = api.author(body.by or api.caller.name), body.note.strip() and signed("note", body.note)
    detail = f"Dropped by {by.name}{f': {note}' if note else '.'}"
    chosen = body.chosen(tenant)._replace(up_to=count_dead(api, body.chosen(tenant)).last)  # or it might never end
    after: int | None = 0
    while after is not None:
        rows, after = _rows(api, chosen, after)
        with api.journal.transaction() as transaction:
            if not (letters := [row.flow for row in waiting.take_all(transaction, rows)]):
                continue
            entry = {"by": by.name, "key": by.key, "detail": note, "dfids": [flow.dfid for flow in letters]}
            audit.note(transaction, tenant, "dead.dropped", api.clock(), entry)
            steps = [Done(replace(flow, raw=None), detail, status=Status.SKIPPED) for flow in letters]
            dispatch = api.journal.write(transaction, REVIEW, steps)
        for flow in letters:
            result.by_reason[str(flow.reason)] += 1
        yield dispatch


@operation("POST /dead/redrive", OPERATORS)
async def redrive(api: LocalApi, tenant: str, body: Redrive) -> Redriven:
    """Offer dead letters to intake again. Those that still do not fit stay as they are."""
    by, result = api.author(body.by or api.caller.name), Redriven(body.dry_run)
    await asyncio.to_thread(_require_dead, api, tenant, body.dfids)
    await asyncio.to_thread(require_known_job, api, tenant, body.job)
    after: int | None = 0
    while after is not None:
        rows, after = await asyncio.to_thread(_rows, api, body.chosen(tenant), after)
        if accepted := [row for row in rows if row.flow.raw is None]:
            result.redriven += len(accepted)
            if not body.dry_run:
                await api.runner.deliver(await asyncio.to_thread(_revive, api, accepted, by))
        rows = [row for row in rows if row.flow.raw is not None]
        successors, records = await asyncio.to_thread(_read_again, api, tenant, rows, result)
        of_jobs = [row for row in rows if row.flow.job and successors.pop(row.flow.dfid, None)]
        for own in grouped(of_jobs, lambda row: row.flow.job_name).values() if not body.dry_run else ():
            await api.runner.deliver(await asyncio.to_thread(_readmit, api, own, by))
        if successors and not body.dry_run:
            admit = partial(api.intake.admit, even_if_dead=True, keep=True)
            receipts, steps, kept = await asyncio.to_thread(admit, list(records.values()))
            await api.runner.commit(
                Stage.INTAKE, BatchResult([step for step in steps if isinstance(step, Forward)]), kept
            )
            # Close each letter only now that its flow is durable, so that an interrupted redrive can be run again.
            # One whose id another event has just taken stays dead.
            lost = {dfid for dfid, receipt in zip(records, receipts, strict=True) if receipt.reason}
            result.redriven -= len(lost)
            if done := [row for row in rows if row.flow.dfid in successors.keys() - lost]:
                await api.runner.deliver(await asyncio.to_thread(_close, api, done, successors, by))
    return result


def _read_again(
    api: LocalApi, tenant: str, rows: list[WaitingRow], result: Redriven
) -> tuple[dict[str, str | None], dict[str, Message]]:
    """For each letter that intake would now accept: its new DFID (None if it is filtered out), and its message."""
    successors: dict[str, str | None] = {}
    records, contracts = dict[str, Message](), api.contract_cache.tenant(tenant)
    source_name = cache(partial(current_name, api.store, contracts))
    for row in rows:
        flow, arrived = row.flow, row.flow.sent_at or to_micros(row.since) // 1_000
        origin = flow.origin and replace(flow.origin, source=source_name(flow.origin.source, flow.revision))
        sent = Message(Channel.EVENTS, tenant, flow.event.key or "", flow.raw, arrived, flow.event.traceparent, origin)
        if (record := api.intake.translator.translated(sent)) is None:
            successors[flow.dfid] = None
            result.passed_over += 1
            continue
        arrival = arrive(contracts, record, api.clock(), job=flow.job)
        if refusal := arrival.refusal or api.intake.reuses_its_id(arrival):
            result.still_dead[refusal.reason] += 1
            result.examples.setdefault(refusal.reason, refusal.detail)
        else:
            successors[flow.dfid] = arrival.flow.dfid
            records |= {} if flow.job else {flow.dfid: record}
            result.redriven += 1
    return successors, records


def _require_dead(api: LocalApi, tenant: str, dfids: list[str]) -> None:
    with api.reading(tenant) as transaction:
        known = flows.look_up(transaction, dfids)
    for dfid in dfids:
        if dfid not in known or (known[dfid].tenant, known[dfid].status) != (tenant, Status.DEAD):
            raise NotFound(f"{dfid} is no dead letter, or has been redriven or dropped")


def _rows(api: LocalApi, chosen: Chosen, after: int, limit: int = _AT_ONCE) -> tuple[list[WaitingRow], int | None]:
    with api.store.reading() as transaction:
        rows = dead_letters.listing(transaction, chosen, after, limit + 1)
    return rows[:limit], rows[limit - 1].id if len(rows) > limit else None


def _revive(api: LocalApi, rows: list[WaitingRow], by: Author) -> Dispatch:
    """A letter with no bytes is a flow that failed after intake. It goes back to the router under the same DFID."""
    with api.journal.transaction() as transaction:
        now, lost = api.clock(), [row.flow for row in waiting.take_all(transaction, rows)]
        entry = Entry(REVIEW, now, f"Redriven by {by.name}.")
        steps = [Defer(afresh(flow).noting(entry, hold=None), at_once=True, to=Stage.ROUTER) for flow in lost]
        _audit(api, transaction, rows[0].flow.tenant, [flow.dfid for flow in lost], by)
        return api.journal.write(transaction, REVIEW, steps)


def _close(api: LocalApi, rows: list[WaitingRow], successors: Mapping[str, str | None], by: Author) -> Dispatch:
    """Each gets a last record that says where it went. The store forgets it, so a repeat finds the new flow."""
    with api.journal.transaction() as transaction:
        letters = [row.flow for row in waiting.take_all(transaction, rows)]
        dispatch = api.journal.write(transaction, REVIEW, [_closing(f, successors[f.dfid], by) for f in letters])
        _forget(api, transaction, rows[0].flow.tenant, letters, by)
    return dispatch


def _readmit(api: LocalApi, rows: list[WaitingRow], by: Author) -> Dispatch:
    """For one job's letters. A row's new flow replaces its letter in one transaction, so the counts add up."""
    tenant, name = api.contract_cache.tenant(rows[0].flow.tenant), rows[0].flow.job_name or ""
    with api.journal.transaction() as transaction:
        now, job = api.clock(), jobs.find(transaction, tenant.name, name, lock=True)
        letters = {row.flow.job_row or 0: row.flow for row in waiting.take_all(transaction, rows)}
        if not (job and letters):
            return Dispatch([])
        arrivals = arrivals_of(tenant, name, [Row(n, flow.raw or b"") for n, flow in sorted(letters.items())], now)
        flows.leave_job(transaction, [flow.dfid for flow in letters.values()])
        forwards, stops = admit_rows(transaction, job, arrivals, now, {n: flow.dfid for n, flow in letters.items()})
        steps: list[Step] = [*forwards, *stops]
        steps += [_closing(letters[step.flow.job_row or 0], step.flow.dfid, by) for step in steps]
        jobs.change(transaction, job, ended_at=None, state="running" if job.state == "done" else job.state)
        dispatch, counted = api.journal.write(transaction, REVIEW, steps), job_tallies.Changes()
        for letter in letters.values():
            counted.count(letter, -1)
        job_tallies.add(transaction, counted)
        _forget(api, transaction, tenant.name, list(letters.values()), by)
    return dispatch


def _closing(letter: Flow, successor: str | None, by: Author) -> Stop:
    detail = f"Redriven by {by.name}, {f'as {successor}' if successor else 'and passed over by its source'}."
    return Stop(replace(letter, job=None), Refusal(letter.reason or Reason.INVALID_EVENT, detail))


def _forget(api: LocalApi, transaction: Transaction, tenant: str, letters: list[Flow], by: Author) -> None:
    forgetting.dead_letters(transaction, dfids := [flow.dfid for flow in letters])
    flows.remove(transaction, dfids)
    _audit(api, transaction, tenant, dfids, by)


def _audit(api: LocalApi, transaction: Transaction, tenant: str, dfids: list[str], by: Author) -> None:
    audit.note(transaction, tenant, "dead.redriven", api.clock(), {"by": by.name, "key": by.key, "dfids": dfids})

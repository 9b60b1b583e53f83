"""Retries and cancels waiting flows in bulk. It reads the store, so it works while the log is down."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal

from msgspec import Struct, field

from airlock.contract.problems import unknown
from airlock.flow.clock import Clock
from airlock.flow.errors import UsageError
from airlock.flow.flow import Entry, Flow
from airlock.flow.message import encode
from airlock.flow.record import record_of
from airlock.flow.selection import Selection, Stoppage
from airlock.flow.status import REVIEW, TO_SETTLE, Reason, Stage, Status
from airlock.flow.steps import Defer, Done, Queue, Step
from airlock.flow.transitions import afresh, resume
from airlock.runner.catalog import Catalog
from airlock.store import alerts, answers, audit, breakers, waiting
from airlock.store.audit import Signed
from airlock.store.database import Store
from airlock.store.journal import Dispatch, Journal
from airlock.store.waiting import Parked

Deed = Literal["retry", "cancel"]

_AT_ONCE = 500
_EXAMPLES = 10
_QUEUES = (Queue.REVIEW, Queue.HELD, Queue.BREAKER, Queue.ACTION, Queue.CLAIM, Queue.STEP)


class Order(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    selection: Selection
    by: str = ""
    note: str = ""
    dry_run: bool = False


class Tally(Struct):
    dry_run: bool
    count: int = 0
    by_reason: dict[str, int] = field(default_factory=Counter)
    examples: list[str] = []
    passed_over: dict[str, int] = field(default_factory=Counter)
    """Why -> how many that were selected are left as they are."""


@dataclass(frozen=True)
class Bulk:
    store: Store
    catalog: Catalog
    journal: Journal
    clock: Clock

    def stoppage(self, tenant: str, selection: Selection) -> Stoppage | None:
        """Also refuses a misspelt agent, which would otherwise just select nothing."""
        self.catalog.tenant(tenant)
        with self.store.reading() as transaction:
            known = [each.agent for each in breakers.listing(transaction, tenant)]
            stoppage = alerts.stoppage(transaction, tenant, selection.trip) if selection.trip else None
        if selection.agent not in (None, *known):
            raise UsageError(unknown("agent", selection.agent or "", known))
        if stoppage and selection.agent not in (None, stoppage.agent):
            raise UsageError(f"that trip is of {stoppage.agent}, not of {selection.agent}")
        return stoppage

    def carry_out(self, tenant: str, deed: Deed, order: Order, by: Signed, tally: Tally) -> Iterator[Dispatch]:
        """Each part is durable and audited by itself, so an order that is cut short can simply be given again."""
        if order.selection == Selection():
            raise UsageError(f"say which flows to {deed}: by agent, status, reason, action, rule, time, trip or DFID")
        if order.selection.status not in (None, Status.HELD, Status.ESCALATED):
            raise UsageError(
                f"only held and escalated flows wait, so there is no {order.selection.status} one to {deed}"
            )
        for selected in self._selected(tenant, order.selection):
            obstacles = [_obstacle(deed, row) for row in selected]
            for obstacle in filter(None, obstacles):
                tally.passed_over[obstacle] += 1
            rows = [row for row, obstacle in zip(selected, obstacles, strict=True) if not obstacle]
            if rows and not order.dry_run:
                rows, dispatch = self._do(tenant, deed, rows, by, order.note)
                yield dispatch
            tally.count += len(rows)
            tally.examples += (row.flow.dfid for row in rows[: _EXAMPLES - len(tally.examples)])
            for row in rows:
                tally.by_reason[str(row.flow.reason)] += 1

    def _selected(self, tenant: str, selection: Selection) -> Iterator[list[Parked]]:
        stoppage, began, after, seen = self.stoppage(tenant, selection), self.clock(), 0, set[str]()
        while True:
            with self.store.reading() as transaction:
                agent = stoppage.agent if stoppage else selection.agent
                rows = waiting.listing(transaction, _QUEUES, tenant, agent, after, _AT_ONCE)
            # A flow that waits again gets a new row, further on.
            selected = [r for r in rows if r.flow.dfid not in seen and _is_selected(r, selection, stoppage, began)]
            seen.update(row.flow.dfid for row in selected)
            yield selected
            if len(rows) < _AT_ONCE:
                return
            after = rows[-1].id

    def _do(self, tenant: str, deed: Deed, rows: list[Parked], by: Signed, note: str) -> tuple[list[Parked], Dispatch]:
        with self.store.transaction() as transaction:
            now, rows = self.clock(), waiting.take_all(transaction, rows)
            answers.withdraw(transaction, [row.flow.dfid for row in rows if row.queue is Queue.REVIEW])
            entry = {"by": by.name, "key": by.key, "detail": note, "dfids": [row.flow.dfid for row in rows]}
            audit.note(transaction, tenant, f"decisions.{deed}", now, entry)
            steps = [_step(deed, row.flow, f"by {by.name}: {note}", now) for row in rows]
            return rows, self.journal.write(transaction, REVIEW, steps)


def _is_selected(row: Parked, selection: Selection, stoppage: Stoppage | None, began: datetime) -> bool:
    flow = row.flow
    if row.queue is not Queue.REVIEW and flow.status is not Status.HELD:  # it is on its way
        return False
    at = next((each.at for each in reversed(flow.trail) if each.note.startswith(f"{flow.status} ")), row.since)
    record = record_of(flow, at, "")
    return (
        all(getattr(record, name) == value for name, value in selection.equalities.items())
        and (selection.since or at) <= at <= began
        and (selection.until is None or at < selection.until)
        and (selection.text is None or _mentions(flow, selection.text))
        and (not selection.dfids or flow.dfid in selection.dfids)
        and (stoppage is None or _was_held_during(stoppage, flow))
    )


def _mentions(flow: Flow, text: str) -> bool:
    return text == flow.event.id or encode(text).decode()[1:-1].lower() in encode(flow.event.data).decode().lower()


def _was_held_during(stoppage: Stoppage, flow: Flow) -> bool:
    statuses = [each for each in flow.trail if each.note.startswith((f"{Status.HELD} ", f"{Status.ESCALATED} "))]
    return any(
        entry.note.startswith(f"{Status.HELD} {Reason.BREAKER_OPEN}")
        and entry.at < stoppage.until
        and (following is None or following.at >= stoppage.since)
        for entry, following in pairwise([*statuses, None])
        if entry
    )


def _obstacle(deed: Deed, row: Parked) -> str | None:
    if row.queue is Queue.STEP:
        return f"waiting for a step of its workflow; {deed} the last of its children instead"
    if deed == "cancel" and row.flow.course and row.flow.has_taken_a_step:
        return "part of the way through a workflow"
    if row.flow.claim or row.flow.reason in TO_SETTLE:
        return "may have taken effect, which only an executor or `review settle` can say"
    if row.queue in (Queue.ACTION, Queue.CLAIM):
        return "on the way to an executor"
    if deed == "retry" and row.flow.reverses and row.queue is Queue.REVIEW:
        return "a reversal, which only a person can decide"
    if deed == "retry" and row.queue is Queue.BREAKER:
        return "behind a breaker, which only `breaker reset` lets go"
    return None


def _step(deed: Deed, flow: Flow, why: str, now: datetime) -> Step:
    if deed == "cancel":
        return Done(flow, f"Cancelled {why}", status=Status.REJECTED)
    entry = Entry(REVIEW, now, f"Retried {why}")
    if flow.status is Status.HELD:  # a person's answer or a paid-for proposal is kept
        resumed = resume(flow, now)
        return Defer(resumed.flow.noting(entry, hold=None), at_once=True, to=resumed.to)
    return Defer(afresh(flow).noting(entry, hold=None, reroutes=0), at_once=True, to=Stage.ROUTER)

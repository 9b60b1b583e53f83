"""Brings flows in a restored store forward to a later state that is known from elsewhere."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from airlock.adapters.store import (
    flows,
    job_tallies,
    locks,
    once,
    order,
    overdue,
    parking,
    spending,
    turns,
    unclaiming,
    waiting,
)
from airlock.adapters.store.database import Transaction
from airlock.domain.clock import to_micros
from airlock.domain.flow import Flow
from airlock.domain.snapshot import Snapshot
from airlock.domain.status import FINAL
from airlock.domain.steps import Queue


def overwrite(
    transaction: Transaction, later: Sequence[Snapshot], now: datetime, stakes: Callable[[Flow], float]
) -> None:
    """Replace each flow's row, its waiting row, the `once_per` key and shares of caps that it holds, and its cost."""
    if not later:
        return
    overdue.add_restored(transaction, later, now)
    claimed = [(replace(each.flow, claim=each.flow.held_claim), each.at) for each in later if each.flow.held_claim]
    replaced = waiting.take_rows_of(transaction, [each.flow.dfid for each in later])
    # Its own new claim is given back too, so that a second run charges nothing twice.
    held = [replace(flow, claim=flow.held_claim) for flow in replaced] + [flow for flow, _ in claimed]
    ledger = unclaiming.give_back(transaction, held, now)
    spending.restore(transaction, [(each.flow, each.at) for each in later], replaced)
    charged, recorded = job_tallies.Changes(), {flow.dfid: flow.recorded_usd for flow in replaced}
    for each in later:
        charged.restore(each.flow, recorded.get(each.flow.dfid, 0))
    job_tallies.add(transaction, charged)
    flows.overwrite(transaction, [(each.flow, each.at) for each in later])
    once.overwrite(transaction, [(flow, to_micros(at)) for flow, at in claimed])
    ledger.charge([flow for flow, _ in claimed])
    _restore_turns(transaction, later, replaced, now)
    for at, together in groupby(sorted(later, key=attrgetter("at")), attrgetter("at")):
        parking.park(transaction, [(each.flow, each.queue, each.due) for each in together if each.queue], at, stakes)


def with_inherited_locks(transaction: Transaction, rebuilt: Sequence[Snapshot]) -> list[Snapshot]:
    """A record does not say which locks its flow has inherited, but the store still has their rows."""
    kept = locks.inheritance_of(transaction, {each.flow.dfid for each in rebuilt if each.flow.parent})
    return [replace(each, flow=replace(each.flow, inherited=kept.get(each.flow.dfid))) for each in rebuilt]


def _restore_turns(transaction: Transaction, later: Sequence[Snapshot], replaced: list[Flow], now: datetime) -> None:
    unfinished = [each.flow for each in later if each.flow.status not in FINAL]
    ended = {each.flow.dfid for each in later if each.flow.status in FINAL}
    in_review = [each.flow for each in later if each.queue is Queue.REVIEW]
    order.remove(transaction, [flow for flow in (*replaced, *(s.flow for s in later)) if flow.dfid in ended])
    order.put_back(transaction, unfinished)
    order.set_state(transaction, (flow for flow in unfinished if flow.reviews), order.RETURNED)
    order.set_state(transaction, filter(turns.steps_aside, in_review), order.ASIDE)
    locks.release(transaction, [(flow, now) for flow in replaced], now)
    locks.release_inherited(transaction, (each.flow for each in later if each.flow.dfid in ended), now)
    locks.inherit(transaction, unfinished)
    acting = (each.flow for each in later if each.queue and each.queue is not Queue.REVIEW)
    locks.take(transaction, [flow for flow in acting if not turns.end_of_locks(flow, False, now)], now)

"""Claims: the one transaction that lets an executor act."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from operator import attrgetter

from msgspec.structs import replace

from airlock.adapters.store import breakers, caps, flows, jobs, locks, once, order, reversals
from airlock.adapters.store.action_rates import RateLedger
from airlock.adapters.store.blocked import wait_unclaimed
from airlock.adapters.store.credit_ledger import CreditLedger
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.sequencing import Sequencer
from airlock.domain.clock import to_micros
from airlock.domain.flow import Flow
from airlock.domain.status import REVIEW, Reason, Refusal, Stage, Status
from airlock.domain.steps import Defer, Step, Stop


def claim(
    transaction: Transaction,
    now: datetime,
    granted: Sequence[Flow],
    monitor_timeout: timedelta,
    seen: locks.Versions | None = None,
    ended: Collection[str] = (),
) -> tuple[list[Flow], list[Step]]:
    """Claim what can be claimed, in order. Return those flows, and the next steps of those that were refused.

    A flow that is in neither is a copy. The caller keeps the claimed ones in the waiting table, in this same
    transaction, so that a successor resumes them if its lease runs out.

    `seen` is from before their facts were read. `ended` has the flows of the same batch whose acts ended before that.
    """
    of_stopped_jobs = jobs.stopping(transaction, granted, now)
    granted = reversals.exempted(transaction, [flow for flow in granted if flow.dfid not in of_stopped_jobs])
    stopped = breakers.stopping(transaction, granted, lock=True)
    refused: list[Step] = [Stop(flow, stopped[flow.dfid]) for flow in granted if flow.dfid in stopped]
    free = sorted((flow for flow in granted if flow.dfid not in stopped), key=order.position_of)
    credit = CreditLedger(transaction, free, now, monitor_timeout)
    first = {near: flow for flow in reversed(free) if (near := once.near_key_of(flow))}
    asking = {_key(flow): flow for flow in first.values()}
    once.lock(transaction, free)
    once.free_for_reversals(transaction, free)
    taken = once.take(transaction, asking, to_micros(now))
    holders = once.holders(transaction, free, taken, to_micros(now))
    ledger = caps.CapLedger(transaction, free, now)
    ledger.let_old_charges_go()
    # Leave out duplicates now, so that they cannot use room under a cap that a real flow needs.
    copies = flows.moved_on(transaction, [flow for flow in free if caps.charges_of(flow)])
    sequencer = Sequencer(transaction, free, seen or locks.Versions({}, now), ended, now)
    rates = RateLedger(transaction, free, now)
    wanted: dict[str, Flow] = {}
    lacking_credit: set[str] = set()
    for flow in sequencer.flows:
        if flow.dfid in copies or flow.dfid in sequencer.copies:
            continue
        # A flow whose turn has not come must not queue for credit, where it would take the wakes of those that can act.
        ahead = sequencer.ahead_of(flow)
        if (ahead is None or ahead in lacking_credit) and (no_credit := credit.refusal(flow)):
            refused.append(no_credit)
            lacking_credit.add(flow.dfid)
            continue
        if sequencer.is_blocked(flow):
            continue
        key, held = _key(flow), holders.get(flow.dfid, ())
        has_the_key = asking[key].dfid == flow.dfid if key in taken else any(each.dfid == flow.dfid for each in held)
        if held and (in_the_way := _behind(flow, [each for each in held if each.dfid != flow.dfid])):
            refused.append(in_the_way)
        elif key and not has_the_key:
            # An earlier flow in this batch is asking for it, or its holder has just given it back.
            refused.append(Defer(flow, at_once=key not in asking or asking[key].dfid != flow.dfid))
        elif turn := rates.later_turn(flow):
            refused.append(wait_unclaimed(flow, turn))
        elif stop := sequencer.overtaken(flow) or ledger.refusal(flow):
            refused.append(stop)
        else:
            sequencer.admit(flow)
            credit.reserve(flow)
            wanted[flow.dfid] = _claimed(rates.take(flow), now)
    rates.save()
    won = flows.advance(transaction, wanted, now)
    once.give_back(transaction, [(key, asking[key].dfid) for key in taken if asking[key].dfid not in won])
    ledger.charge(claimed := [flow for dfid, flow in wanted.items() if dfid in won])
    credit.charge(claimed)
    locks.take(transaction, claimed, now)
    return claimed, [*of_stopped_jobs.values(), *refused, *sequencer.waits()]


def _claimed(flow: Flow, now: datetime) -> Flow:
    claim = replace(flow.claim, charged_at=now) if flow.claim and flow.claim.charges else flow.claim
    return replace(flow, version=flow.version + 1, claim=claim)


def _key(flow: Flow) -> str:
    return (flow.claim and flow.claim.once_key) or ""


def _behind(flow: Flow, holders: list[once.Holder]) -> Step | None:
    """The step for a flow whose key others hold in some spelling. None if it may act all the same."""
    if same := [each for each in holders if each.is_same and not each.reversed_by]:
        return _waiting_for(flow, max(same, key=attrgetter("has_acted")))
    if all(_was_approved_despite(flow, each.dfid) for each in holders):
        return None
    if acting := [each for each in holders if not each.has_acted]:
        return _waiting_for(flow, acting[0])
    if all(each.reversed_by for each in holders):
        earlier = ", ".join(f"{each.dfid} (reversed in {each.reversed_by})" for each in holders)
        detail = f"This needs a person's approval: it has the once_per key of {earlier}."
        return Stop(flow, Refusal(Reason.APPROVAL_REQUIRED, detail))
    detail = (
        "Its once_per key is spelt almost like that of "
        f"{', '.join(each.dfid for each in holders)}, which has acted or may have. Approve it if it is another thing."
    )
    return Stop(flow, Refusal(Reason.EVIDENCE_CONFLICT, detail))


def _was_approved_despite(flow: Flow, dfid: str) -> bool:
    """An approval counts only if it answered an escalation that named this decision."""
    return bool(flow.grant and flow.grant.approver) and any(
        asked.stage == Stage.EXECUTOR
        and asked.note.startswith(Status.ESCALATED)
        and dfid in asked.note
        and answer.stage == REVIEW
        for asked, answer in pairwise(flow.trail)
    )


def _waiting_for(flow: Flow, holder: once.Holder) -> Step:
    """The step for a flow whose key another flow holds. It is skipped only once the holder has certainly acted."""
    # A workflow must not skip this step, since later steps would rely on an act that may not have happened.
    if flow.is_a_workflow_step and holder.status == Status.ESCALATED:
        return Stop(flow, Refusal(Reason.TARGET_UNAVAILABLE, f"{holder.dfid} has the same key and is to be settled."))
    if holder.has_acted:
        return Stop(flow, Refusal(Reason.ALREADY_DONE, f"{holder.dfid} has the same key, and has acted or may have."))
    if holder.status == Status.HELD:
        return Stop(
            flow, Refusal(Reason.TARGET_UNAVAILABLE, f"{holder.dfid} has the same key and is held."), quiet_tries=3
        )
    return Defer(flow)

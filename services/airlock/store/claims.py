"""Claims: the one transaction that lets an executor act."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from airlock.flow.clock import to_micros
from airlock.flow.flow import Flow
from airlock.flow.status import Reason, Refusal, Status
from airlock.flow.steps import Defer, Step, Stop
from airlock.store import breakers, caps, flows, once
from airlock.store.database import Transaction


def claim(transaction: Transaction, granted: Sequence[Flow], now: datetime) -> tuple[list[Flow], list[Step]]:
    """Claim what can be claimed, in order. Return those flows, and the next steps of those that were refused.

    A flow that is in neither is a copy. The caller keeps the claimed ones in the waiting table, in this same
    transaction, so that a successor resumes them if its lease runs out.
    """
    stopped = breakers.refusals(transaction, ((flow.tenant, flow.agent) for flow in granted), lock=True)
    refused: list[Step] = [Stop(f, stopped[f.tenant, f.agent]) for f in granted if (f.tenant, f.agent) in stopped]
    free = [flow for flow in granted if (flow.tenant, flow.agent) not in stopped]
    first = {key: flow for flow in reversed(free) if (key := _key(flow))}
    taken = once.take(transaction, first, to_micros(now))
    holders = once.holders(transaction, first.keys() - taken)
    ledger = caps.Ledger(transaction, free, now)
    ledger.let_old_charges_go()
    # A copy must not take room under a cap from a real flow, even for a moment.
    copies = flows.moved_on(transaction, [flow for flow in free if caps.charges_of(flow)])
    wanted: dict[str, Flow] = {}
    for flow in (flow for flow in free if flow.dfid not in copies):
        holder = holders.get(key := _key(flow))
        if key in taken and first[key] is not flow:
            refused.append(Defer(flow, at_once=True))  # its rival will have acted or failed by then
        elif key and key not in taken and not (holder and holder.dfid == flow.dfid):
            refused.append(_behind(flow, holder))
        elif over_a_cap := ledger.refusal(flow):
            refused.append(over_a_cap)
        else:
            wanted[flow.dfid] = _claimed(flow, now)
    won = flows.advance(transaction, wanted, now)
    once.give_back(transaction, [(key, first[key].dfid) for key in taken if first[key].dfid not in won])
    ledger.charge(claimed := [flow for dfid, flow in wanted.items() if dfid in won])
    return claimed, refused


def _claimed(flow: Flow, now: datetime) -> Flow:
    claim = replace(flow.claim, charged_at=now) if flow.claim and flow.claim.charges else flow.claim
    return replace(flow, turn=flow.turn + 1, claim=claim)


def _key(flow: Flow) -> str:
    return (flow.claim and flow.claim.once_key) or ""


def _behind(flow: Flow, holder: once.Holder | None) -> Step:
    """A flow is skipped only once the act is certain. Until then the holder may yet fail and free the key."""
    if holder and flow.errand and holder.status == Status.ESCALATED:  # the steps below would count on that act
        return Stop(flow, Refusal(Reason.TARGET_UNAVAILABLE, f"{holder.dfid} has the same key and is to be settled."))
    if holder and holder.has_acted:
        return Stop(flow, Refusal(Reason.ALREADY_DONE, f"{holder.dfid} has the same key, and has acted or may have."))
    if holder and holder.status == Status.HELD:
        return Stop(
            flow, Refusal(Reason.TARGET_UNAVAILABLE, f"{holder.dfid} has the same key and is held."), quiet_tries=3
        )
    return Defer(flow)

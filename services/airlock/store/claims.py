"""Claims: the one transaction that lets an executor act."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from airlock.flow.clock import to_micros
from airlock.flow.flow import Flow
from airlock.flow.message import Channel, Message
from airlock.flow.status import Reason, Refusal, Status
from airlock.flow.steps import Defer, Queue, Step, Stop
from airlock.store import breakers, flows, once, waiting
from airlock.store.database import Transaction
from airlock.store.waiting import Lease


def claim(
    transaction: Transaction, granted: Mapping[str, Flow], owner: str, now: datetime, until: datetime
) -> tuple[Lease, list[Step]]:
    """Claim what can be claimed. Return a lease on those flows, and the next steps of those that were refused.

    A flow that is in neither is a copy. Once this commits, the claimed flows are in the store with
    their grants, and a successor resumes them if the lease runs out.
    """
    stopped = breakers.refusals(transaction, ((f.tenant, f.agent) for f in granted.values()), lock=True)
    free = [flow for flow in granted.values() if (flow.tenant, flow.agent) not in stopped]
    first = {key: flow for flow in reversed(free) if (key := _key(flow))}
    taken = once.take(transaction, first, to_micros(now))
    holders = once.holders(transaction, first.keys() - taken)

    refused: list[Step] = []
    wanted: dict[str, Flow] = {}
    for dfid, flow in granted.items():
        key, holder = _key(flow), holders.get(_key(flow))
        if refusal := stopped.get((flow.tenant, flow.agent)):
            refused.append(Stop(flow, refusal))
        elif key in taken and first[key] is not flow:
            refused.append(Defer(flow, at_once=True))  # its rival will have acted or failed by then
        elif key and key not in taken and not (holder and holder.dfid == dfid):
            refused.append(_behind(flow, holder))
        else:
            wanted[dfid] = replace(flow, turn=flow.turn + 1)

    won = flows.advance(transaction, wanted, now)
    once.give_back(transaction, [(key, first[key].dfid) for key in taken if first[key].dfid not in won])
    claimed = [Message(Channel.EXECUTOR, flow.tenant, dfid, flow) for dfid, flow in wanted.items() if dfid in won]
    return waiting.keep(transaction, Queue.CLAIM, claimed, now, until, owner) if claimed else Lease(owner, {}), refused


def _key(flow: Flow) -> str:
    return (flow.claim and flow.claim.once_key) or ""


def _behind(flow: Flow, holder: once.Holder | None) -> Step:
    """A flow is skipped only once the act is certain. Until then the holder may yet fail and free the key."""
    if holder and holder.has_acted:
        return Stop(flow, Refusal(Reason.ALREADY_DONE, f"Already done for the same key, by {holder.dfid}."))
    if holder and holder.status == Status.HELD:
        return Stop(flow, Refusal(Reason.TARGET_UNAVAILABLE, f"{holder.dfid} has the same key and is held."))
    return Defer(flow)

"""Gives each row of a job exactly one flow, so that the job's counts add up to its total."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from airlock.adapters.store import flows, jobs, order
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.job_inputs import Row
from airlock.contract.tenant import Tenant
from airlock.domain.flow import InJob
from airlock.domain.identity import row_dfid_of
from airlock.domain.job import Job
from airlock.domain.message import Channel, Message
from airlock.domain.status import Reason, Refusal, Stage, Status
from airlock.domain.steps import Forward, Stop
from airlock.pipeline.intake.stage import Arrival, arrive

_INSTANT = timedelta(microseconds=1)
_SEEN_BEFORE = Refusal(Reason.ALREADY_DONE, "Its data was decided before, and the job was told to skip such rows.")


class AdmittedRows(NamedTuple):
    forwards: list[Forward]
    stops: list[Stop]
    """To be written in the same transaction."""


def arrivals_of(tenant: Tenant, job: str, rows: Sequence[Row], now: datetime) -> dict[int, Arrival]:
    """By row. It touches no store, so it can be done before the transaction."""
    found = {}
    for ago, row in enumerate(rows, 1 - len(rows)):
        message = Message(Channel.EVENTS, tenant.name, "", row.event)
        arrival = arrive(tenant, message, now + ago * _INSTANT, job=InJob(job, row.number))
        found[row.number] = replace(arrival, refusal=_SEEN_BEFORE) if row.is_repeat else arrival
    return found


def admit_rows(
    transaction: Transaction, job: Job, arrivals: Mapping[int, Arrival], now: datetime, redriven: Mapping[int, str] = {}
) -> AdmittedRows:
    """The caller has locked the job. `redriven` has, for a row that was a dead letter, that letter's DFID."""
    known = flows.of_rows(transaction, job.tenant, job.name, min(arrivals), max(arrivals))
    # These were admitted before, and may have been lost on the way. If one no longer fits, the router says so.
    again = [a for number, a in arrivals.items() if number in known and not known[number].status]
    fresh = {number: arrival for number, arrival in arrivals.items() if number not in known}
    cancelled = jobs.cancellation(job) if job.state == "cancelled" else None
    first = {a.flow.dfid: a.flow for a in reversed(fresh.values()) if not (a.refusal or cancelled)}
    new = flows.register(transaction, first, now)
    digests = {dfid: first[dfid].event.digest for dfid in new}
    digests |= {dfid: row.digest for dfid, row in flows.look_up(transaction, first.keys() - new).items()}
    accepted, stops = [], []
    for number, arrival in fresh.items():
        if arrival.flow.dfid in new and first[arrival.flow.dfid] is arrival.flow:
            accepted.append(arrival.flow)
        else:
            own_dfid = row_dfid_of(job.tenant, job.name, number, redriven.get(number, ""))
            stops.append(_stop(arrival, own_dfid, cancelled or arrival.refusal or _taken(arrival, digests)))
    flows.register(transaction, {stop.flow.dfid: stop.flow for stop in stops}, now)
    copies = [replace(each.flow, revision=0) if each.refusal else each.flow for each in again]
    placed = order.enlist_again(transaction, copies, now) + order.enlist(transaction, accepted, now)
    return AdmittedRows([Forward(flow, Stage.ROUTER) for flow in placed], stops)


def _taken(arrival: Arrival, digests: Mapping[str, str]) -> Refusal:
    dfid = arrival.flow.dfid
    if digests[dfid] == arrival.flow.event.digest:
        return Refusal(Reason.ALREADY_DONE, f"It has the id and the data of an earlier row, whose flow is {dfid}.")
    return Refusal(Reason.ID_REUSED, f"The id was already used, with other data, by {dfid}. Each row needs its own.")


def _stop(arrival: Arrival, dfid: str, refusal: Refusal) -> Stop:
    flow, raw = arrival.flow, arrival.raw if refusal.reason.status is Status.DEAD else None
    flow = replace(flow, dfid=dfid, raw=raw, trail=(replace(flow.trail[0], note="Received."),), order=None)
    return Stop(flow, replace(refusal, detail=f"Row {flow.job_row}: {refusal.detail}"))

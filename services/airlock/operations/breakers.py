"""Seeing breakers and alerts, and tripping and resetting by hand."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from pydantic import AwareDatetime

from airlock.adapters.decision_log.liveness import someone_waiting
from airlock.adapters.store import (
    alerts,
    answers,
    breaker_history,
    breaker_holds,
    breakers,
    credit,
    evaluations,
    waiting,
)
from airlock.adapters.store.alerts import AlertPage
from airlock.adapters.store.audit import Author
from airlock.adapters.store.breaker_history import FurtherStop
from airlock.adapters.store.breakers import Breaker
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.evaluations import Curve
from airlock.adapters.store.journal import Dispatch
from airlock.contract.agent_keys.monitors import Monitor
from airlock.contract.problems import unknown
from airlock.domain.alert import Alert
from airlock.domain.clock import format_duration
from airlock.domain.codec import encode
from airlock.domain.errors import AirlockError, Conflict, Unavailable, UsageError
from airlock.domain.grouping import grouped
from airlock.domain.status import REVIEW, Reason, Refusal
from airlock.domain.steps import Queue, Stop
from airlock.domain.values import signed
from airlock.operations.api import LocalApi
from airlock.operations.operation import Cursor, operation
from airlock.operations.roles import OPERATORS, VIEWERS

_AT_ONCE = 500
_A_MOMENT = timedelta(minutes=1)

Change = Literal["trip", "reset"]


class MonitorHistory(Struct, frozen=True):
    """A monitor's values over time."""

    monitor: str
    window: str
    above: float | None
    below: float | None
    min_decisions: int
    trips: bool
    points: Curve
    resets: list[datetime] = []
    """Those since its first point. Each emptied its window."""


class Reset(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    by: str = ""
    reason: str = ""
    """It may not be empty."""
    to_review: bool = False
    group: str | None = None
    """Reset only this group's breaker: its value, or the id of its trip."""


@operation("GET /breakers", VIEWERS)
def list_breakers(api: LocalApi, tenant: str | None) -> list[Breaker]:
    """Each agent's breaker."""
    return _listing(api, tenant)


@operation("GET /breakers/curves", VIEWERS)
def list_curves(api: LocalApi, tenant: str) -> dict[str, list[MonitorHistory]]:
    """For each agent, the values that its monitors have had."""
    agents = api.contract_cache.tenant(tenant).agents
    with api.store.reading() as transaction:
        curves = evaluations.curves(transaction, tenant)
        firsts = [curve[0][0] for own in curves.values() for curve in own.values() if curve]
        resets = breaker_history.resets(transaction, tenant, min(firsts)) if firsts else {}
    return {
        name: [_history_of(m, curves.get(name, {}).get(m.name, []), resets.get(name, [])) for m in agent.monitors]
        for name, agent in agents.items()
    }


def last_reset(api: LocalApi, breaker: Breaker) -> Alert | None:
    """None if it is open, or has never been."""
    if breaker.state == "open" or not breaker.since:
        return None
    with api.store.reading() as transaction:  # a reset to review moves `since` on by a moment
        resets = breaker_history.resets(transaction, breaker.tenant, breaker.since - _A_MOMENT)
    return next(reversed(resets.get(breaker.agent, [])), None)


@operation("POST /breakers/{agent}/{change}", OPERATORS, releases_flows=True)
async def set_breaker(api: LocalApi, tenant: str, agent: str, change: Change, body: Reset) -> Breaker:
    """Stop an agent, or let it go on. A stop of one that is stopped adds its reason to `further_stops`."""
    return await change_breaker(api, tenant, agent, change, body, trip=None)


@operation("GET /alerts", VIEWERS)
def list_alerts(api: LocalApi, tenant: str | None, since: AwareDatetime, after: Cursor = 0) -> AlertPage:
    """The oldest first."""
    with api.reading(tenant) as transaction:
        return alerts.page(transaction, tenant, since, after)


async def change_breaker(
    api: LocalApi, tenant: str, agent: str, change: Change, body: Reset, trip: str | None
) -> Breaker:
    """`trip` is the `state_seen` that a reset means. Returns the agent's breaker, with the flows held until then."""
    by, reason = api.author(body.by), signed("reason", body.reason)
    seen = await asyncio.to_thread(_breaker_of, api, tenant, agent)
    if body.group is not None:
        if change == "trip":
            raise UsageError("only a monitor stops a group; leave the group out to stop the whole agent")
        seen = _group_of(seen, body.group)
    if change == "reset" and seen.state == "closed":
        if trip or body.to_review:
            raise _reset_already(seen, await asyncio.to_thread(last_reset, api, seen), to_review=body.to_review)
        return seen
    if change == "reset" and trip and trip != seen.state_seen:
        raise Conflict(f"{agent} was stopped for another reason since you looked; read why before you reset it")
    if change == "reset" and body.to_review:
        await api.deliver_each(_reset_to_review(api, seen, by, reason))
    else:
        await asyncio.to_thread(_trip if change == "trip" else _reset, api, seen, by, reason)
    if change == "reset":
        await asyncio.to_thread(_evaluate_spot_checks, api, tenant, agent)
    if api.is_embedded:  # a command ends before any poller would log the change, and a restore could then undo it
        with someone_waiting():
            await api.deliver_each(_outbox(api))
    return replace(await asyncio.to_thread(_breaker_of, api, tenant, agent, with_removed=True), held=seen.held)


def _evaluate_spot_checks(api: LocalApi, tenant: str, name: str) -> None:
    """Or a monitor of them would show its value from before the reset until the next verdict, which may take days."""
    with suppress(Unavailable):  # the reset stands
        agent = api.contract_cache.tenant(tenant).agents.get(name)
        if agent and any(monitor.reads_spot_checks for monitor in agent.monitors):
            with api.store.transaction() as transaction:
                evaluations.owe_for_verdicts(transaction, [(tenant, name)], api.clock())


def _outbox(api: LocalApi) -> Iterator[Dispatch]:
    """What is due in it. The change of the breaker stands even if the log is down."""
    with suppress(Unavailable):
        lease = api.journal.lease(Queue.OUTBOX, {"": _AT_ONCE})
        yield Dispatch(lease.messages(), lease)


def _listing(api: LocalApi, tenant: str | None, *, with_removed: bool = False) -> list[Breaker]:
    """An agent that has left the contracts is listed for as long as its breaker is open."""
    tenant = tenant and api.contract_cache.tenant(tenant).name
    with api.store.reading() as transaction:
        listed, observed = breakers.listing(transaction, tenant), evaluations.observations(transaction)
        held, used = breaker_holds.counts(transaction), credit.usage(transaction)
        groups = [replace(each, held=held.get(each.key, 0)) for each in breakers.open_groups(transaction, tenant)]
        stops = {each.key: _further_stops(transaction, each) for each in listed}
    groups_of, held_of = grouped(groups, lambda each: each.key[:2]), grouped(held, lambda key: key[:2])
    return [
        replace(
            each,
            held=sum(held[own] for own in held_of.get(each.key[:2], ())),
            observations=observed.get(each.key[:2], {}),
            groups=groups_of.get(each.key[:2], []),
            credit=used.get(each.key[:2]),
            further_stops=stops[each.key],
        )
        for each in listed
        if with_removed or each.state == "open" or each.agent in api.contract_cache.tenant(each.tenant).agents
    ]


def _further_stops(transaction: Transaction, breaker: Breaker) -> list[FurtherStop]:
    if breaker.state == "closed" or not breaker.since:
        return []
    stops = breaker_history.further_stops(transaction, breaker.tenant, breaker.agent, breaker.since - _A_MOMENT)
    return [each for each in stops if each.trip == breaker.trip]


def _breaker_of(api: LocalApi, tenant: str, agent: str, *, with_removed: bool = False) -> Breaker:
    known = {each.agent: each for each in _listing(api, tenant, with_removed=with_removed)}
    if agent not in known:
        raise UsageError(unknown("agent", agent, known))
    return known[agent]


def group_name(group: Breaker) -> str:
    """What to give to reset it: the values of its `by`, with commas between them."""
    values = (group.group or {}).values()
    return ",".join(each if isinstance(each, str) else encode(each).decode() for each in values) or group.trip or ""


def _group_of(agent: Breaker, name: str) -> Breaker:
    match [each for each in agent.groups if name in (group_name(each), each.trip)]:
        case [group]:
            return group
        case []:
            known = ", ".join(map(group_name, agent.groups)) or "none"
            raise UsageError(f"{agent.agent} has no open group {name!r:.80}; its open groups are: {known}")
        case several:
            trips = " or ".join(f"{each.trip} ({each.monitor})" for each in several)
            raise UsageError(f"several open groups have that value; name one by its trip: {trips}")


def _trip(api: LocalApi, seen: Breaker, by: Author, reason: str) -> None:
    """Even if someone else has changed it just now, the agent ends up stopped and the reason is on record."""
    with api.store.transaction() as transaction:
        now = breakers.of(transaction, (seen.tenant, seen.agent), lock=True)
        if now.state == "closed":
            _change(api, transaction, now, by, reason)
        else:
            stop = FurtherStop(now.agent, now.trip, api.clock(), by.name, by.key, reason)
            breaker_history.note_stop(transaction, now.tenant, stop)


def _reset(api: LocalApi, seen: Breaker, by: Author, reason: str) -> None:
    with api.store.transaction() as transaction:
        _change(api, transaction, seen, by, reason)
        breaker_holds.release(transaction, seen, api.clock())


def _reset_to_review(api: LocalApi, seen: Breaker, by: Author, reason: str) -> Iterator[Dispatch]:
    """Escalate the held flows. The breaker closes with the last batch, so none of them runs if this is interrupted."""
    detail = f"It was held by the breaker of {seen.agent}, and {by.name} sent it to review: {reason}"
    is_done = False
    while not is_done:
        with api.journal.transaction() as transaction:
            if breakers.find(transaction, seen.key).since != seen.since:
                raise _changed(seen)
            rows = breaker_holds.listing(transaction, seen, 0, _AT_ONCE)
            if is_done := len(rows) < _AT_ONCE:
                _change(api, transaction, seen, by, reason, to_review=True)
                # The breaker is closed now, but flows may have been held since the rows were read.
                rows += breaker_holds.listing(transaction, seen, rows[-1].id if rows else 0, 10 * _AT_ONCE)
            taken = [row.flow for row in waiting.take_all(transaction, rows)]
            answers.withdraw(transaction, [flow.dfid for flow in taken])
            steps = [Stop(flow, Refusal(Reason.APPROVAL_REQUIRED, detail)) for flow in taken]
            dispatch = api.journal.write(transaction, REVIEW, steps)
            if is_done:  # otherwise a monitor of the escalated share would trip on these flows
                breakers.count_from(transaction, seen, api.clock())
                breaker_holds.release(transaction, seen, api.clock())
        yield dispatch


def _change(
    api: LocalApi, transaction: Transaction, seen: Breaker, by: Author, reason: str, *, to_review: bool = False
) -> None:
    new = Breaker(
        tenant=seen.tenant,
        agent=seen.agent,
        state="open" if seen.state == "closed" else "closed",
        by=by.name,
        detail=reason,
        group=seen.group if seen.group_key else None,
    )
    if not breakers.change(transaction, seen, new, api.clock(), by.key, to_review=to_review):
        raise _changed(seen)
    if not seen.group_key and _further_stops(transaction, seen) != seen.further_stops:  # the row is locked by now
        raise _changed(seen)
    if new.state == "closed" and not seen.group_key:
        for group in breakers.ending_with(transaction, (seen.tenant, seen.agent)):
            _change(api, transaction, group, by, reason, to_review=to_review)


def _history_of(m: Monitor, points: Curve, resets: list[Alert]) -> MonitorHistory:
    above, below = (None if at is None else float(at) for at in (m.above, m.below))
    times = [each.at for each in resets if points and each.at > points[0][0]]
    return MonitorHistory(m.name, format_duration(m.window), above, below, m.min_decisions, m.trips, points, times)


def _reset_already(seen: Breaker, reset: Alert | None, *, to_review: bool) -> Conflict:
    said = (
        f"the breaker of {seen.agent} is closed, so {'nothing was sent to review' if to_review else 'nothing was done'}"
    )
    if reset:
        fate = "sent its held flows to review" if reset.to_review else "let its held flows be decided anew"
        said += f": {reset.by} reset it at {reset.at:%Y-%m-%d %H:%M:%S} UTC, and {fate}"
    return Conflict(
        said + ("; stop it again to hold what is left" if to_review and reset and not reset.to_review else "")
    )


def _changed(seen: Breaker) -> AirlockError:
    return AirlockError(f"the breaker of {seen.agent} changed just now; look at it again")

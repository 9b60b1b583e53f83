"""Tripping and resetting by hand."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from airlock.contract.monitors import Monitor
from airlock.contract.problems import unknown
from airlock.flow.clock import Clock, format_duration
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.status import REVIEW, Reason, Refusal
from airlock.flow.steps import Queue, Stop
from airlock.runner.catalog import Catalog
from airlock.store import answers, breakers, releases, waiting, watches
from airlock.store.audit import Signed
from airlock.store.breakers import Breaker
from airlock.store.database import Store, Transaction
from airlock.store.journal import Dispatch, Journal
from airlock.store.watches import Curve

_AT_ONCE = 500


class Course(Struct, frozen=True):
    """A monitor's values over time."""

    monitor: str
    window: str
    above: float | None
    below: float | None
    min_decisions: int
    trips: bool
    points: Curve


@dataclass(frozen=True)
class Panel:
    store: Store
    catalog: Catalog
    journal: Journal
    clock: Clock

    def listing(self, tenant: str | None, *, with_removed: bool = False) -> list[Breaker]:
        """An agent that has left the contracts is listed for as long as its breaker is open."""
        tenant = tenant and self.catalog.tenant(tenant).name
        with self.store.reading() as transaction:
            listed, observed = breakers.listing(transaction, tenant), watches.observations(transaction)
            held = waiting.count(transaction, [Queue.BREAKER])
        return [
            replace(each, held=held.get(key := (each.tenant, each.agent), 0), observations=observed.get(key, {}))
            for each in listed
            if with_removed or each.state == "open" or each.agent in self.catalog.tenant(each.tenant).agents
        ]

    def of(self, tenant: str, agent: str, *, with_removed: bool = False) -> Breaker:
        known = {each.agent: each for each in self.listing(tenant, with_removed=with_removed)}
        if agent not in known:
            raise UsageError(unknown("agent", agent, known))
        return known[agent]

    def courses(self, tenant: str) -> dict[str, list[Course]]:
        """For each agent."""
        agents = self.catalog.tenant(tenant).agents
        with self.store.reading() as transaction:
            curves = watches.curves(transaction, tenant)
        return {name: [_course(each, curves.get(name, {})) for each in agents[name].monitors] for name in agents}

    def trip(self, seen: Breaker, by: Signed, reason: str) -> None:
        with self.store.transaction() as transaction:
            self._change(transaction, seen, by, reason)

    def reset(self, seen: Breaker, by: Signed, reason: str) -> None:
        """Where a monitor could trip again, the monitor sets the pace at which the held flows go on."""
        agent = self.catalog.tenant(seen.tenant).agents.get(seen.agent)
        with self.store.transaction() as transaction:
            self._change(transaction, seen, by, reason)
            if agent is None or any(monitor.trips for monitor in agent.monitors):
                releases.begin(transaction, seen.tenant, seen.agent, self.clock())
            else:
                waiting.release(transaction, seen.tenant, seen.agent, self.clock())

    def reset_to_review(self, seen: Breaker, by: Signed, reason: str) -> Iterator[Dispatch]:
        """The breaker closes with the last of them, so that none runs if this is cut short."""
        detail = f"It was held by the breaker of {seen.agent}, and {by.name} sent it to review: {reason}"
        is_done = False
        while not is_done:
            with self.store.transaction() as transaction:
                if breakers.of(transaction, (seen.tenant, seen.agent)).since != seen.since:
                    raise _changed(seen)
                rows = waiting.listing(transaction, [Queue.BREAKER], seen.tenant, seen.agent, 0, _AT_ONCE)
                if is_done := len(rows) < _AT_ONCE:
                    self._change(transaction, seen, by, reason)
                    releases.begin(transaction, seen.tenant, seen.agent, self.clock())
                    # None can join them now, but some may have just done so.
                    rows += waiting.listing(
                        transaction, [Queue.BREAKER], seen.tenant, seen.agent, rows[-1].id if rows else 0, 10 * _AT_ONCE
                    )
                taken = [row.flow for row in waiting.take_all(transaction, rows)]
                answers.withdraw(transaction, [flow.dfid for flow in taken])
                steps = [Stop(flow, Refusal(Reason.APPROVAL_REQUIRED, detail)) for flow in taken]
                dispatch = self.journal.write(transaction, REVIEW, steps)
                if is_done:  # or a monitor of the share that is escalated would trip on these
                    breakers.count_from(transaction, (seen.tenant, seen.agent), self.clock())
            yield dispatch

    def _change(self, transaction: Transaction, seen: Breaker, by: Signed, reason: str) -> None:
        new = Breaker(
            tenant=seen.tenant,
            agent=seen.agent,
            state="open" if seen.state == "closed" else "closed",
            by=by.name,
            detail=reason,
        )
        if not breakers.change(transaction, seen, new, self.clock(), by.key):
            raise _changed(seen)


def _course(m: Monitor, curves: dict[str, Curve]) -> Course:
    return Course(m.name, format_duration(m.window), m.above, m.below, m.min_decisions, m.trips, curves.get(m.name, []))


def _changed(seen: Breaker) -> AirlockError:
    return AirlockError(f"the breaker of {seen.agent} changed just now; look at it again")

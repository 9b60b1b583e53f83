"""Log first, then look at the totals. Both happen before the batch's offsets are committed."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from airlock.contract.agent import Monitor
from airlock.flow.clock import Clock, format_duration
from airlock.flow.message import Message
from airlock.flow.record import Record
from airlock.flow.status import Stage, Status
from airlock.log.decisions import DecisionLog
from airlock.runner.catalog import Catalog
from airlock.runner.service import Chore, Service
from airlock.store import answers, breakers, flows
from airlock.store.breakers import Breaker
from airlock.store.database import Store
from airlock.store.journal import Result

log = structlog.get_logger()


_Newest = dict[tuple[str | None, str | None], datetime]
"""Agent and action -> the time of the latest execution in a batch."""


def breach(monitor: Monitor, value: float | None, count: int) -> tuple[str, float] | None:
    """The side and the threshold that a window's value is past, if it is past one."""
    if value is None or count < monitor.min_decisions:
        return None
    if monitor.above is not None and value > monitor.above:
        return "above", monitor.above
    if monitor.below is not None and value < monitor.below:
        return "below", monitor.below
    return None


@dataclass(frozen=True)
class DriftMonitor:
    store: Store
    catalog: Catalog
    decisions: DecisionLog
    clock: Clock
    remember: timedelta

    def service(self) -> Service:
        # Each insert makes a part that ClickHouse must merge, so small batches are worth a short wait.
        return Service(Stage.MONITOR, self._handle, chores=[Chore(60, self._forget_old_flows)], linger=0.2)

    def _handle(self, messages: list[Message]) -> Result:
        records = [(_record_in(message), message.payload()) for message in messages]
        self.decisions.append(records)
        executed: dict[str, _Newest] = defaultdict(dict)
        for record in sorted((each for each, _ in records if each.status is Status.EXECUTED), key=lambda r: r.at):
            executed[record.tenant][record.agent, record.action] = record.at
        for tenant, actions in executed.items():
            self._watch(tenant, actions)
        return Result()

    def _watch(self, tenant: str, executed: _Newest) -> None:
        """Evaluate only the monitors that this batch added to, so that idle agents cost no queries."""
        agents = self.catalog.tenant(tenant).agents
        touched = {
            name: monitors
            for name, agent in agents.items()
            if (monitors := [each for each in agent.monitors if any((name, a) in executed for a in each.actions)])
        }
        if not touched:
            return
        with self.store.reading() as transaction:
            closed = [each for each in breakers.listing(transaction, tenant) if each.state == "closed"]
        for breaker in closed:
            for monitor in touched.get(breaker.agent, ()):
                # The window ends at the newest decision, so a monitor that is far behind still sees a drift.
                end = max(executed[key] for action in monitor.actions if (key := (breaker.agent, action)) in executed)
                if tripped := self._evaluate(breaker, monitor, end):
                    self._trip(breaker, tripped)
                    break

    def _evaluate(self, breaker: Breaker, monitor: Monitor, end: datetime) -> Breaker | None:
        # After a reset the window starts afresh, or the same rows would trip it again.
        since = max(end - monitor.window, breaker.since or end - monitor.window)
        value, count = self.decisions.average(breaker.tenant, breaker.agent, monitor.actions, monitor.average, since)
        if (past := breach(monitor, value, count)) is None:
            return None
        side, threshold = past
        return Breaker(
            tenant=breaker.tenant,
            agent=breaker.agent,
            state="open",
            monitor=monitor.name,
            value=value,
            threshold=threshold,
            detail=f"{monitor.name} found {monitor.average} averaging {value:g}, {side} {threshold:g}, "
            f"over {count:,} decisions within {format_duration(monitor.window)}.",
        )

    def _trip(self, seen: Breaker, tripped: Breaker) -> None:
        with self.store.transaction() as transaction:
            has_tripped = breakers.change(transaction, seen, tripped, self.clock())
        if has_tripped:
            log.warning("A breaker tripped", tenant=seen.tenant, agent=seen.agent, detail=tripped.detail)

    def _forget_old_flows(self) -> None:
        self.store.sweep(lambda transaction, limit: flows.forget(transaction, self.clock() - self.remember, limit))
        self.store.sweep(answers.forget)


def _record_in(message: Message) -> Record:
    record = message.record()
    if record.tenant != message.tenant:
        raise ValueError(f"a record of {record.tenant} is on the topic of {message.tenant}")
    return record

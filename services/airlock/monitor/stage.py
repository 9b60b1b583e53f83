"""Log the records, and note which agents are owed an evaluation. Both happen before the offsets are committed."""

from dataclasses import dataclass
from functools import cache

from airlock.contract.agent import Agent
from airlock.flow.clock import Clock
from airlock.flow.message import Message
from airlock.flow.record import Record
from airlock.flow.status import Stage
from airlock.log.decisions import DecisionLog
from airlock.log.rows import Row
from airlock.monitor import urgency
from airlock.monitor.draws import draw
from airlock.monitor.heartbeat import Heartbeat
from airlock.monitor.marks import marks_of
from airlock.monitor.pacing import Pacer
from airlock.monitor.watcher import Watcher
from airlock.runner.catalog import Catalog
from airlock.runner.metrics import Metrics
from airlock.runner.service import Chore, Service
from airlock.store import spot_checks, watches
from airlock.store.database import Store
from airlock.store.journal import Result
from airlock.store.watches import AgentKey, Debt

_EVALUATE_IN_LINE_FOR = 0.25
_WATCHERS = 3


@dataclass(frozen=True)
class DriftMonitor:
    store: Store
    catalog: Catalog
    decisions: DecisionLog
    watcher: Watcher
    heartbeat: Heartbeat
    metrics: Metrics
    clock: Clock

    def service(self) -> Service:
        chores = [
            Chore(1, self.watcher.take_turn, is_carried=True),
            *[Chore(2, self.watcher.take_turn, only_when_serving=True)] * (_WATCHERS - 1),
            Chore(1, Pacer(self.store, self.catalog, self.clock).take_turn, is_carried=True),
            Chore(1, self.heartbeat.beat, only_when_serving=True),
        ]
        # Each insert makes a part that ClickHouse must merge, so small batches are worth a short wait.
        return Service(Stage.MONITOR, self._handle, chores=chores, linger=0.2)

    def _handle(self, messages: list[Message]) -> Result:
        rows: list[Row] = []
        counted: dict[AgentKey, tuple[Agent, list[Record]]] = {}
        tenant = cache(self.catalog.tenant)
        for message in messages:
            record, marks = _record_in(message), {}
            agent = tenant(record.tenant, record.revision).agents.get(record.agent or "")
            if agent and agent.monitors and any(monitor.counts(record) for monitor in agent.monitors):
                counted.setdefault((record.tenant, agent.name), (agent, []))[1].append(record)
                marks = marks_of(record, agent)
            rows.append(Row(record, message.payload(), marks))
        self.decisions.append(rows)
        self._draw_spot_checks([row.record for row in rows])
        if counted:
            self._owe(counted)
            self.watcher.catch_up(_EVALUATE_IN_LINE_FOR)
        self.metrics.count_logged([row.record for row in rows], self.clock())
        return Result()

    def _owe(self, counted: dict[AgentKey, tuple[Agent, list[Record]]]) -> None:
        with self.store.transaction() as transaction:
            observed, debts = watches.observations(transaction, {tenant for tenant, _ in counted}), {}
            for key, (agent, records) in counted.items():
                times = [record.at for record in records]
                debts[key] = Debt(
                    min(times), max(times), urgency.slack_used(agent.monitors, observed.get(key, {}), records)
                )
            watches.owe(transaction, debts)

    def _draw_spot_checks(self, records: list[Record]) -> None:
        shares = {name: self.catalog.tenant(name).reviews.sampled for name in {record.tenant for record in records}}
        if drawn := [(r, number) for r in records if (number := draw(r, shares[r.tenant])) is not None]:
            with self.store.transaction() as transaction:
                spot_checks.add(transaction, drawn)


def _record_in(message: Message) -> Record:
    record = message.record()
    if record.tenant != message.tenant:
        raise ValueError(f"a record of {record.tenant} is on the topic of {message.tenant}")
    return record

"""Every metric that a service exposes. Label values come from contracts, never from events."""

from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram

from airlock.contract.agent import Tenant
from airlock.flow.record import Record
from airlock.flow.status import Reason, Stage, Status


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        agent, stage = ["tenant", "agent"], ["stage"]
        self.decisions = Counter(
            "airlock_decisions",
            "Changes of status that this process stored.",
            [*agent, "status"],
            registry=registry,
        )
        self.unrouted = Counter(
            "airlock_unrouted",
            "Flows that neither a rule nor a model had an action for.",
            agent,
            registry=registry,
        )
        self.messages = Counter("airlock_messages", "Messages handled, copies included.", stage, registry=registry)
        self.tombstones = Counter("airlock_tombstones", "Records with no value, passed over.", stage, registry=registry)
        self.unreadable = Counter(
            "airlock_unreadable", "Messages that a stage failed on, and set aside.", stage, registry=registry
        )
        self.retries = Counter("airlock_retries", "Tries that failed on an outage.", stage, registry=registry)
        self.batch_seconds = Histogram(
            "airlock_batch_seconds",
            "From taking a batch until its next steps are durable.",
            stage,
            registry=registry,
        )
        # A counter that first appears at 1 has no increase for an alert to see.
        for counter in (self.messages, self.tombstones, self.unreadable, self.retries):
            for each in Stage:
                counter.labels(each)

    def declare(self, tenant: Tenant) -> None:
        self.decisions.labels(tenant.name, "", Status.DEAD)
        for agent in tenant.agents:
            self.unrouted.labels(tenant.name, agent)
            for status in Status:
                self.decisions.labels(tenant.name, agent, status)

    def count(self, records: Iterable[Record]) -> None:
        for (tenant, agent, status, reason), number in Tally(
            (record.tenant, record.agent or "", record.status, record.reason) for record in records
        ).items():
            self.decisions.labels(tenant, agent, status).inc(number)
            if reason is Reason.UNROUTED:
                self.unrouted.labels(tenant, agent).inc(number)

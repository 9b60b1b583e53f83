"""Deletes data that is past a tenant's retention. It keeps waiting flows, and events that could still be repeated."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import msgspec

from airlock.adapters.decision_log import forgetting as log_forgetting
from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.adapters.store import (
    answers,
    examples,
    flows,
    forgetting,
    job_inputs,
    registry,
    review_desk,
    rules,
    spot_checks,
    submissions,
)
from airlock.adapters.store.database import Store
from airlock.adapters.store.examples import ExampleSet
from airlock.adapters.store.flows import FlowRow
from airlock.contract.learning import example_form
from airlock.contract.tenant import Tenant
from airlock.domain.clock import Clock, from_micros, midnight_before
from airlock.domain.flow import Json
from airlock.domain.grouping import grouped
from airlock.domain.record import Record
from airlock.domain.status import FINAL
from airlock.runtime.contract_cache import ContractCache

_SPOT_CHECKS_WAIT = timedelta(days=7)
_UPLOADS_WAIT = timedelta(days=1)


@dataclass(frozen=True)
class Retention:
    store: Store
    contract_cache: ContractCache
    log: DecisionLog
    clock: Clock
    remember: timedelta

    def sweep_the_store(self) -> None:
        now, by_time = self.clock(), defaultdict(list)
        with self.store.reading() as transaction:
            drawn = spot_checks.counts(transaction, self.contract_cache.revisions())
            learned = grouped(examples.sets(transaction), lambda each: each.tenant)
        for tenant in self.contract_cache.tenants():
            kept = tenant.retention
            by_time[max(self.remember, kept.store or self.remember)].append(tenant.name)
            if tenant.name in drawn:
                lapse = min(_SPOT_CHECKS_WAIT, kept.log or _SPOT_CHECKS_WAIT)
                self.store.sweep(partial(spot_checks.thin, tenant.name, now - lapse))
            if tenant.name in learned:
                self._sweep_examples(tenant, learned[tenant.name], now)
            if kept.store:
                self.store.sweep(partial(forgetting.old_audit, tenant.name, now - kept.store))
                logged_since = now - kept.log - timedelta(days=2) if kept.log else None
                self.store.sweep(partial(forgetting.old_verdicts, tenant.name, now - kept.store, logged_since))
        for remembered, tenants in by_time.items():
            with self.store.transaction() as transaction:
                job_inputs.let_go(transaction, tenants, now - remembered)
            self.store.sweep(partial(flows.forget, tenants, now - remembered))
        self.store.sweep(partial(job_inputs.forget, now - _UPLOADS_WAIT))
        self.store.sweep(answers.forget)
        self.store.sweep(partial(submissions.forget, now))
        with self.store.transaction() as transaction:
            review_desk.forget(transaction, now)

    def _sweep_examples(self, tenant: Tenant, stored: list[ExampleSet], now: datetime) -> None:
        """Also those of an agent that no longer learns, or whose text has been made private."""
        for each in stored:
            agent = tenant.agents.get(each.agent)
            if not (agent and agent.judgment and agent.judgment.learns and example_form(agent) == each.form):
                with self.store.transaction() as transaction:
                    each.drop(transaction)
        if tenant.retention.log:
            self.store.sweep(partial(examples.expire, tenant.name, now - tenant.retention.log))

    def sweep_the_log(self) -> None:
        """By whole days, so that ClickHouse rewrites a month's parts once a day and not at every sweep."""
        kept = {tenant.name: tenant.retention.log for tenant in self.contract_cache.tenants() if tenant.retention.log}
        if cutoffs := {name: midnight_before(self.clock() - span) for name, span in kept.items()}:
            log_forgetting.drop_old(self.log, cutoffs)
        for tenant in kept:
            self._sweep_rule_examples(tenant)

    def _sweep_rule_examples(self, tenant: str) -> None:
        """A rule's copy of a message goes with its record, without which no erasure could find it."""
        with self.store.reading() as transaction:
            quoted = rules.quoted_dfids(transaction, tenant)
        if gone := log_forgetting.missing(self.log, tenant, quoted):
            with self.store.transaction() as transaction:
                registry.lock(transaction, tenant)
                rules.forget_examples(transaction, tenant, gone)


def expired_record(dfid: str, flow_row: FlowRow, kept_for: timedelta | None, now: datetime) -> Record | None:
    """A record made from the store alone, for a repeated event whose real record the log has dropped."""
    if not (kept_for and flow_row.at and flow_row.status in FINAL and from_micros(flow_row.at) < now - kept_for):
        return None
    known = {name: getattr(flow_row, name) for name in ("tenant", "seq", "status", "reason", "decided_by")}
    known |= {"dfid": dfid, "at": from_micros(flow_row.at), "detail": "Its record is past the log's retention."}
    blank: Json = dict.fromkeys(
        ("agent", "event_id", "rule", "action", "params", "result", "event_type", "source", "raw")
    )
    blank |= dict.fromkeys(("model_calls", "tokens", "cost_usd", "revision"), 0)
    return msgspec.convert(blank | known | {"event": {}, "trail": [], "erased": True}, Record)

"""Forgets what each tenant no longer wants kept. Never a flow that waits, nor an event that could still be repeated."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import msgspec

from airlock.flow.clock import Clock, from_micros, midnight_before
from airlock.flow.flow import Json
from airlock.flow.record import Record
from airlock.flow.status import FINAL
from airlock.log import forgetting as log_forgetting
from airlock.log.decisions import DecisionLog
from airlock.runner.catalog import Catalog
from airlock.store import answers, flows, forgetting, spot_checks
from airlock.store.database import Store
from airlock.store.flows import Standing

_SPOT_CHECKS_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class Retention:
    store: Store
    catalog: Catalog
    log: DecisionLog
    clock: Clock
    remember: timedelta

    def sweep_the_store(self) -> None:
        now, by_time = self.clock(), defaultdict(list)
        with self.store.reading() as transaction:
            drawn = spot_checks.counts(transaction, self.catalog.revisions())
        for tenant in self.catalog.tenants():
            kept = tenant.retention
            by_time[max(self.remember, kept.store or self.remember)].append(tenant.name)
            if tenant.name in drawn:
                lapse = min(_SPOT_CHECKS_WAIT, kept.log or _SPOT_CHECKS_WAIT)
                self.store.sweep(partial(spot_checks.thin, tenant.name, now - lapse))
            if kept.store:
                self.store.sweep(partial(forgetting.old_audit, tenant.name, now - kept.store))
                logged_since = now - kept.log - timedelta(days=2) if kept.log else None
                self.store.sweep(partial(forgetting.old_verdicts, tenant.name, now - kept.store, logged_since))
        for remembered, tenants in by_time.items():
            self.store.sweep(partial(flows.forget, tenants, now - remembered))
        self.store.sweep(answers.forget)

    def sweep_the_log(self) -> None:
        """By whole days, so that ClickHouse rewrites a month's parts once a day and not at every sweep."""
        kept = {tenant.name: tenant.retention.log for tenant in self.catalog.tenants() if tenant.retention.log}
        if cutoffs := {name: midnight_before(self.clock() - span) for name, span in kept.items()}:
            log_forgetting.drop_old(self.log, cutoffs)


def stand_in(dfid: str, standing: Standing, kept_for: timedelta | None, now: datetime) -> Record | None:
    """What the store still knows of a flow that the log has dropped, for an event that is repeated after that."""
    if not (kept_for and standing.at and standing.status in FINAL and from_micros(standing.at) < now - kept_for):
        return None
    known = {name: getattr(standing, name) for name in ("tenant", "seq", "status", "reason", "decided_by")}
    known |= {"dfid": dfid, "at": from_micros(standing.at), "detail": "Its record is past the log's retention."}
    blank: Json = dict.fromkeys(
        ("agent", "event_id", "rule", "action", "params", "result", "event_type", "source", "raw")
    )
    blank |= dict.fromkeys(("model_calls", "tokens", "cost_usd", "revision"), 0)
    return msgspec.convert(blank | known | {"event": {}, "trail": [], "erased": True}, Record)

"""Takes the evaluations that are owed, one agent at a time, and acts on what they find."""

import threading
import time
from collections.abc import Sequence

import structlog

from airlock.contract.agent import Agent
from airlock.contract.monitors import Monitor
from airlock.flow.alert import Alert, Breach
from airlock.flow.clock import Clock
from airlock.flow.errors import Unavailable
from airlock.log.readings import Readings
from airlock.log.windows import Window
from airlock.monitor import curves, observations, urgency
from airlock.monitor.breaches import Breaches, sentence
from airlock.monitor.evaluation import Evaluation, evaluate
from airlock.runner.catalog import Catalog
from airlock.runner.metrics import Metrics
from airlock.store import alerts, breakers, watches, watermarks
from airlock.store.breakers import Breaker
from airlock.store.database import Store
from airlock.store.watches import AgentKey, Outcome, Watch

log = structlog.get_logger()


class Watcher:
    def __init__(self, store: Store, catalog: Catalog, readings: Readings, metrics: Metrics, clock: Clock) -> None:
        self._store = store
        self._catalog = catalog
        self._readings = readings
        self._metrics = metrics
        self._clock = clock
        self._breaches = Breaches(store, readings)
        self._in_hand: set[AgentKey] = set()
        self._choosing = threading.Lock()

    def catch_up(self, seconds: float) -> None:
        """Do what is quick, unless others are at it already."""
        deadline = time.monotonic() + seconds
        while not self._in_hand and time.monotonic() < deadline and self.take_turn(seconds):
            pass

    def take_turn(self, within: float | None = None, *, retrying: bool = True) -> bool:
        """Evaluate the agent that can least afford to wait. Returns whether that got anywhere.

        A repeated failure does not count, or a command would wait for ever on monitors that take turns to fail.
        """
        with self._choosing:
            with self._store.reading() as transaction:
                key = watches.most_urgent(transaction, self._clock(), list(self._in_hand), within, retrying=retrying)
            if key is None:
                return False
            self._in_hand.add(key)
        try:
            with self._store.transaction() as transaction:
                watch = watches.take(transaction, key, self._clock())
                breaker = breakers.of(transaction, key)
            has_failed_again = bool(watch and self._watch(watch, breaker).fault and watch.fault)
        finally:
            self._in_hand.discard(key)
        return not has_failed_again or self.take_turn(within, retrying=False)

    def _watch(self, watch: Watch, breaker: Breaker) -> Evaluation:
        started, agent, found = time.monotonic(), None, Evaluation()
        try:
            agent = self._catalog.tenant(watch.tenant).agents.get(watch.agent)
            if agent and breaker.state == "closed":
                found = evaluate(self._readings, agent, self._windows(watch, agent, breaker), watch.observations)
        except Unavailable as outage:
            found = Evaluation(fault=str(outage))
        seconds, monitors = time.monotonic() - started, agent.monitors if agent else ()
        if found.fault:
            log.warning("monitor.failed", tenant=watch.tenant, agent=watch.agent, error=found.fault)
        self._metrics.evaluations.labels("failed" if found.fault else "evaluated").inc()
        for monitor in monitors:
            if monitor.trips and monitor.name in found.crossed:
                self._trip(breaker, found, monitor.name)
        self._settle(watch, monitors, found, seconds)
        return found

    def _windows(self, watch: Watch, agent: Agent, breaker: Breaker) -> list[Window]:
        """A window ends at the newest decision, so that a monitor that is far behind still sees a drift.

        One that has to notice quiet ends as late as the log is known to be whole.
        """
        now, ends = self._clock(), {}
        if timed := [each.name for each in agent.monitors if observations.is_timed(each, watch.observations)]:
            with self._store.reading() as transaction:
                late = watermarks.behind(transaction, [watch.tenant], now).get((watch.tenant, watermarks.EVERY_AGENT))
            ends = dict.fromkeys(timed, max(watch.newest, late.since if late else now))
        return [
            Window(watch.tenant, agent.name, each, ends.get(each.name, watch.newest), breaker.since)
            for each in sorted(agent.monitors, key=lambda monitor: not monitor.trips)
        ]

    def _trip(self, seen: Breaker, found: Evaluation, name: str) -> None:
        breach, detail = self._breaches.of(*found.crossed[name]), sentence(*found.crossed[name])
        tripped = Breaker(tenant=seen.tenant, agent=seen.agent, state="open", detail=detail, **breach.breach())
        with self._store.transaction() as transaction:
            has_tripped = breakers.change(transaction, seen, tripped, self._clock())
        if has_tripped:
            about = {"monitor": name, "value": breach.value, "threshold": breach.threshold}
            log.warning("A breaker tripped", tenant=seen.tenant, agent=seen.agent, **about)

    def _settle(self, watch: Watch, monitors: Sequence[Monitor], found: Evaluation, seconds: float) -> None:
        key, now = (watch.tenant, watch.agent), self._clock()
        # An explanation takes queries, which are not to be made under a lock.
        _, likely = observations.follow(monitors, watch.observations, found, now)
        breaches = {name: self._breaches.of(*found.crossed[name]) for name in likely.keys() & found.crossed}
        with self._store.transaction() as transaction:
            kept, news = observations.follow(monitors, watches.locked_observations(transaction, key), found, now)
            for name, kind in news.items():
                detail = (
                    sentence(*found.crossed[name])
                    if name in found.crossed
                    else f"{name} is within its threshold again."
                )
                breach = breaches.get(name) or Breach(monitor=name, value=kept[name].value)
                alert = Alert(
                    kind=kind, at=now, tenant=watch.tenant, agent=watch.agent, detail=detail, **breach.breach()
                )
                alerts.sound(transaction, alert)
            again_at = now if found.is_partial else observations.next_look(monitors, kept, now)
            watches.settle(
                transaction,
                watch,
                Outcome(
                    kept,
                    curves.extended(monitors, watch.curves, kept),
                    found.fault,
                    seconds,
                    urgency.slack(monitors, kept),
                    again_at,
                ),
                now,
            )

"""From settings to running services: the one place where parts are wired together."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace
from functools import cached_property, partial

from clickhouse_connect.driver import Client
from sqlalchemy import URL

from airlock.alerting.courier import Courier
from airlock.alerting.lookout import Lookout
from airlock.bus.base import Bus
from airlock.bus.inprocess import InProcessBus
from airlock.checks.grants import Keyring
from airlock.console.operations import Operations
from airlock.contract.destinations import Destination
from airlock.contract.secrets import Address
from airlock.contract.urls import database_url
from airlock.control.access import Access
from airlock.control.breakers import Panel
from airlock.control.bulk import Bulk
from airlock.control.dead import DeadLetters
from airlock.control.erasure import Eraser
from airlock.control.retention import Retention
from airlock.control.revisions import Revisions
from airlock.executor.acting import Actor
from airlock.executor.clearance import Clearance
from airlock.executor.sender import Sender
from airlock.executor.stage import Executor
from airlock.executor.verification import Verifier
from airlock.facts.apis import Apis
from airlock.facts.databases import Databases
from airlock.facts.reader import Sources
from airlock.flow.clock import Clock, system_clock
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.status import Stage
from airlock.gate.stage import Gate
from airlock.intake.backlog import Backlog
from airlock.intake.formats.registry import Registries
from airlock.intake.rates import Rates
from airlock.intake.stage import Intake
from airlock.intake.translation import Translator
from airlock.learning.life import Life
from airlock.log import connection
from airlock.log import migrate as log_migrations
from airlock.log.decisions import DecisionLog
from airlock.log.readings import Readings
from airlock.models.library import Library
from airlock.monitor.heartbeat import Heartbeat
from airlock.monitor.stage import DriftMonitor
from airlock.monitor.watcher import Watcher
from airlock.proposer.stage import Proposer
from airlock.review.desk import Desk
from airlock.review.hindsight import Hindsight
from airlock.review.queue import ReviewQueue
from airlock.review.stakes import stakes_of
from airlock.router.stage import Router
from airlock.runner.catalog import Catalog
from airlock.runner.metrics import Metrics
from airlock.runner.runner import Runner
from airlock.runner.scrape import Scrape
from airlock.runner.service import Chore, Service
from airlock.settings import Settings
from airlock.state import State
from airlock.store import migrate as store_migrations
from airlock.store import waiting, watches, watermarks
from airlock.store.database import Store
from airlock.store.journal import Journal

CONSOLE = "console"
SERVICES = (*Stage, CONSOLE)
STORE_FILE = "store.db"


def refuse_unsafe_mix(settings: Settings, services: Collection[str]) -> None:
    """Refuse to serve a set of services that could not keep the guarantees with these settings."""
    if not settings.kafka and set(services) != set(SERVICES):
        raise UsageError("without Kafka all services share one process; name none, or set AIRLOCK_KAFKA")
    if not settings.clickhouse_url and (Stage.MONITOR in services) != (CONSOLE in services):
        raise UsageError(
            "the embedded log needs the monitor and the console in one process; "
            "serve both, or set AIRLOCK_CLICKHOUSE_URL"
        )


def store_url(settings: Settings) -> URL | None:
    """None for the file in the state folder."""
    try:
        url = database_url(settings.database_url) if settings.database_url else None
    except UsageError as error:
        raise UsageError(f"AIRLOCK_DATABASE_URL: {error}") from None
    if settings.kafka and (url is None or url.drivername == "sqlite"):
        raise UsageError("Kafka needs PostgreSQL as the store; set AIRLOCK_DATABASE_URL=postgresql://...")
    return url


def _destinations(settings: Settings) -> list[Destination]:
    if bool(settings.alert_webhook) != bool(secret := settings.alert_secret or ""):
        raise UsageError("alerts to a webhook are signed; set both AIRLOCK_ALERT_WEBHOOK and AIRLOCK_ALERT_SECRET")
    webhooks = [Destination("webhook", Address(url), Address(secret)) for url in filter(None, [settings.alert_webhook])]
    return webhooks + [Destination("slack", Address(url), Address("")) for url in filter(None, [settings.alert_slack])]


class App:
    """Nothing is opened until it is used. The exception is the store, which everything uses."""

    def __init__(self, settings: Settings, state: State | None = None, clock: Clock = system_clock) -> None:
        self.settings = settings
        self.state = state or State(settings.state)
        self.clock = clock
        self.is_embedded = not settings.kafka
        self._open = ExitStack()
        self._open.callback(self.state.unlock)
        url = store_url(settings)
        if self.is_embedded:
            self.lock_state()
        self.store = Store(url or URL.create("sqlite", database=str(self.state.path(STORE_FILE))))
        self._open.callback(self.store.close)
        self.log = DecisionLog(self._open_log)
        self._open.callback(self.log.close)
        self.metrics = Metrics()
        self.bus = self._bus()
        self.catalog = Catalog(self.store, self.metrics.declare, clock, settings.monitor_timeout)
        self.scrape = Scrape(self.metrics, self.store, self.bus, self.catalog, clock, settings.max_waiting)
        self.journal = Journal(self.store, clock, settings.lease, partial(stakes_of, self.catalog))
        self.runner = Runner(self.bus, self.journal, self.metrics)
        limits = Backlog(self.store, self.catalog, settings.max_waiting), Rates(self.catalog, clock)
        translator = Translator(self.catalog, Registries(self._open.enter_context(closing(Apis()))))
        self.intake = Intake(self.store, self.catalog, *limits, translator, self.metrics, clock)
        shared = self.store, self.catalog, self.journal, clock
        self.operations = Operations(
            store=self.store,
            log=self.log,
            bus=self.bus,
            catalog=self.catalog,
            intake=self.intake,
            queue=ReviewQueue(self.store, self.catalog, clock),
            desk=Desk(*shared),
            hindsight=Hindsight(self.log, *shared),
            access=Access(self.store, clock),
            eraser=Eraser(self.store, self.log, clock),
            panel=Panel(*shared),
            bulk=Bulk(*shared),
            registry=Revisions(self.store, self.catalog, clock),
            dead_letters=DeadLetters(self.store, self.journal, clock),
            life=Life(self.store, self.log, self.catalog, clock),
            runner=self.runner,
            clock=clock,
            is_embedded=self.is_embedded,
        )

    @asynccontextmanager
    async def running(self, stages: Collection[Stage], *, serve: bool) -> AsyncIterator[Operations]:
        try:
            self.metrics.stages = stages
            services = [replace(s, chores=[*s.chores, *self._beside(s.stage)]) for s in map(self.service, stages)]
            await asyncio.to_thread(self._prepare_store)
            await self.runner.start(services, serve=serve)
            yield self.operations
        finally:
            await self.close()

    async def migrate(self) -> list[str]:
        """Create or upgrade tables and topics, and name the topics that are new."""
        await asyncio.to_thread(store_migrations.migrate, self.store)
        if url := self.settings.clickhouse_url:
            client = await asyncio.to_thread(connection.server, url)
            await asyncio.to_thread(log_migrations.migrate, client)
        elif self.is_embedded:
            await asyncio.to_thread(self.log.open)
        return await self.bus.provide(self.catalog.revisions(fresh=True))

    async def close(self) -> None:
        await self.runner.stop()
        self._open.close()

    def lock_state(self) -> None:
        if not self.state.try_lock():
            raise AirlockError(f"another airlock process is using {self.state.folder}")

    def service(self, stage: Stage) -> Service:
        store, catalog, clock, settings = self.store, self.catalog, self.clock, self.settings
        match stage:
            case Stage.INTAKE:
                return self.intake.service()
            case Stage.ROUTER:
                return Router(catalog, self._sources, clock).service()
            case Stage.PROPOSER:
                library = Library(self.state.folder / "models")
                return Proposer(store, catalog, self._sources, library, self.metrics, clock).service()
            case Stage.GATE:
                return Gate(store, catalog, self._sources, self._keyring, clock).service()
            case Stage.EXECUTOR:
                sources, keyring = self._sources, self._keyring
                actor = Actor(catalog, self._open.enter_context(closing(Databases(writable=True))), clock)
                verifier = Verifier(catalog, sources, clock)
                sender = Sender(Clearance(store, catalog, sources, keyring, clock), verifier, self.bus)
                return Executor(
                    store, catalog, sources, actor, sender, verifier, keyring, clock, settings.lease
                ).service()
            case Stage.MONITOR:
                watcher = Watcher(store, catalog, Readings(self.log), self.metrics, clock)
                heartbeat = Heartbeat(store, catalog, self.log, self.bus, clock, settings.monitor_timeout)
                parts = watcher, heartbeat, self.metrics
                return DriftMonitor(store, catalog, self.log, *parts, clock).service()

    def _beside(self, stage: Stage) -> list[Chore]:
        """Two services look out, so that either can tell when the other is gone. The executor has the secrets."""
        lookout = Lookout(self.store, self.catalog, self.clock)
        chores = [Chore(2, lookout.expect_heartbeats, only_when_serving=True), Chore(2, lookout.look, is_carried=True)]
        if stage is Stage.EXECUTOR:
            courier = Courier(self.store, self.journal, self.catalog, _destinations(self.settings), self.clock)
            return [*chores, Chore(1, courier.take_turn, is_carried=True)]
        if stage is Stage.MONITOR:
            retention = Retention(self.store, self.catalog, self.log, self.clock, self.settings.remember)
            return [
                *chores,
                Chore(60, retention.sweep_the_store),
                Chore(3_600, retention.sweep_the_log),
                Chore(60, self.operations.life.reconsider_all),
                Chore(5, self.operations.life.reconsider_workflows),
                Chore(5, self.operations.queue.tell_of_overruns),
            ]
        return []

    def _prepare_store(self) -> None:
        # In a cluster only `migrate` changes tables, so that replicas of two releases do not fight over them.
        (store_migrations.migrate if self.is_embedded else store_migrations.require_migrated)(self.store)
        if self.is_embedded:
            with self.store.transaction() as transaction:
                watermarks.expect(transaction, [], self.clock())  # while nothing ran, nothing was missed
                if not self.settings.database_url:
                    waiting.end_leases(transaction, self.clock())
                    watches.end_leases(transaction)

    def _open_log(self) -> Client:
        if url := self.settings.clickhouse_url:
            client = connection.server(url)
            (log_migrations.migrate if self.is_embedded else log_migrations.require_migrated)(client)
            return client
        self.lock_state()
        client = connection.embedded(self.state.path("log"))
        log_migrations.migrate(client)
        return client

    def _bus(self) -> Bus:
        if not self.settings.kafka:
            return InProcessBus(self.state.folder / "topics")
        from airlock.bus.kafka.bus import KafkaBus  # half a second that an embedded run need not pay

        return KafkaBus(
            self.settings.kafka, self.settings.topic_prefix, self.settings.partitions, self.settings.replicas
        )

    @cached_property
    def _keyring(self) -> Keyring:
        if keys := (self.settings.grant_keys or "").replace(",", " ").split():
            return Keyring(keys)
        if not self.is_embedded:
            raise UsageError("in a cluster the gate and the executor need a shared secret in AIRLOCK_GRANT_KEYS")
        return Keyring([self.state.key("grant")])

    @cached_property
    def _sources(self) -> Sources:
        return self._open.enter_context(closing(Sources()))

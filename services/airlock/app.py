"""From settings to running services: the one place where parts are wired together."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager, closing
from functools import cached_property

from clickhouse_connect.driver import Client
from sqlalchemy import URL

from airlock.bus.base import Bus
from airlock.bus.inprocess import InProcessBus
from airlock.checks.grants import Keyring
from airlock.console.operations import Operations
from airlock.contract.urls import database_url
from airlock.executor.acting import Actor
from airlock.executor.clearance import Clearance
from airlock.executor.sender import Sender
from airlock.executor.stage import Executor
from airlock.executor.verification import Verifier
from airlock.facts.databases import Databases
from airlock.facts.reader import Sources
from airlock.flow.clock import Clock, system_clock
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.status import Stage
from airlock.gate.stage import Gate
from airlock.intake.backlog import Backlog
from airlock.intake.stage import Intake
from airlock.log import connection
from airlock.log import migrate as log_migrations
from airlock.log.decisions import DecisionLog
from airlock.models.library import Library
from airlock.monitor.stage import DriftMonitor
from airlock.proposer.stage import Proposer
from airlock.review.desk import Desk
from airlock.router.stage import Router
from airlock.runner.catalog import Catalog
from airlock.runner.metrics import Metrics
from airlock.runner.runner import Runner
from airlock.runner.service import Service
from airlock.settings import Settings
from airlock.state import State
from airlock.store import migrate as store_migrations
from airlock.store import waiting
from airlock.store.database import Store
from airlock.store.journal import Journal

CONSOLE = "console"
SERVICES = (*Stage, CONSOLE)


def refuse_unsafe_mix(settings: Settings, services: Collection[str]) -> None:
    """Refuse to serve a set of services that could not keep the guarantees with these settings."""
    if not settings.kafka and set(services) != set(SERVICES):
        raise UsageError("without Kafka all services share one process; name none, or set AIRLOCK_KAFKA")
    if not settings.clickhouse_url and (Stage.MONITOR in services) != (CONSOLE in services):
        raise UsageError(
            "the embedded log needs the monitor and the console in one process; "
            "serve both, or set AIRLOCK_CLICKHOUSE_URL"
        )


class App:
    """Nothing is opened until it is used. The exception is the store, which everything uses."""

    def __init__(self, settings: Settings, state: State | None = None, clock: Clock = system_clock) -> None:
        self.settings = settings
        self.state = state or State(settings.state)
        self.clock = clock
        self.is_embedded = not settings.kafka
        self._open = ExitStack()
        self._open.callback(self.state.unlock)
        self.store = Store(self._store_url())
        self._open.callback(self.store.close)
        self.log = DecisionLog(self._open_log)
        self._open.callback(self.log.close)
        self.metrics = Metrics()
        self.bus = self._bus()
        self.catalog = Catalog(self.store, self.metrics.declare)
        self.journal = Journal(self.store, clock, settings.lease)
        self.runner = Runner(self.bus, self.journal, self.metrics)
        self.intake = Intake(self.store, self.catalog, Backlog(self.store, self.catalog, settings.max_waiting), clock)
        desk = Desk(self.store, self.catalog, self.journal, clock)
        self.operations = Operations(
            self.store, self.log, self.bus, self.catalog, self.intake, desk, self.runner, clock, self.is_embedded
        )

    @asynccontextmanager
    async def running(self, stages: Collection[Stage], *, serve: bool) -> AsyncIterator[Operations]:
        try:
            services = [self.service(stage) for stage in stages]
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
                return Proposer(store, catalog, self._sources, Library(self.state.folder / "models"), clock).service()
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
                return DriftMonitor(store, catalog, self.log, clock, settings.remember).service()

    def _store_url(self) -> URL:
        try:
            url = database_url(self.settings.database_url) if self.settings.database_url else None
        except UsageError as error:
            raise UsageError(f"AIRLOCK_DATABASE_URL: {error}") from None
        if not self.is_embedded and (url is None or url.drivername == "sqlite"):
            raise UsageError("Kafka needs PostgreSQL as the store; set AIRLOCK_DATABASE_URL=postgresql://...")
        if self.is_embedded:
            self.lock_state()
        return url or URL.create("sqlite", database=str(self.state.path("store.db")))

    def _prepare_store(self) -> None:
        # In a cluster only `migrate` changes tables, so that replicas of two releases do not fight over them.
        (store_migrations.migrate if self.is_embedded else store_migrations.require_migrated)(self.store)
        if not self.settings.database_url:
            with self.store.transaction() as transaction:
                waiting.end_leases(transaction, self.clock())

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

        return KafkaBus(self.settings.kafka, self.settings.topic_prefix, self.settings.partitions)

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

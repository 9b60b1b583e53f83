"""The one place that commits a batch, and what it does when something is down or fails."""

import asyncio
import logging
import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar
from uuid import uuid4

import structlog

from airlock.adapters.bus.base import Bus, PartlySent
from airlock.adapters.store.batch_claims import BatchClaim
from airlock.adapters.store.holds import Failure
from airlock.adapters.store.journal import BatchResult, Dispatch, Journal
from airlock.adapters.store.waiting import Lease
from airlock.domain.alert import Alert
from airlock.domain.backoff import Backoff
from airlock.domain.errors import InternalError, Unavailable, without_data
from airlock.domain.flow import Flow
from airlock.domain.message import Channel, Message
from airlock.domain.record import Record
from airlock.domain.snapshot import Snapshot
from airlock.domain.status import Stage, Status
from airlock.domain.steps import Defer, Done, Queue, Step, Wait
from airlock.domain.tracing import TRACEPARENT
from airlock.runtime.cohorts import SharedCommits, SharedThreads
from airlock.runtime.following import Followers, keyed_events
from airlock.runtime.health import Health
from airlock.runtime.isolation import is_outage, isolating
from airlock.runtime.metrics import Metrics
from airlock.runtime.service import Claiming, Handle, PartResult

log = structlog.get_logger()

_T = TypeVar("_T")
_OUTAGE = Backoff(first=0.1, longest=10)


class Checkpointer:
    """Commits the batches of one consumer or poller."""

    def __init__(
        self,
        name: str,
        stage: Stage,
        bus: Bus,
        journal: Journal,
        metrics: Metrics,
        health: Health,
        giving_up: asyncio.Event,
        threads: Executor | None = None,
    ) -> None:
        """An outage is waited out until `giving_up` is set. From then on it is raised."""
        self._name = name
        self._stage = stage
        self._bus = bus
        self._journal = journal
        self._metrics = metrics
        self._health = health
        self._giving_up = giving_up
        self._threads = threads
        self._calls = SharedThreads(threads)
        self._claims = SharedCommits(threads, self._claim)
        self._records = SharedCommits(threads, partial(journal.record_each, stage))
        self._sends = SharedCommits(threads, journal.sent_each)

    def beat(self) -> None:
        self._health.beat(self._name)

    async def process(self, handle: Handle, messages: list[Message]) -> bool:
        """Handle the messages and commit their next steps, or hold them.

        Returns whether pollers now have more to do.
        """
        records = [message for message in messages if message.body is not None]
        self._metrics.messages.labels(self._stage).inc(len(records))
        self._metrics.tombstones.labels(self._stage).inc(len(messages) - len(records))
        made_work: list[bool] = []

        tenants = {event.tenant for event in keyed_events(records)}
        followers = Followers(records, await self.blocking(self._journal.events_put_off, tenants) if tenants else {})

        async def attempt(part: list[Message]) -> None:
            if not (free := followers.free(part)):
                return
            try:
                result = await self.decide(partial(handle, free))
                while True:
                    await self.commit(result)
                    made_work.append(_makes_work(result.steps))
                    if not isinstance(result, PartResult):
                        return
                    result = await self.decide(result.rest)
            except Exception:
                if len(part) == 1:
                    followers.note_failure(part[0])
                raise

        if failures := [Failure(*each) for each in await isolating(attempt, records)]:
            await self.report(failures)
        if followers.found:
            by_message = {id(failure.message): failure for failure in (*followers.found, *failures)}
            failures = [by_message[id(record)] for record in records if id(record) in by_message]
        # The fault may be in the very code that holds a flow. Keeping its bytes needs none of that.
        if unheld := await isolating(partial(self._store_and_send, self._journal.hold), failures):
            await self._keep_bytes([failure for failure, _ in unheld])
        return bool(failures) or any(made_work)

    async def decide(self, stage: Callable[[], BatchResult | Claiming]) -> BatchResult:
        """Run the stage. After an outage it starts again, so that no claim rests on facts read before the outage."""
        return await self._retrying(partial(self._decide, stage))

    async def _decide(self, stage: Callable[[], BatchResult | Claiming]) -> BatchResult:
        """A claim is stored, then published, and only then acted on. Its row ends with the commit of the outcome."""
        if isinstance(asked := await self._calls.run(stage), BatchResult):
            return asked
        acted = Lease(uuid4().hex, {})
        with self._journal.renewing(acted.owner, acted.rows):
            try:
                while isinstance(asked, Claiming):
                    tenants = [flow.tenant for flow in asked.request.granted]
                    lease, refused = await self._claims.store((asked.request, acted.owner), tenants)
                    acted.rows.update(lease.rows)
                    await self._publish_claims(claimed := [message.flow() for message in lease.messages()])
                    asked = await self._calls.run(partial(asked.then, claimed, refused))
            except Exception:
                # A worker resumes these claims. Most of them are only neighbours of the flow that failed.
                released = Lease(acted.owner, dict(acted.rows))
                acted.rows.clear()
                await self._in_thread(self._journal.release, released)
                raise
        return replace(asked, lease=acted if acted.rows else None)

    def _claim(self, asked: list[tuple[BatchClaim, str]]) -> list[tuple[Lease, list[Step]]]:
        return self._journal.claim(asked)

    async def resuming(self, claimed: list[Flow]) -> None:
        """Call before resuming claims, since their first executor may have stopped before it published them."""
        await self._retrying(partial(self._publish_claims, claimed))

    async def _publish_claims(self, claimed: list[Flow]) -> None:
        now = self._journal.clock()
        await self._bus.send(self._journal.copies(Snapshot(flow, now, Queue.CLAIM, now) for flow in claimed))

    async def hold_rows(self, lease: Lease, errors: Mapping[int, Exception]) -> None:
        """Hold the flows of leased rows. A row that cannot even be held is tried again when its lease runs out."""
        await self.report([Failure(lease.rows[row][0], error) for row, error in errors.items()])
        await isolating(
            lambda rows: self._store_and_send(self._journal.hold_rows, lease.owner, {row: errors[row] for row in rows}),
            list(errors),
        )

    async def report(self, failures: Sequence[Failure]) -> None:
        """One alert and one traceback for each tenant and kind of error, however many flows meet it."""
        now, kinds = self._journal.clock(), dict[tuple[str, str], tuple[Alert, Failure]]()
        for failure in failures:
            (self._metrics.unreadable if failure.is_junk else self._metrics.errors).labels(self._stage).inc()
            alert = failure.alert(self._stage, now)
            kinds.setdefault((alert.tenant, alert.detail), (alert, failure))
        for alert, (_, error) in kinds.values():
            where = "".join(traceback.format_tb(error.__traceback__))
            log.error("stage.failed", stage=self._stage, tenant=alert.tenant, error=without_data(error), at=where)
            await self.alert_once(alert, alert.detail)

    async def alert_once(self, alert: Alert, subject: str) -> None:
        with suppress(InternalError):  # the work must be kept even if the alert cannot be
            await self.blocking(self._journal.alert_once, alert, subject)

    async def _keep_bytes(self, failures: list[Failure]) -> None:
        try:
            await self._store_and_send(self._journal.hold, failures, True)
        except InternalError as error:
            # The store refuses everything. The batch stays on its topic, and the service says that it is not ready.
            self._health.outages[f"{self._name}.store"] = str(error)
            raise

    async def _store_and_send(self, store: Callable[..., Dispatch], *arguments: object) -> None:
        await self._send_stored(await self.blocking(store, self._stage, *arguments))

    async def _send_stored(self, dispatch: Dispatch) -> None:
        self._health.outages.pop(f"{self._name}.store", None)
        self.log_records(dispatch.records)
        await self.deliver(dispatch)

    async def commit(self, result: BatchResult) -> None:
        """First the store, then the bus, then the outbox row. Only after all three may an offset be committed."""
        if result.only_forwards:
            await self.deliver(self._journal.record(self._stage, result))
        else:
            tenants = [flow.tenant for step in result.steps for flow in _flows_of(step)]
            await self._send_stored(await self._retrying(partial(self._records.store, result, tenants)))

    def log_records(self, stored: list[Record]) -> None:
        """Count and log stored records. Events and models' words are never logged; the DFID leads to them."""
        self._metrics.count(stored)
        is_verbose = log.is_enabled_for(logging.DEBUG)
        for r in stored if log.is_enabled_for(logging.INFO) else ():
            if is_verbose or r.status is not Status.EXECUTED:
                trace = {TRACEPARENT: r.traceparent} if r.traceparent else {}
                log.info(
                    f"flow.{r.status}", dfid=r.dfid, tenant=r.tenant, agent=r.agent, reason=r.reason, seq=r.seq, **trace
                )

    async def deliver(self, dispatch: Dispatch) -> None:
        """Snapshots go first, so that recovery never finds a record without the flows that it leads to."""
        snapshots = [message for message in dispatch.messages if message.channel is Channel.RECOVERY]
        others = [message for message in dispatch.messages if message.channel is not Channel.RECOVERY]
        refused = await self._send(snapshots) + await self._send(others)
        if dispatch.outbox or refused:
            tenants = [message.tenant for message in others]
            await self._retrying(partial(self._sends.store, (dispatch.outbox, refused), tenants))

    async def _send(self, messages: list[Message]) -> list[Message]:
        """Send again only what has not arrived. Returns the messages that the bus refuses for a lasting reason."""
        refused: dict[str, list[Message]] = defaultdict(list)

        async def attempt() -> None:
            nonlocal messages
            try:
                await self._bus.send(messages)
            except PartlySent as failure:
                for cause, some in failure.refused.items():
                    refused[cause] += some
                if messages := failure.unsent:
                    raise

        if messages:
            await self._retrying(attempt)
        for cause, some in refused.items():
            log.error("topic.refused", loop=self._name, error=cause)
            tenant = some[0].tenant if some[0].channel is Channel.DECISIONS else ""
            detail = f"{cause}. The messages wait in the outbox."
            await self.alert_once(
                Alert(kind="topic.refused", at=self._journal.clock(), tenant=tenant, detail=detail), cause
            )
        return [message for some in refused.values() for message in some]

    async def blocking(self, function: Callable[..., _T], *arguments: object) -> _T:
        return await self._retrying(partial(self._in_thread, function, *arguments))

    async def _in_thread(self, function: Callable[..., _T], *arguments: object) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def _retrying(self, attempt: Callable[[], Awaitable[_T]]) -> _T:
        failures = 0
        while True:
            try:
                answer = await attempt()
            except Unavailable as outage:
                if self._giving_up.is_set() or not is_outage(outage):
                    raise
                log.warning("waiting", loop=self._name, error=str(outage))
                self._metrics.retries.labels(self._stage).inc()
                self._health.outages[self._name] = str(outage)
                self.beat()
                failures += 1
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._giving_up.wait(), _OUTAGE.jittered(failures))
            else:
                self._health.outages.pop(self._name, None)
                self.beat()
                return answer


def _flows_of(step: Step) -> tuple[Flow, ...]:
    return (step.flow, *step.children) if isinstance(step, Done | Wait) else (step.flow,)


def _makes_work(steps: Sequence[Step]) -> bool:
    return any(type(s) in (Wait, Defer) or s.flow.parent or (type(s) is Done and s.children) for s in steps)

"""Slow actions leave the partition. A worker claims each as it is about to send it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import structlog

from airlock.bus.base import Bus
from airlock.caution import Down
from airlock.contract.runs import Send
from airlock.executor import verification
from airlock.executor.clearance import Clearance, Cleared, Ticket
from airlock.executor.conclusions import conclude, unavailable, unknown_outcome
from airlock.executor.targets.functions import Functions
from airlock.executor.targets.lanes import Lane
from airlock.executor.targets.results import Result
from airlock.executor.targets.topics import Topics
from airlock.executor.verification import Verifier
from airlock.flow.alert import Alert
from airlock.flow.claim import Target
from airlock.flow.errors import Unavailable, first_line
from airlock.flow.flow import Flow
from airlock.flow.status import Reason
from airlock.flow.steps import Defer, Queue, Step, Stop
from airlock.runner.catalog import Case
from airlock.runner.gathering import Gathering
from airlock.runner.service import Job, SlowWorker
from airlock.store import alerts

if TYPE_CHECKING:
    from airlock.executor.targets.web import Web

log = structlog.get_logger()

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_FINISH_WITHIN = 15
_TENANTS_AT_ONCE = 32


def target_of(case: Case) -> Target | None:
    """Where the flow's action goes, if it is a slow one."""
    action = case.agent.actions.get(case.flow.proposal.action) if case.flow.proposal else None
    return action.run.target if action and isinstance(action.run, Send) and case.agent.mode != "shadow" else None


class Sender:
    def __init__(self, clearance: Clearance, verifier: Verifier, bus: Bus) -> None:
        self._store, self._catalog, self._clock = clearance.store, clearance.catalog, clearance.clock
        self._clearance = clearance
        # Both read facts, so each tenant has batches of its own, on threads that the consumers do not need.
        self._threads = ThreadPoolExecutor(_TENANTS_AT_ONCE, "sender")
        self._clearing = defaultdict[str, Gathering[Ticket, Cleared]](lambda: self._batched(clearance.clear))
        self._verifying = defaultdict[str, Gathering[Step, Step]](lambda: self._batched(verifier.verify))
        self._functions = Functions()
        self._topics = Topics(bus)
        self._lanes: dict[tuple[str, str, str, int], Lane] = {}
        self._is_draining = False

    def worker(self) -> SlowWorker:
        return SlowWorker(Queue.ACTION, self._capacity, self._prepare, self._close, self._drain, _FINISH_WITHIN)

    def _batched(self, serve: Callable[[list[_In]], Sequence[_Out]]) -> Gathering[_In, _Out]:
        return Gathering(lambda batch: asyncio.get_running_loop().run_in_executor(self._threads, serve, batch), 0.01)

    def _capacity(self, line: str) -> int:
        """Enough to keep an action's target busy while finished flows are committed and new ones leased."""
        tenant, name, action = line.split("/", 2)
        try:
            agent = self._catalog.tenant(tenant).agents.get(name)
        except Unavailable:  # its flows wait, and other tenants' need not
            return 0
        run = agent.actions[action].run if agent and action in agent.actions else None
        return max(3 * run.target.concurrency if isinstance(run, Send) else 0, 100)

    def _prepare(self, flows: list[Flow], owner: str) -> dict[str, Step | Job]:
        cases, misfits = self._catalog.cases(flow for flow in flows if not flow.claim)
        plans: dict[str, Step | Job] = {step.flow.dfid: step for step in misfits}
        for case in cases:
            target, flow = target_of(case), case.flow
            plans[flow.dfid] = (
                partial(self._attend, Ticket(flow, target, owner)) if target else Defer(flow, at_once=True)
            )
        for flow in flows:
            if flow.claim and flow.claim.target and flow.claim.target.idempotent:
                plans[flow.dfid] = partial(self._attend, Ticket(flow, flow.claim.target, owner))
            elif flow.claim:
                plans[flow.dfid] = unknown_outcome(flow, "its executor stopped after claiming it")
        return plans

    async def _attend(self, ticket: Ticket) -> Step | None:
        flow, target, _ = ticket
        key = (flow.tenant, target.kind, target.address, target.concurrency)
        lane = self._lanes[key] = self._lanes.get(key) or Lane(target.concurrency)
        try:
            async with lane.turn():
                if self._is_draining:
                    return (
                        unavailable(flow, "its executor is stopping", 0, self._clock())
                        if flow.claim
                        else Defer(flow, at_once=True)
                    )
                if not isinstance(cleared := await self._clear(ticket), Flow):
                    return cleared
                step = await self._try(lane, cleared, may_have_acted=flow.claim is not None)
        except Down as down:
            step = unavailable(flow, str(down), down.seconds, self._clock())
        if (
            isinstance(step, Stop)
            and step.refusal.reason is Reason.TARGET_UNAVAILABLE
            and (flow.hold.count if flow.hold else 0) >= step.quiet_tries
        ):
            await self._alert(lane, step)
        return await self._verified(step) if verification.is_due(step) else step

    async def _clear(self, ticket: Ticket) -> Cleared:
        try:
            return await self._clearing[ticket.flow.tenant].ask(ticket)
        except Unavailable:
            raise
        except Exception:  # it may be a neighbour's fault, so each is tried alone
            return await self._batched(self._clearance.clear).ask(ticket)

    async def _try(self, lane: Lane, flow: Flow, *, may_have_acted: bool) -> Step:
        """No error may leave here: the runner knows only the flow from before its claim."""
        try:
            started = time.monotonic()
            result = await self._send(flow)
            result = lane.learn(result, started, self._clock(), flow.hold.since if flow.hold else None)
            return conclude(flow, result, self._clock(), may_have_acted=may_have_acted)
        except Exception as error:
            log.error("send.failed", dfid=flow.dfid, error=type(error).__name__)
            return unknown_outcome(flow, f"the executor failed with {type(error).__name__}")

    async def _verified(self, step: Step) -> Step:
        try:
            return await self._verifying[step.flow.tenant].ask(step)
        except Exception as error:
            return verification.put_off(step, first_line(error))

    async def _send(self, flow: Flow) -> Result:
        assert flow.claim
        assert flow.claim.target
        target, request = flow.claim.target, flow.claim.request
        if request:
            connection = self._catalog.compiled(flow.tenant).connections.get(target.address)
            return await self._web.call(flow, target, request, connection)
        if target.kind == "webhook":
            return await self._web.webhook(flow, target)
        return await (self._topics.publish if target.kind == "topic" else self._functions.call)(flow, target)

    async def _alert(self, lane: Lane, held: Stop) -> None:
        """Once an outage, not for each flow."""
        if not lane.is_alerted:
            lane.is_alerted, flow, detail = True, held.flow, held.refusal.detail
            log.warning("target.unavailable", tenant=flow.tenant, agent=flow.agent, dfid=flow.dfid)
            alert = Alert(
                kind="target.unavailable",
                at=self._clock(),
                tenant=flow.tenant,
                agent=flow.agent,
                detail=detail,
            )
            with suppress(Unavailable):
                await asyncio.to_thread(alerts.sound_alone, self._store, alert)

    @cached_property
    def _web(self) -> "Web":
        from airlock.executor.targets.web import Web  # aiohttp takes a fifth of a second to import

        return Web()

    def _drain(self) -> None:
        """A call that is cut off has an unknown outcome, so none is begun that might be."""
        self._is_draining = True

    async def _close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if "_web" in vars(self):
            await self._web.close()

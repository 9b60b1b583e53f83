"""Verify, claim, act, and say what came of it."""

import time
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from uuid import uuid4

from msgspec.structs import replace

from airlock.checks.grants import Keyring
from airlock.executor.acting import Actor
from airlock.executor.preparation import prepare
from airlock.executor.sender import Sender, target_of
from airlock.executor.verification import Verifier
from airlock.executor.waves import Waves
from airlock.facts.reader import FactReader, Sources
from airlock.flow.clock import Clock
from airlock.flow.flow import Flow, latest_copies
from airlock.flow.message import Channel, Message
from airlock.flow.status import Reason, Refusal, Stage
from airlock.flow.steps import Defer, Queue, Step, Stop, Wait
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Chore, Service, Worker
from airlock.store import breakers, caps, claims, waiting
from airlock.store.database import Store
from airlock.store.journal import Result
from airlock.store.waiting import Lease

_RESUMED_AT_ONCE = 20
_WAVES_FOR = 3
_CAPS_KEPT_FOR = timedelta(days=1)


@dataclass(frozen=True)
class Executor:
    store: Store
    catalog: Catalog
    sources: Sources
    actor: Actor
    sender: Sender
    verifier: Verifier
    keyring: Keyring
    clock: Clock
    lease: timedelta

    def service(self) -> Service:
        workers = Worker(Queue.CLAIM, _RESUMED_AT_ONCE, self._resume), self.sender.worker()
        return Service(Stage.EXECUTOR, self._handle, workers, [Chore(600, self._forget_old_caps)])

    def _handle(self, messages: list[Message]) -> Result:
        # A claim is the executor's own note. One that comes in a message is nobody's.
        flows = (replace(flow, claim=None) if flow.claim else flow for flow in map(Message.flow, messages))
        cases, misfits = self.catalog.cases(flows)
        cases, ungranted = self._granted(cases)
        cases, unwatched = self.catalog.watched(cases)
        now, quick = self.clock(), [case for case in cases if not target_of(case)]
        result = self._run(quick)
        slow = [Wait(case.flow, Queue.ACTION, now) for case in cases if target_of(case)]
        return Result([*misfits, *ungranted, *unwatched, *slow, *result.steps], result.lease)

    def _granted(self, cases: list[Case]) -> tuple[list[Case], list[Step]]:
        """Verify before copies are weeded out, so that a forged copy cannot push a real one aside."""
        faults = [(case, self.keyring.fault(case.flow)) for case in cases]
        latest = latest_copies(case.flow for case, fault in faults if not fault)
        return [case for case in cases if latest.get(case.flow.dfid) is case.flow], [
            Stop(case.flow, Refusal(Reason.CONTRACT_VIOLATION, f"It was not executed: {fault}."))
            for case, fault in faults
            if case.flow.dfid not in latest
        ]

    def _run(self, cases: list[Case]) -> Result:
        owner, started, queue = uuid4().hex, time.monotonic(), Waves(cases)
        steps: list[Step] = []
        rows: dict[int, list[Message]] = {}
        while queue.waiting and time.monotonic() - started < _WAVES_FOR:
            with FactReader(self.sources) as facts:
                facts.look_ahead(look := partial(prepare, facts=facts, now=self.clock()), queue.waiting)
                prepared = queue.next_wave(look)
            steps += (each for each in prepared if not isinstance(each, Flow))
            if wanted := [each for each in prepared if isinstance(each, Flow)]:
                lease, refused = self._claim(wanted, owner)
                rows |= lease.rows
                steps += refused + self.verifier.verify(self.actor.act([each.flow() for each in lease.messages()]))
        steps += [Defer(case.flow, at_once=True) for case in queue.waiting]
        return Result(steps, Lease(owner, rows) if rows else None)

    def _claim(self, wanted: list[Flow], owner: str) -> tuple[Lease, list[Step]]:
        with self.store.transaction() as transaction:
            claimed, refused = claims.claim(transaction, wanted, now := self.clock())
            if not claimed:
                return Lease(owner, {}), refused
            messages = [Message(Channel.EXECUTOR, flow.tenant, flow.dfid, flow) for flow in claimed]
            return waiting.keep(transaction, Queue.CLAIM, messages, now, now + self.lease, owner), refused

    def _resume(self, flows: list[Flow]) -> list[Step]:
        """A claim is finished as it stands only while its grant would still get one. The rest go back to the gate."""
        now = self.clock()
        with self.store.reading() as transaction:
            stopped = breakers.refusals(transaction, ((flow.tenant, flow.agent) for flow in flows), lock=False)
        in_time = [flow for flow in flows if flow.grant and now <= flow.grant.expires_at]
        may_act = {flow.dfid for flow in in_time if (flow.tenant, flow.agent) not in stopped}
        return self.verifier.verify(self.actor.resume(flows, may_act))

    def _forget_old_caps(self) -> None:
        for tenant in self.catalog.tenants():
            actions = (action for agent in tenant.agents.values() for action in agent.actions.values())
            longest = max([_CAPS_KEPT_FOR, *(cap.per for action in actions for cap in action.caps)])
            self.store.sweep(partial(caps.forget, tenant.name, self.clock() - longest))

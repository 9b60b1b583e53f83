"""Verify, claim, act, and say what came of it."""

import time
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from uuid import uuid4

from airlock.checks.grants import Keyring
from airlock.executor.acting import Actor
from airlock.executor.preparation import prepare
from airlock.executor.waves import Waves
from airlock.facts.reader import FactReader, Sources
from airlock.flow.clock import Clock
from airlock.flow.flow import Flow, latest_copies
from airlock.flow.message import Message
from airlock.flow.status import Reason, Refusal, Stage
from airlock.flow.steps import Defer, Queue, Step, Stop
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, Worker
from airlock.store import breakers, claims
from airlock.store.database import Store
from airlock.store.journal import Result
from airlock.store.waiting import Lease

_RESUMED_AT_ONCE = 20
_WAVES_FOR = 3


@dataclass(frozen=True)
class Executor:
    store: Store
    catalog: Catalog
    sources: Sources
    actor: Actor
    keyring: Keyring
    clock: Clock
    lease: timedelta

    def service(self) -> Service:
        return Service(Stage.EXECUTOR, self._handle, [Worker(Queue.CLAIM, _RESUMED_AT_ONCE, self._resume)])

    def _handle(self, messages: list[Message]) -> Result:
        cases, misfits = self.catalog.cases(message.flow() for message in messages)
        cases, ungranted = self._verify(cases)
        owner, started = uuid4().hex, time.monotonic()
        steps = [*misfits, *ungranted]
        claimed: dict[int, list[Message]] = {}
        queue = Waves(cases)
        while queue.waiting and time.monotonic() - started < _WAVES_FOR:
            with FactReader(self.sources) as facts:
                facts.look_ahead(look := partial(prepare, facts=facts, now=self.clock()), queue.waiting)
                prepared = queue.next_wave(look)
            wanted = {each.dfid: each for each in prepared if isinstance(each, Flow)}
            with self.store.transaction() as transaction:
                now = self.clock()
                lease, unclaimed = claims.claim(transaction, wanted, owner, now, until=now + self.lease)
            claimed |= lease.rows
            steps += self.actor.act([message.flow() for message in lease.messages()])
            steps += [*unclaimed, *(each for each in prepared if not isinstance(each, Flow))]
        steps += [Defer(case.flow, at_once=True) for case in queue.waiting]
        return Result(steps, Lease(owner, claimed) if claimed else None)

    def _verify(self, cases: list[Case]) -> tuple[list[Case], list[Step]]:
        """Verify before copies are weeded out, so that a forged copy cannot push a real one aside."""
        faults = [(case, self.keyring.fault(case.flow)) for case in cases]
        latest = latest_copies(case.flow for case, fault in faults if not fault)
        return [case for case in cases if latest.get(case.flow.dfid) is case.flow], [
            Stop(case.flow, Refusal(Reason.CONTRACT_VIOLATION, f"It was not executed: {fault}."))
            for case, fault in faults
            if case.flow.dfid not in latest
        ]

    def _resume(self, flows: list[Flow]) -> list[Step]:
        """A claim is finished as it stands only while its grant would still get one. The rest go back to the gate."""
        now = self.clock()
        with self.store.reading() as transaction:
            stopped = breakers.refusals(transaction, ((flow.tenant, flow.agent) for flow in flows), lock=False)
        in_time = [flow for flow in flows if flow.grant and now <= flow.grant.expires_at]
        return self.actor.resume(flows, {flow.dfid for flow in in_time if (flow.tenant, flow.agent) not in stopped})

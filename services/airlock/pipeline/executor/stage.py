"""The executor stage: verify the grant, recheck, claim, act, and return each flow's next step."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from airlock.adapters.facts.reader import FactReader, FactSources
from airlock.adapters.store import breakers, caps, claims, jobs, locks, order
from airlock.adapters.store.action_rates import RateLedger
from airlock.adapters.store.batch_claims import BatchClaim
from airlock.adapters.store.database import Store
from airlock.adapters.store.journal import BatchResult
from airlock.adapters.store.sequencing import Line
from airlock.domain.clock import Clock
from airlock.domain.flow import Flow, latest_copies
from airlock.domain.grouping import grouped
from airlock.domain.message import Message
from airlock.domain.status import Reason, Refusal, Stage
from airlock.domain.steps import Defer, Done, Queue, Step, Stop, Wait
from airlock.pipeline.executor.acting import Actor
from airlock.pipeline.executor.contention import Contention
from airlock.pipeline.executor.portions import Portion, Portions
from airlock.pipeline.executor.preparation import lock_versions, prepare
from airlock.pipeline.executor.sender import Sender, target_of
from airlock.pipeline.executor.verification import EffectCheck
from airlock.pipeline.executor.waves import Waves
from airlock.pipeline.grants import Keyring
from airlock.runtime.contract_cache import ContractCache, FlowContext
from airlock.runtime.service import Claiming, Handler, PartResult, PeriodicTask, Service, Worker, flows_in

_RESUMED_AT_ONCE = 20
_TURNS_AT_ONCE = 2_000
_WAVE_SECONDS = 3
_CAPS_KEPT_FOR = timedelta(days=1)

_Rest = Callable[[], BatchResult | Claiming]


@dataclass(frozen=True)
class Executor:
    store: Store
    contract_cache: ContractCache
    sources: FactSources
    contention: Contention
    actor: Actor
    sender: Sender
    verifier: EffectCheck
    keyring: Keyring
    clock: Clock

    def service(self) -> Service:
        resuming = Worker(Queue.CLAIM, _RESUMED_AT_ONCE, self._resume)
        workers = resuming, Handler(Queue.TURN, _TURNS_AT_ONCE, self._handle_turns), self.sender.worker()
        tasks = [PeriodicTask(600, self._forget_old_caps), PeriodicTask(600, self._forget_old_locks)]
        return Service(Stage.EXECUTOR, self._handle, workers, tasks, has_lanes=True)

    def _handle(self, messages: list[Message]) -> BatchResult | Claiming:
        # Ignore a claim that arrives in a message: only claims in the store are trusted.
        flows = (replace(flow, claim=None) if flow.claim else flow for flow in map(Message.flow, messages))
        contexts, misfits = self.contract_cache.contexts(flows)
        contexts, ungranted = self._granted(contexts)
        return self._execute(contexts, [*misfits, *ungranted], Portions(self.store, self.clock, is_first_in_line=False))

    def _handle_turns(self, messages: list[Message]) -> BatchResult | Claiming:
        """If the key that signed a grant has been retired meanwhile, the gate signs again."""
        flows = [(flow, self.keyring.fault_after_waiting(flow)) for flow in flows_in(messages)]
        contexts, misfits = self.contract_cache.contexts(flow for flow, fault in flows if not fault)
        steps = [*misfits, *(Defer(flow, at_once=True) for flow, fault in flows if fault)]
        return self._execute(contexts, steps, Portions(self.store, self.clock, is_first_in_line=True))

    def _execute(self, contexts: list[FlowContext], steps: list[Step], portions: Portions) -> BatchResult | Claiming:
        now = self.clock()
        by_speed = grouped(contexts, lambda context: "slow" if target_of(context) else "inline")
        slow, unwatched = self.contract_cache.watched(by_speed.get("slow", []))
        steps += (*unwatched, *(Wait(context.flow, Queue.ACTION, now) for context in slow))
        return self._begin(portions, portions.first(by_speed.get("inline", [])), steps)

    def _begin(self, portions: Portions, portion: Portion, steps: list[Step]) -> BatchResult | Claiming:
        contexts, unwatched = self.contract_cache.watched(portion.now)
        rest = partial(self._go_on, portions, portion) if portion.later else None
        return self._next_wave(Waves(contexts), steps + unwatched, time.monotonic() + _WAVE_SECONDS, rest)

    def _go_on(self, portions: Portions, last: Portion) -> BatchResult | Claiming:
        """Flows whose contract has changed while they waited go back to the gate."""
        portion = portions.after(last)
        revisions = self.contract_cache.revisions()
        outdated = grouped(portion.now, lambda c: c.tenant.revision < revisions.get(c.tenant.name, 0))
        steps: list[Step] = [Defer(context.flow, at_once=True) for context in outdated.get(True, [])]
        return self._begin(portions, portion._replace(now=outdated.get(False, [])), steps)

    def _granted(self, contexts: list[FlowContext]) -> tuple[list[FlowContext], list[Step]]:
        """Verify grants before dropping duplicates, so that a forged copy cannot displace the real one."""
        faults = [(context, self.keyring.fault(context.flow)) for context in contexts]
        latest = latest_copies(context.flow for context, fault in faults if not fault)
        return [context for context in contexts if latest.get(context.flow.dfid) is context.flow], [
            Stop(context.flow, Refusal(Reason.CONTRACT_VIOLATION, f"It was not executed: {fault}."))
            for context, fault in faults
            if context.flow.dfid not in latest
        ]

    def _next_wave(
        self, waves: Waves, steps: list[Step], deadline: float, rest: _Rest | None
    ) -> BatchResult | Claiming:
        """Recheck a wave, ask the runner for its claims, act on them, and go on to the next wave."""

        def act(claimed: list[Flow], refused: list[Step]) -> BatchResult | Claiming:
            acted = self.verifier.verify(self.actor.act(claimed))
            return self._next_wave(waves, steps + refused + acted, deadline, rest)

        while waves.waiting and time.monotonic() < deadline:
            contended = self.contention.of(waves.waiting)
            seen = lock_versions(self.store, contended, self.clock())
            with FactReader(self.sources) as facts:
                look = partial(prepare, facts=facts, now=self.clock(), contended=contended)
                prepared = waves.next_wave(partial(facts.map, look))
            steps += (each for each in prepared if not isinstance(each, Flow))
            if wanted := [each for each in prepared if isinstance(each, Flow)]:
                ended = {step.flow.dfid for step in steps if _has_ended(step)}
                claim = partial(claims.claim, monitor_timeout=self.contract_cache.monitor_timeout)
                return Claiming(BatchClaim(claim, wanted, seen, ended), act)
        steps += (Defer(context.flow, at_once=True) for context in waves.waiting)
        return PartResult(steps, rest=rest) if rest else BatchResult(steps)

    def _resume(self, flows: list[Flow]) -> list[Step]:
        """Finish a claim if its grant is valid, no breaker or job stops it and it is next. The rest go to the gate."""
        now, flows = self.clock(), sorted(flows, key=order.position_of)
        with self.store.transaction() as transaction:
            stopped = {*jobs.stopping(transaction, flows, now), *breakers.stopping(transaction, flows, lock=False)}
            line, may_act = Line(transaction, flows), set()
            rates = RateLedger(transaction, flows, now)
            for flow in (flow for flow in flows if flow.grant and now <= flow.grant.expires_at):
                if flow.dfid not in stopped and not line.ahead_of(flow) and rates.has_token(flow):
                    line.admit(rates.take(flow))
                    may_act.add(flow.dfid)
            rates.save()
        return self.verifier.verify(self.actor.resume(flows, may_act))

    def _forget_old_locks(self) -> None:
        self.store.sweep(partial(locks.forget, self.clock()))

    def _forget_old_caps(self) -> None:
        for tenant in self.contract_cache.tenants():
            actions = (action for agent in tenant.agents.values() for action in agent.actions.values())
            longest = max([_CAPS_KEPT_FOR, *(cap.per for action in actions for cap in action.caps)])
            self.store.sweep(partial(caps.forget, tenant.name, self.clock() - longest))


def _has_ended(step: Step) -> bool:
    """A hand-over's children have yet to take over its locks, and to get their places in line."""
    return type(step) is Done and not any(child.inherited or child.order for child in step.children)

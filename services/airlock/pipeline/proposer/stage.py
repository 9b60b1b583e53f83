"""The proposer stage. Model calls are slow, so the consumer parks flows in the store and a worker makes the calls."""

from datetime import timedelta
from functools import partial

from airlock.adapters.facts.reader import FactReader
from airlock.adapters.store import spending
from airlock.contract.agent_keys.evidence import MeaningClassifier, Reconstructor, SecondFunction, WordingClassifier
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.errors import Unavailable
from airlock.domain.flow import Flow
from airlock.domain.grouping import grouped
from airlock.domain.status import Reason, Stage
from airlock.domain.steps import Queue, Step, Stop, Wait
from airlock.pipeline.proposer import cascade
from airlock.pipeline.proposer.budget import Interrupted
from airlock.pipeline.proposer.live_session import LeaseLost, LiveSession, with_calls
from airlock.pipeline.proposer.model_pool import ModelPool
from airlock.pipeline.proposer.prompt_context import PromptContexts
from airlock.pipeline.proposer.refits import live_refits
from airlock.pipeline.proposer.session import ModelSession
from airlock.runtime.service import ConcurrentWorker, FlowTask, PeriodicTask, Service, on_flows

_CLASSIFIED_AT_ONCE = 200


class Proposer:
    def __init__(self, pool: ModelPool) -> None:
        self._pool = pool
        self._prompt_contexts = PromptContexts(pool.store)

    def service(self) -> Service:
        worker = ConcurrentWorker(Queue.MODEL, self._capacity, self._prepare, self._pool.close)
        return Service(Stage.PROPOSER, on_flows(self._park), [worker], [PeriodicTask(600, self._forget_old_calls)])

    def _park(self, flows: list[Flow]) -> list[Step]:
        now = self._pool.clock()
        contexts, refused = self._pool.contract_cache.contexts(flows)
        return refused + [Wait(context.flow, Queue.MODEL, now) for context in contexts]

    def _capacity(self, tenant: str) -> int:
        """Enough flows to keep each model busy while finished ones are committed and new ones are leased."""
        try:
            agents = self._pool.contract_cache.tenant(tenant).agents.values()
        except Unavailable:  # only this tenant's flows wait
            return 0
        models = {model.name: model for agent in agents for model in agent.models}
        wanted = sum(
            2 * m.spec.concurrency if isinstance(m, LanguageModel) else _CLASSIFIED_AT_ONCE for m in models.values()
        )
        verifiers = (signal.verifier for agent in agents for signal in agent.signals.values())
        if any(
            isinstance(each, MeaningClassifier | WordingClassifier | Reconstructor | SecondFunction)
            for each in verifiers
        ):
            wanted += _CLASSIFIED_AT_ONCE
        return wanted or _CLASSIFIED_AT_ONCE

    def _prepare(self, flows: list[Flow], owner: str) -> dict[str, Step | FlowTask]:
        contracts, next_calls = self._pool.contract_cache, {flow.dfid: flow.deliberation.calls for flow in flows}
        # Recover calls from before a crash first, so that even a flow that is refused now shows what it cost.
        with self._pool.store.transaction() as transaction:
            made = spending.recover(transaction, next_calls, self._pool.clock())
        contexts, refused = contracts.contexts(with_calls(flow, made.get(flow.dfid, ())) for flow in flows)
        contexts, held = contracts.not_stopped(contexts, fresh=True)  # a model's call costs money
        with FactReader(self._pool.sources) as facts:
            prompt_contexts = self._prompt_contexts.for_batch(contexts, facts)
        plans: dict[str, Step | FlowTask] = {step.flow.dfid: step for step in refused + held}
        for own in grouped(contexts, lambda context: id(context.agent)).values():
            refits = live_refits(self._pool.store, own[0].tenant.name, own[0].agent)
            for context in own:
                session = LiveSession(context, prompt_contexts.get(context.flow.dfid), refits, owner, self._pool)
                plans[context.flow.dfid] = partial(self._consult, session)
        return plans

    async def _consult(self, session: ModelSession) -> Step | None:
        try:
            return await cascade.consult(session)
        except Interrupted as interrupted:
            now, is_for_the_day = self._pool.clock(), interrupted.refusal.reason is Reason.TENANT_BUDGET
            until = spending.next_day(now) if is_for_the_day else now + timedelta(seconds=interrupted.seconds)
            return Stop(session.flow, interrupted.refusal, until=until)
        except LeaseLost:
            return None

    def _forget_old_calls(self) -> None:
        self._pool.store.sweep(lambda transaction, limit: spending.forget(transaction, self._pool.clock(), limit))

"""Model work leaves the partition: the consumer parks flows, and a worker takes them before the models."""

from datetime import timedelta
from functools import partial

from airlock.contract.evidence import MeaningClassifier, Reconstructor, WordingClassifier
from airlock.contract.judgment import LanguageModel
from airlock.facts.reader import FactReader, Sources
from airlock.flow.clock import Clock
from airlock.flow.errors import Unavailable
from airlock.flow.flow import Flow
from airlock.flow.status import Reason, Stage
from airlock.flow.steps import Queue, Step, Stop, Wait
from airlock.models.library import Library
from airlock.proposer import cascade
from airlock.proposer.briefs import Briefs
from airlock.proposer.hearing import Hearing
from airlock.proposer.paid import LeaseLost, PaidHearing, with_calls
from airlock.proposer.purse import Interrupted
from airlock.proposer.switchboard import Switchboard
from airlock.runner.catalog import Catalog
from airlock.runner.metrics import Metrics
from airlock.runner.service import Chore, Job, Service, SlowWorker, on_flows
from airlock.store import spending
from airlock.store.database import Store

_CLASSIFIED_AT_ONCE = 200


class Proposer:
    def __init__(
        self, store: Store, catalog: Catalog, sources: Sources, library: Library, metrics: Metrics, clock: Clock
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._sources = sources
        self._clock = clock
        self._briefs = Briefs()
        self._switchboard = Switchboard(store, catalog, sources, library, metrics, clock)

    def service(self) -> Service:
        worker = SlowWorker(Queue.MODEL, self._capacity, self._prepare, self._switchboard.close)
        return Service(Stage.PROPOSER, on_flows(self._park), [worker], [Chore(600, self._forget_old_calls)])

    def _park(self, flows: list[Flow]) -> list[Step]:
        now = self._clock()
        cases, refused = self._catalog.cases(flows)
        return refused + [Wait(case.flow, Queue.MODEL, now) for case in cases]

    def _capacity(self, tenant: str) -> int:
        """Enough to keep each model busy while finished flows are committed and new ones leased."""
        try:
            agents = self._catalog.tenant(tenant).agents.values()
        except Unavailable:  # its flows wait, and other tenants' need not
            return 0
        models = {model.name: model for agent in agents for model in agent.models}
        wanted = (
            2 * m.spec.concurrency if isinstance(m, LanguageModel) else _CLASSIFIED_AT_ONCE for m in models.values()
        )
        witnesses = (signal.witness for agent in agents for signal in agent.signals.values())
        has_local_work = any(
            isinstance(each, MeaningClassifier | WordingClassifier | Reconstructor) for each in witnesses
        )
        return sum(wanted) + _CLASSIFIED_AT_ONCE * has_local_work or _CLASSIFIED_AT_ONCE

    def _prepare(self, flows: list[Flow], owner: str) -> dict[str, Step | Job]:
        # First of all, so that even a flow that now goes no further shows the calls that were made for it.
        with self._store.transaction() as transaction:
            made = spending.recover(transaction, {flow.dfid: flow.deliberation.calls for flow in flows}, self._clock())
        cases, refused = self._catalog.cases(with_calls(flow, made.get(flow.dfid, ())) for flow in flows)
        cases, held = self._catalog.not_stopped(cases)
        with FactReader(self._sources) as facts:
            briefs = self._briefs.write(cases, facts)
        plans: dict[str, Step | Job] = {step.flow.dfid: step for step in refused + held}
        for case in cases:
            plans[case.flow.dfid] = partial(
                self._hear, PaidHearing(case, briefs.get(case.flow.dfid), owner, self._switchboard)
            )
        return plans

    async def _hear(self, hearing: Hearing) -> Step | None:
        try:
            return await cascade.hear(hearing)
        except Interrupted as interrupted:
            now, is_for_the_day = self._clock(), interrupted.refusal.reason is Reason.TENANT_BUDGET
            until = spending.next_day(now) if is_for_the_day else now + timedelta(seconds=interrupted.seconds)
            return Stop(hearing.flow, interrupted.refusal, until=until)
        except LeaseLost:
            return None

    def _forget_old_calls(self) -> None:
        self._store.sweep(lambda transaction, limit: spending.forget(transaction, self._clock(), limit))

"""Model work leaves the partition: the consumer parks flows, and a worker asks the model."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from airlock.contract.agent import Judgment
from airlock.flow.clock import Clock
from airlock.flow.errors import Unavailable
from airlock.flow.flow import Entry, Flow, Proposal
from airlock.flow.status import Decider, Reason, Refusal, Stage
from airlock.flow.steps import Forward, Queue, Step, Stop, Wait
from airlock.models.library import Library
from airlock.models.opinion import Opinion
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, Worker, on_flows

_ASKED_AT_ONCE = 128


def propose(flow: Flow, judgment: Judgment, opinion: Opinion, now: datetime) -> Step:
    """Doubt goes to a person, with the model's best guess as the proposal under review."""
    name, action = judgment.name, opinion.action
    may_propose = action in judgment.actions
    flow = flow.noting(
        Entry(Stage.PROPOSER, now, f"Model {name} chose {action}.", flow.revision, model=opinion.grounds),
        proposal=Proposal(action, {}, Decider.MODEL, now, name) if may_propose else None,
        usage=replace(flow.usage, model_calls=flow.usage.model_calls + 1),
    )
    if not may_propose:
        return Stop(flow, Refusal(Reason.UNROUTED, f"Model {name} has no action for it; its best guess is {action}."))
    if opinion.doubt:
        return Stop(flow, Refusal(Reason.DISAGREEMENT, f"Model {name} is in doubt: {opinion.doubt}."))
    return Forward(flow, Stage.GATE)


@dataclass(frozen=True)
class Proposer:
    catalog: Catalog
    library: Library
    clock: Clock

    def service(self) -> Service:
        worker = Worker(Queue.MODEL, _ASKED_AT_ONCE, self._ask, self._has_models)
        return Service(Stage.PROPOSER, on_flows(self._park), [worker])

    def _park(self, flows: list[Flow]) -> list[Step]:
        now = self.clock()
        cases, refused = self.catalog.cases(flows)
        return refused + [Wait(case.flow, Queue.MODEL, now) for case in cases]

    def _has_models(self, tenant: str) -> bool:
        agents = self.catalog.tenant(tenant).agents.values()
        loading = [self.library.classifier(tenant, agent.name, agent.judgment) for agent in agents if agent.judgment]
        return all(each.done() for each in loading)

    def _ask(self, flows: list[Flow]) -> list[Step]:
        cases, refused = self.catalog.cases(flows)
        cases, held = self.catalog.not_stopped(cases)
        by_agent = defaultdict(list)
        for case in cases:
            by_agent[case.tenant.name, case.tenant.revision, case.agent.name].append(case)
        return refused + held + [step for each in by_agent.values() for step in self._ask_for_agent(each)]

    def _ask_for_agent(self, cases: list[Case]) -> list[Step]:
        tenant, agent = cases[0].tenant, cases[0].agent
        if agent.judgment is None:
            return _stop_all(cases, Reason.UNROUTED, f"No rule matched, and {agent.name} no longer has a model.")
        try:
            classifier = self.library.classifier(tenant.name, agent.name, agent.judgment).result()
        except Unavailable as outage:
            return _stop_all(cases, Reason.MODEL_UNAVAILABLE, f"Model {agent.judgment.name} is unavailable: {outage}")
        opinions = classifier.opinions(["\n".join(agent.texts(case.flow.event.data)) for case in cases])
        now = self.clock()
        return [propose(case.flow, agent.judgment, each, now) for case, each in zip(cases, opinions, strict=True)]


def _stop_all(cases: list[Case], reason: Reason, detail: str) -> list[Step]:
    return [Stop(case.flow, Refusal(reason, detail)) for case in cases]

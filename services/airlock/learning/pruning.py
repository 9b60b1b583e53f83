"""Replays a workflow on logged decisions, to find what it could do without. No action is run and no model asked."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from airlock.contract.agent import Agent, Tenant
from airlock.contract.cel.scope import Unknown
from airlock.contract.runs import Conduct
from airlock.contract.workflows import Workflow
from airlock.facts.reader import FactReader, Sources
from airlock.flow.flow import Flow
from airlock.flow.record import Record
from airlock.flow.status import FINAL, Stage, Status
from airlock.flow.steps import Stop, Wait
from airlock.flow.tries import Try
from airlock.learning.dry.recording import Recording, Untold
from airlock.router.workflows import Run, as_if_begun
from airlock.runner.catalog import Case


class Branch(Struct):
    step: str
    to: str
    """A step, `end`, `unrouted`, or `fallback`."""
    taken: int = 0


class Approval(Struct):
    step: str
    asked: int = 0
    granted: int = 0
    """A person approved it or, before there was a workflow, the very same action was executed."""


class Pruning(Struct):
    workflow: str
    branches: list[Branch]
    approvals: list[Approval]
    replayed: int = 0
    compared: int = 0
    """Those that something else decided."""
    agreed: int = 0
    untold: dict[str, int] = field(default_factory=Counter)
    """Why -> how many could not be replayed."""


@dataclass(frozen=True)
class Pruner:
    tenant: Tenant
    agent: Agent
    workflow: Workflow
    """A learned one has its rule's condition as its `when`."""
    sources: Sources | None
    """For what was not recorded."""
    now: datetime

    def prune(self, records: Iterable[Record]) -> Pruning:
        nodes = self.workflow.nodes.values()
        ways = [(node.name, edge.to) for node in nodes for edge in node.edges if len(node.edges) > 1]
        ways += [(node.name, "fallback") for node in nodes if node.fallback]
        approvals = [Approval(node.name) for node in nodes if node.needs_approval]
        found = Pruning(self.workflow.name, [Branch(*way) for way in dict.fromkeys(ways)], approvals)
        for record in filter(self._is_its_kind, records):
            try:
                with FactReader(self.sources) if self.sources else nullcontext() as fresh:
                    if walked := self._walk(record, Recording(record, fresh)):
                        _count(found, record, *walked)
            except Untold as untold:
                found.untold[str(untold)] += 1
        return found

    def _is_its_kind(self, record: Record) -> bool:
        is_a_step = bool(record.parent and record.trail and record.trail[0].stage == Stage.ROUTER)
        if record.reverses or record.erased or is_a_step or self.agent.event.fault(record.event):
            return False
        if self.workflow.name not in self.agent.words.spec.workflows:
            return True
        action = self.agent.actions.get(record.action or "")
        return bool(
            action and action.run == Conduct(self.workflow.name) and not action.params.fault(record.params or {})
        )

    def _walk(self, record: Record, facts: Recording) -> tuple[tuple[Try, ...], list[Try]] | None:
        """Its tries, and those among them that needed approval. None if its `when` does not hold."""
        params = record.params if self.workflow.name in self.agent.words.spec.workflows else None
        case = as_if_begun(
            Case(facts.flow(self.tenant, self.agent), self.tenant, self.agent), self.workflow, self.now, params
        )
        try:
            if self.workflow.when and not self.workflow.when.holds(
                facts.scope(case.flow, self.tenant, self.agent, params)
            ):
                return None
        except Unknown:
            return None
        asked = []
        while isinstance(step := Run(case, self.workflow, facts, self.now).advance(), Wait):
            ended, errand = _as_it_went(step.flow, record), step.children[0].errand
            asked += [ended] if errand and errand.needs_approval else []
            case = replace(case, flow=replace(step.flow, steps=(*step.flow.steps[:-1], ended)))
        if isinstance(step, Stop) and step.refusal.reason.status is Status.HELD:
            raise Untold(step.refusal.detail)
        return step.flow.steps, asked


def _as_it_went(flow: Flow, record: Record) -> Try:
    """An action that was not tried at the time is taken to work."""
    this = flow.steps[-1]

    def like_it(tries: Iterable[Try]) -> Iterator[Try]:
        return (each for each in tries if (each.step, each.by) == (this.step, this.by) and each.outcome != "waiting")

    recorded = list(like_it(record.steps))[len(list(like_it(flow.steps))) :]
    return replace(recorded[0], workflow=this.workflow, to=None) if recorded else replace(this, outcome="done")


def _count(found: Pruning, record: Record, tries: tuple[Try, ...], asked: list[Try]) -> None:
    found.replayed += 1
    ways = {(each.step, each.to) for each in tries} | {(each.step, each.by) for each in tries}
    for branch in found.branches:
        branch.taken += (branch.step, branch.to) in ways
    is_compared = not record.steps and record.status in FINAL
    if is_compared:
        found.compared += 1
        found.agreed += any(_was_done(each, record) for each in [each for each in tries if each.child][:1])
    for approval in found.approvals:
        for each in (each for each in asked if each.step == approval.step and (each.verdict or is_compared)):
            approval.asked += 1
            approval.granted += each.verdict == "approve" if each.verdict else _was_done(each, record)


def _was_done(step: Try, record: Record) -> bool:
    is_the_same = step.call == record.action and step.params.items() <= (record.params or {}).items()
    return is_the_same and record.status is not Status.REJECTED

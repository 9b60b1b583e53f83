"""Rules decide first."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.rules import Rule
from airlock.contract.spec import UNROUTED
from airlock.facts.reader import FactReader, Facts, Sources
from airlock.flow.clock import Clock
from airlock.flow.flow import Entry, Flow, Proposal
from airlock.flow.status import Decider, Reason, Refusal, Stage
from airlock.flow.steps import Forward, Queue, Step, Stop
from airlock.flow.transitions import resume
from airlock.router.external import brought_with
from airlock.router.params import params_of
from airlock.router.shadow import in_shadow
from airlock.router.workflows import advance, run_again
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, Worker, on_flows

_RESUMED_AT_ONCE = 200


def route(case: Case, facts: Facts, now: datetime) -> Step:
    """A rule that cannot be evaluated stops the flow. It never counts as a rule that did not match."""
    flow, agent = case.flow, case.agent
    if flow.course:
        return advance(case, facts, now)
    if flow.reverses:
        return Stop(
            flow, Refusal(Reason.UNROUTED, f"It reverses {flow.reverses}, so only a person can say what it does.")
        )
    if flow.errand:
        return run_again(case, flow.errand, now)
    scope, answers = facts.scope(flow, case.tenant, agent), dict(flow.deliberation.answers)
    for rule in agent.rules.candidates(agent.texts(flow.event.data)):
        try:
            if rule.when and not rule.when.holds(scope):
                continue
            if rule.ask and rule.ask not in answers:
                return _ask(flow, rule, scope, now)
            if not rule.ask or answers[rule.ask]:
                return _propose(flow, rule, scope, now)
        except Unknown as unknown:
            flow = flow.noting(_entry(flow, scope, now, f"Rule {rule.name} gave no answer."))
            return Stop(flow, unknown.refusal(Reason.RULE_ERROR, f"Rule {rule.name}"), rule.name)
    entry = replace(_entry(flow, scope, now, "No rule matched."), shadow=in_shadow(case, scope, facts, now))
    flow = flow.noting(entry, cascade=agent.judgment.cascade if agent.judgment else None)
    if agent.judgment:
        return brought_with(flow, now) if agent.judgment.is_external else Forward(flow, Stage.PROPOSER)
    return Stop(flow, Refusal(Reason.UNROUTED, f"No rule matched, and {agent.name} has no model to ask."))


def _ask(flow: Flow, rule: Rule, scope: Scope, now: datetime) -> Step:
    """No later rule is looked at until the answer is back, so the order of rules holds."""
    entry = _entry(flow, scope, now, f"Rule {rule.name} has a question for a model.")
    return Forward(flow.noting(entry, deliberation=replace(flow.deliberation, question=rule.ask)), Stage.PROPOSER)


def _propose(flow: Flow, rule: Rule, scope: Scope, now: datetime) -> Step:
    params = params_of(rule, scope)
    entry = _entry(
        flow, scope, now, f"{'Learned rule' if rule.is_learned else 'Rule'} {rule.name} matched: {rule.action}."
    )
    if rule.action == UNROUTED:
        return Stop(flow.noting(entry), Refusal(Reason.UNROUTED, f"Rule {rule.name} sends it to a person."), rule.name)
    return Forward(flow.noting(entry, proposal=Proposal(rule.action, params, Decider.RULE, now, rule.name)), Stage.GATE)


def _entry(flow: Flow, scope: Scope, now: datetime, note: str) -> Entry:
    return Entry(Stage.ROUTER, now, note, flow.revision, facts=scope.facts or None)


@dataclass(frozen=True)
class Router:
    catalog: Catalog
    sources: Sources
    clock: Clock

    def service(self) -> Service:
        workers = [Worker(queue, _RESUMED_AT_ONCE, self._resume) for queue in (Queue.HELD, Queue.BREAKER)]
        return Service(Stage.ROUTER, on_flows(self._route), workers)

    def _route(self, flows: list[Flow]) -> list[Step]:
        now = self.clock()
        cases, refused = self.catalog.cases(flows, may_change_agent=True)
        # A workflow under way may go on reading. It is its steps that a breaker holds.
        under_way = [case for case in cases if case.flow.course]
        cases, held = self.catalog.not_stopped([case for case in cases if not case.flow.course])
        with FactReader(self.sources) as facts:
            return refused + held + facts.map(lambda case: route(case, facts, now), under_way + cases)

    def _resume(self, flows: list[Flow]) -> list[Step]:
        now = self.clock()
        return [resume(flow, now) for flow in flows]

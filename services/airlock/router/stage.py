"""Rules decide first."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from airlock.contract.agent import Agent
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.rules import Rule
from airlock.contract.spec import UNROUTED
from airlock.facts.reader import FactReader, Sources
from airlock.flow.clock import Clock
from airlock.flow.flow import Entry, Flow, Json, Proposal
from airlock.flow.identity import canonical
from airlock.flow.status import Decider, Reason, Refusal, Stage
from airlock.flow.steps import Forward, Queue, Step, Stop
from airlock.flow.transitions import resume
from airlock.router.external import brought_with
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, Worker, on_flows

MAX_PARAMS_BYTES = 256 * 1024
_RESUMED_AT_ONCE = 200


def route(case: Case, scope: Scope, now: datetime) -> Step:
    """A rule that cannot be evaluated stops the flow. It never counts as a rule that did not match."""
    flow, agent = case.flow, case.agent
    if flow.reverses:
        return Stop(
            flow, Refusal(Reason.UNROUTED, f"It reverses {flow.reverses}, so only a person can say what it does.")
        )
    answers = dict(flow.deliberation.answers)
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
    entry = replace(_entry(flow, scope, now, "No rule matched."), shadow=_in_shadow(flow, agent, scope))
    flow = flow.noting(entry, cascade=agent.judgment.cascade if agent.judgment else None)
    if agent.judgment:
        return brought_with(flow, now) if agent.judgment.is_external else Forward(flow, Stage.PROPOSER)
    return Stop(flow, Refusal(Reason.UNROUTED, f"No rule matched, and {agent.name} has no model to ask."))


def _in_shadow(flow: Flow, agent: Agent, scope: Scope) -> dict[str, Json] | None:
    """They decide nothing, so one that fails stops nothing."""
    seen: dict[str, Json] = {}
    for rule in agent.shadow_rules.candidates(agent.texts(flow.event.data)) if agent.shadow_rules else ():
        with suppress(Unknown):
            if not rule.when or rule.when.holds(scope):
                seen[rule.name] = {"action": rule.action, "params": _params(rule, scope)}
    return seen or None


def _ask(flow: Flow, rule: Rule, scope: Scope, now: datetime) -> Step:
    """No later rule is looked at until the answer is back, so the order of rules holds."""
    entry = _entry(flow, scope, now, f"Rule {rule.name} has a question for a model.")
    return Forward(flow.noting(entry, deliberation=replace(flow.deliberation, question=rule.ask)), Stage.PROPOSER)


def _params(rule: Rule, scope: Scope) -> Json:
    params = {name: value for name, each in rule.params.items() if (value := each.value(scope)) is not None}
    if len(canonical(params)) > MAX_PARAMS_BYTES:
        raise Unknown(f"its parameters come to more than {MAX_PARAMS_BYTES // 1024} KiB")
    return params


def _propose(flow: Flow, rule: Rule, scope: Scope, now: datetime) -> Step:
    params = _params(rule, scope)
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
        cases, held = self.catalog.not_stopped(cases)
        with FactReader(self.sources) as facts:
            return refused + held + facts.map(lambda c: route(c, facts.scope(c.flow, c.tenant, c.agent), now), cases)

    def _resume(self, flows: list[Flow]) -> list[Step]:
        now = self.clock()
        return [resume(flow, now) for flow in flows]

"""The last look at a grant before it is claimed."""

from contextlib import suppress
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from airlock.checks.policy import changed_since, judge
from airlock.contract.agent import Action, Agent
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.runs import Sql
from airlock.executor.binding import claim_for
from airlock.facts.reader import Facts, bound_values
from airlock.flow.clock import format_duration
from airlock.flow.flow import Entry, Flow, Proposal
from airlock.flow.identity import canonical
from airlock.flow.status import Decider, Reason, Refusal, Stage, Status
from airlock.flow.steps import Defer, Stop
from airlock.runner.catalog import Case

MAX_REROUTES = 3

Reading = tuple[str, str, str, bytes]
"""Tenant, agent, a fact's name, and the values that it was read with."""


class Prepared(Struct, frozen=True, gc=False):
    step: Flow | Stop | Defer
    """The flow, with the claim that it asks for; or what becomes of it instead."""
    readings: frozenset[Reading] = frozenset()
    changes: frozenset[Reading] = frozenset()
    """The readings that this flow's own action may make untrue."""


def prepare(case: Case, facts: Facts, now: datetime) -> Prepared:
    """Judge again, by the current contract and fresh facts, and bind the act that a claim will hold."""
    flow, agent = case.flow, case.agent
    assert flow.grant
    assert flow.proposal
    proposal, revision = flow.proposal, flow.grant.revision
    if outdated := _outdated(flow, proposal, flow.grant.expires_at, agent, now):
        return Prepared(outdated)
    verdict = judge(flow, case.tenant, agent, facts, is_approved=flow.grant.approver is not None)
    action = agent.actions.get(proposal.action)
    # A new revision may have a witness that the gate has not heard, or a cooling-off that it has not applied.
    if verdict.inquiry or (action and action.cooling_off and flow.revision != revision):
        return Prepared(Defer(flow, at_once=True))
    scope, refusal = verdict.scope, verdict.refusal or changed_since(proposal, verdict.proposal)
    if refusal := refusal or (_rule_lapsed(flow, agent, scope) if scope else None):
        if refusal.reason.status is not Status.HELD:
            refusal = Refusal(Reason.STALE_CONTEXT, f"Things have changed since it was decided. {refusal.detail}")
    elif scope:
        try:
            flow = replace(flow, claim=claim_for(case, agent.actions[proposal.action], scope))
        except Unknown as unknown:
            refusal = unknown.refusal(Reason.EVIDENCE_UNKNOWN, f"The action {proposal.action}")
    if verdict.facts or flow.revision != revision:
        flow = flow.noting(Entry(Stage.EXECUTOR, now, "Checked again.", flow.revision, verdict.facts, verdict.checks))
    if not refusal and agent.mode == "shadow":
        refusal = Refusal(Reason.SHADOW, f"{agent.name} is in shadow mode. It would have run {proposal.action}.")
    readings = _readings(case, action, scope) if action and scope and agent.changeable_facts else frozenset()
    if refusal or not action:
        assert refusal
        return Prepared(Stop(flow, refusal), readings)
    return Prepared(flow, readings, frozenset(reading for reading in readings if reading[2] in action.changes))


def _outdated(flow: Flow, proposal: Proposal, expires_at: datetime, agent: Agent, now: datetime) -> Stop | Defer | None:
    if agent.max_age and (born := flow.born) < now - agent.max_age:
        detail = f"The event is of {born:%Y-%m-%d %H:%M:%S}Z, and max_age allows {format_duration(agent.max_age)}."
        return Stop(flow, Refusal(Reason.EXPIRED, detail))
    rule = agent.rules.named.get(proposal.author)
    if now > min(expires_at, proposal.at + agent.valid_for):
        refusal = Refusal(Reason.EXPIRED, "The proposal waited for longer than valid_for allows.")
    elif proposal.by is Decider.RULE and not (rule and rule.action == proposal.action):
        refusal = Refusal(Reason.STALE_CONTEXT, f"The contract no longer has rule {proposal.author} for this action.")
    else:
        return None
    if proposal.by is not Decider.RULE or flow.reroutes >= MAX_REROUTES:
        return Stop(flow, refusal)
    # Asking the rules again costs nothing, which cannot be said of a model or a person.
    entry = Entry(Stage.EXECUTOR, now, f"{refusal.detail} It is routed again.")
    return Defer(flow.noting(entry, reroutes=flow.reroutes + 1, hold=None), at_once=True, to=Stage.ROUTER)


def _rule_lapsed(flow: Flow, agent: Agent, scope: Scope) -> Refusal | None:
    rule = agent.rules.named.get(flow.deciding_rule or "")
    try:
        if not (rule and rule.when) or rule.when.holds(scope):
            return None
    except Unknown as unknown:
        return unknown.refusal(Reason.RULE_ERROR, f"Rule {flow.deciding_rule}")
    return Refusal(Reason.STALE_CONTEXT, f"Rule {rule.name} no longer matches: {rule.when.given(scope)}.")


def _readings(case: Case, action: Action, scope: Scope) -> frozenset[Reading]:
    """Of the facts that some action can change: those that it was judged on, and those that will verify it."""
    agent, readings = case.agent, set()
    for name in agent.changeable_facts.intersection((*scope.facts, *(action.verify.facts if action.verify else ()))):
        with suppress(Unknown):
            if isinstance(sql := agent.facts[name].source, Sql):
                readings.add((case.tenant.name, agent.name, name, canonical(bound_values(sql, scope))))
    return frozenset(readings)

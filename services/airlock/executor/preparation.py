"""The last look at a grant before it is claimed."""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from airlock.checks.policy import changed_since, judge
from airlock.contract.agent import Action, Sql
from airlock.contract.cel.scope import Scope, Unknown
from airlock.facts.reader import Facts, bound_values
from airlock.flow.flow import Claim, Entry, Flow, Statement
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Reason, Refusal, Stage, Status
from airlock.flow.steps import Defer, Stop
from airlock.runner.catalog import Case

Reading = tuple[str, str, str, bytes]
"""Tenant, agent, a fact's name, and the values that it was read with."""


class Prepared(NamedTuple):
    step: Flow | Stop | Defer
    readings: frozenset[Reading] = frozenset()
    changes: frozenset[Reading] = frozenset()
    """The readings that this flow's own action may make untrue."""


def prepare(case: Case, facts: Facts, now: datetime) -> Prepared:
    """Judge again, by the current contract and fresh facts, and bind the act that a claim will hold."""
    flow = case.flow
    assert flow.grant
    assert flow.proposal
    action = flow.proposal.action
    if now > flow.grant.expires_at:
        return Prepared(Stop(flow, Refusal(Reason.EXPIRED, "The proposal waited for longer than valid_for allows.")))
    verdict = judge(flow, case.tenant, case.agent, facts, is_approved=flow.grant.approver is not None)
    if verdict.inquiry:  # a new revision has a witness that the gate has not heard
        return Prepared(Defer(flow, at_once=True))
    refusal, claim = verdict.refusal or changed_since(flow.proposal, verdict.proposal), None
    if refusal and refusal.reason.status is not Status.HELD:
        refusal = Refusal(Reason.STALE_CONTEXT, f"Things have changed since it was granted. {refusal.detail}")
    if not refusal:
        assert verdict.scope
        try:
            claim = _claim(flow, case.agent.actions[action], verdict.scope)
        except Unknown as unknown:
            refusal = unknown.refusal(Reason.EVIDENCE_UNKNOWN, f"The action {action}")
    if verdict.facts or flow.revision != flow.grant.revision:
        flow = flow.noting(Entry(Stage.EXECUTOR, now, "Checked again.", flow.revision, verdict.facts, verdict.checks))
    readings = _readings(case, verdict.scope)
    if refusal:
        return Prepared(Stop(flow, refusal), readings)
    return Prepared(
        replace(flow, claim=claim),
        readings,
        frozenset(r for r in readings if r[2] in case.agent.actions[action].changes),
    )


def _readings(case: Case, scope: Scope | None) -> frozenset[Reading]:
    """Only of the facts that some action can change."""
    agent = case.agent
    if scope is None or not agent.changeable_facts:
        return frozenset()
    names = agent.changeable_facts.intersection(scope.facts)
    return frozenset(
        (case.tenant.name, agent.name, n, canonical(bound_values(sql, scope)))
        for n in names
        if isinstance(sql := agent.facts[n].source, Sql)
    )


def _claim(flow: Flow, action: Action, scope: Scope) -> Claim:
    once_key = None
    if action.once_per:
        if (value := action.once_per.value(scope)) is None:
            raise Unknown(f"once_per `{action.once_per.text}` has no value")
        once_key = digest(canonical([flow.tenant, flow.agent, action.name, value]))
    run = action.run
    return Claim(Statement(run.database, run.text, bound_values(run, scope)) if run else None, once_key)

"""The last look at a grant before it is claimed."""

from datetime import datetime

from msgspec.structs import replace

from airlock.checks.policy import judge
from airlock.contract.agent import Action
from airlock.contract.cel.scope import Scope, Unknown
from airlock.facts.reader import FactReader, bound_values
from airlock.flow.flow import Claim, Entry, Flow, Statement
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Reason, Refusal, Stage, Status
from airlock.flow.steps import Stop
from airlock.runner.catalog import Case


def prepare(case: Case, facts: FactReader, now: datetime) -> Flow | Stop:
    """Judge again, by the current contract and fresh facts, and bind the act that a claim will hold."""
    flow = case.flow
    assert flow.grant
    assert flow.proposal
    if now > flow.grant.expires_at:
        return Stop(flow, Refusal(Reason.EXPIRED, "The proposal waited for longer than valid_for allows."))
    verdict = judge(flow, case.tenant, case.agent, facts)
    refusal, claim = verdict.refusal, None
    if refusal and refusal.reason.status is not Status.HELD:
        refusal = Refusal(Reason.STALE_CONTEXT, f"Things have changed since it was granted. {refusal.detail}")
    if not refusal:
        assert verdict.scope
        try:
            claim = _claim(flow, case.agent.actions[flow.proposal.action], verdict.scope)
        except Unknown as unknown:
            refusal = unknown.refusal(Reason.EVIDENCE_UNKNOWN, f"The action {flow.proposal.action}")
    if verdict.facts or flow.revision != flow.grant.revision:
        flow = flow.noting(Entry(Stage.EXECUTOR, now, "Checked again.", flow.revision, verdict.facts, verdict.checks))
    return Stop(flow, refusal) if refusal else replace(flow, claim=claim)


def _claim(flow: Flow, action: Action, scope: Scope) -> Claim:
    once_key = None
    if action.once_per:
        if (value := action.once_per.value(scope)) is None:
            raise Unknown(f"once_per `{action.once_per.text}` has no value")
        once_key = digest(canonical([flow.tenant, flow.agent, action.name, value]))
    run = action.run
    return Claim(Statement(run.database, run.text, bound_values(run, scope)) if run else None, once_key)

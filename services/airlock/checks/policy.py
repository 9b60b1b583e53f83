"""Whether a proposal may run."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct

from airlock.contract.agent import Action, Agent, Tenant
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown
from airlock.facts.reader import FactReader
from airlock.flow.flow import Flow, Json, Proposal
from airlock.flow.status import Decider, Reason, Refusal

Check = Callable[[Scope], Refusal | None]


class Verdict(Struct, frozen=True, gc=False):
    refusal: Refusal | None
    checks: dict[str, str]
    """Each check that was reached: "passed", or the reason for which it refused."""
    scope: Scope | None

    @property
    def facts(self) -> Json | None:
        return dict(self.scope.facts) if self.scope and self.scope.facts else None


def judge(flow: Flow, tenant: Tenant, agent: Agent, facts: FactReader) -> Verdict:
    """Apply the checks in order, up to the first that refuses. One that cannot be evaluated refuses."""
    if refusal := bounds(flow.proposal, agent):
        return Verdict(refusal, {"bounds": refusal.reason}, None)
    assert flow.proposal
    action = agent.actions[flow.proposal.action]
    scope = facts.scope(flow, tenant, agent, action.params.shape.view(flow.proposal.params))
    checks = {"bounds": "passed"}
    for name, check in _checks_for(action):
        try:
            refusal = check(scope)
        except Unknown as unknown:
            refusal = unknown.refusal(Reason.EVIDENCE_UNKNOWN, f"The check {name}")
        checks[name] = refusal.reason if refusal else "passed"
        if refusal:
            return Verdict(refusal, checks, scope)
    return Verdict(None, checks, scope)


def bounds(proposal: Proposal | None, agent: Agent) -> Refusal | None:
    if proposal is None:
        fault: str | None = "nothing is proposed"
    elif proposal.action not in agent.actions:
        fault = f"{agent.name} has no action {proposal.action:.100}"
    elif proposal.by is Decider.MODEL and not (agent.judgment and proposal.action in agent.judgment.actions):
        fault = f"a model may not propose {proposal.action}"
    else:
        fault = agent.actions[proposal.action].params.fault(proposal.params)
    return Refusal(Reason.CONTRACT_VIOLATION, f"Outside the contract: {fault}.") if fault else None


def _checks_for(action: Action) -> Iterator[tuple[str, Check]]:
    for name, condition in action.requires.items():
        yield name, partial(_require, name, condition)
    if action.needs_approval:
        yield "needs_approval", partial(_needs_approval, action.needs_approval)


def _require(name: str, condition: Expression, scope: Scope) -> Refusal | None:
    if condition.holds(scope):
        return None
    return Refusal(Reason.FACT_VIOLATION, f"The check {name} does not hold: {condition.given(scope)}.")


def _needs_approval(condition: Expression, scope: Scope) -> Refusal | None:
    if not condition.holds(scope):
        return None
    why = "this action always does" if condition.text == "true" else condition.given(scope)
    return Refusal(Reason.APPROVAL_REQUIRED, f"This needs a person's approval: {why}.")

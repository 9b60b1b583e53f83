"""The checks that decide whether a proposal may run. The gate applies them, and the executor does so again."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from airlock.adapters.facts.reader import Facts
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.actions import Action
from airlock.contract.agent_keys.caps import Cap
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.problems import unknown
from airlock.contract.tenant import Tenant
from airlock.domain.clock import format_duration
from airlock.domain.flow import OTHER_APPROVALS, Flow, Json, Proposal
from airlock.domain.status import Decider, Reason, Refusal
from airlock.pipeline.signals import VerifierNeeded, check_signal
from airlock.pipeline.workflows import step_approval, step_fault

Check = Callable[[Scope], Refusal | None]

COMPUTED = "value"


class PolicyResult(Struct, frozen=True, gc=False):
    proposal: Proposal | None
    """The proposal, with its computed parameters filled in."""
    refusal: Refusal | None
    checks: dict[str, str]
    """Each check that was reached: "passed", "asked", or the reason for which it refused."""
    scope: Scope | None = None
    inquiry: str | None = None
    """The check whose verifier must answer before there can be a verdict."""

    @property
    def facts(self) -> Json | None:
        return dict(self.scope.facts) if self.scope and self.scope.facts else None


def judge(flow: Flow, tenant: Tenant, agent: Agent, facts: Facts, *, is_approved: bool) -> PolicyResult:
    """Apply the checks in order, up to the first that refuses. A check that cannot be evaluated refuses."""
    proposal = flow.proposal
    if refusal := bounds(proposal, agent) or _outside(step_fault(flow, agent)):
        return PolicyResult(proposal, refusal, {"bounds": refusal.reason})
    assert proposal
    proposal = agent.completed(proposal)
    action, checks = agent.actions[proposal.action], {"bounds": "passed"}
    if not action.computed:
        scope = facts.scope(flow, tenant, agent, action.params.view(proposal.params))
    else:
        proposal, scope, refusal = _computed(proposal, action, partial(facts.scope, flow, tenant, agent))
        if refusal:
            return PolicyResult(proposal, refusal, checks | {COMPUTED: refusal.reason}, scope)
    for name, check in _checks_for(flow, proposal, agent, is_approved):
        try:
            refusal = check(scope)
        except Unknown as failure:
            refusal = failure.refusal(Reason.EVIDENCE_UNKNOWN, f"The check {name}")
        except VerifierNeeded:
            return PolicyResult(proposal, None, checks | {name: "asked"}, scope, inquiry=name)
        checks[name] = refusal.reason if refusal else "passed"
        if refusal:
            break
    return PolicyResult(proposal, refusal, checks, scope)


def _checks_for(flow: Flow, proposal: Proposal, agent: Agent, is_approved: bool) -> Iterator[tuple[str, Check]]:
    action = agent.actions[proposal.action]
    for cap in action.caps:
        yield cap.name, partial(_within_the_whole_cap, cap, proposal)
    for name, condition in action.requires.items():
        yield name, partial(_require, name, condition)
    if is_approved:  # approval overrules the rest, except a check that the reviewer saw pass and that now fails
        relied_on = flow.reviews[-1].relied_on if flow.reviews else ()
        signals = (signal for signal in action.signals if signal.name in relied_on and not signal.verifier)
        yield from ((signal.name, partial(check_signal, signal, flow, proposal, agent)) for signal in signals)
        if action.approvals > 1:
            yield OTHER_APPROVALS, partial(_enough_approvals, action.approvals, proposal)
        return
    for signal in action.signals:
        rule = agent.rules.named.get(proposal.author) if proposal.by is Decider.RULE else None
        # A learned rule only repeats what models decided, so the checks on models apply to it too.
        if proposal.by in signal.proposed_by or (rule and rule.is_learned and Decider.MODEL in signal.proposed_by):
            yield signal.name, partial(check_signal, signal, flow, proposal, agent)
    if action.needs_approval:
        yield "needs_approval", partial(_needs_approval, action.needs_approval)
    if why := step_approval(flow):
        yield "step_approval", lambda _: Refusal(Reason.APPROVAL_REQUIRED, f"This needs a person's approval: {why}.")
    if agent.mode == "approve_all":
        refusal = Refusal(Reason.APPROVAL_REQUIRED, f"A person approves all that {agent.name} does.")
        yield "approve_all", lambda _: refusal


def bounds(proposal: Proposal | None, agent: Agent) -> Refusal | None:
    """Refuse an action or parameters that the contract does not allow this proposer."""
    if proposal is None:
        fault: str | None = "nothing is proposed"
    elif (action := agent.actions.get(proposal.action)) is None:
        fault = unknown("action", proposal.action[:100], agent.actions)
    elif proposal.by is Decider.MODEL and not (agent.judgment and proposal.action in agent.judgment.actions):
        fault = f"a model may not propose {proposal.action}"
    else:
        fault = action.asked.fault(action.without_computed(proposal.params))
    return _outside(fault)


def too_old(flow: Flow, agent: Agent, now: datetime) -> Refusal | None:
    if not agent.max_age or flow.born >= now - agent.max_age:
        return None
    detail = f"The event is of {flow.born:%Y-%m-%d %H:%M:%S}Z, and max_age allows {format_duration(agent.max_age)}."
    return Refusal(Reason.EXPIRED, detail)


def changed_since(earlier: Proposal | None, proposal: Proposal | None) -> Refusal | None:
    """Refuse if a computed parameter has changed since it was approved or granted."""
    if earlier is None or proposal is None or earlier is proposal:
        return None
    for name, was in earlier.params.items():
        if (now := proposal.params.get(name)) != was:
            return Refusal(Reason.STALE_CONTEXT, f"params.{name} was {was!r:.80}, and now works out at {now!r:.80}.")
    return None


def _outside(fault: str | None) -> Refusal | None:
    if not fault:
        return None
    return Refusal(Reason.CONTRACT_VIOLATION, f"Outside the contract: {fault}{'' if fault.endswith('?') else '.'}")


def _computed(
    proposal: Proposal, action: Action, scope_with: Callable[[Json], Scope]
) -> tuple[Proposal, Scope, Refusal | None]:
    """Compute each parameter that has a `value`, ignoring whatever the proposal gives for it."""
    params = action.without_computed(proposal.params)
    scope = scope_with(action.params.view(params))
    for name, expression in action.computed.items():
        try:
            params = params | ({} if (value := expression.value(scope)) is None else {name: value})
        except Unknown as failure:
            return proposal, scope, failure.refusal(Reason.EVIDENCE_UNKNOWN, f"The value of params.{name}")
        proposal = replace(proposal, params=(params := action.params.completed(params)))
        if fault := action.params.fault_in(name, params):
            return proposal, scope, _outside(fault)
        read, scope = tuple(scope.facts), scope_with(action.params.view(params))
        scope.read(read)  # so that the trail shows the facts behind the value
    return proposal, scope, None


def _within_the_whole_cap(cap: Cap, proposal: Proposal, _: Scope) -> Refusal | None:
    """Refuse what exceeds the cap even alone, as it would wait for ever. The claim checks the room that is left."""
    if (share := cap.share_of(proposal.params)) is None or share <= cap.at_most:
        return None
    return _outside(f"it would add {share:,} to the cap {cap.name}, which allows {cap.at_most:,} in all")


def _require(name: str, condition: Expression, scope: Scope) -> Refusal | None:
    if condition.holds(scope):
        return None
    return Refusal(Reason.FACT_VIOLATION, f"The check {name} does not hold: {condition.given(scope)}.")


def _needs_approval(condition: Expression, scope: Scope) -> Refusal | None:
    if not condition.holds(scope):
        return None
    why = "this action always does" if condition.text == "true" else condition.given(scope)
    return Refusal(Reason.APPROVAL_REQUIRED, f"This needs a person's approval: {why}.")


def _enough_approvals(needed: int, proposal: Proposal, _: Scope) -> Refusal | None:
    if len(proposal.approvers) >= needed:
        return None
    detail = f"Approved by {' and '.join(proposal.approvers)}. {proposal.action} takes {needed} different people."
    return Refusal(Reason.APPROVAL_REQUIRED, detail)

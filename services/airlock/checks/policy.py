"""Whether a proposal may run."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from airlock.checks.signals import NotHeard, weigh
from airlock.contract.agent import Action, Agent, Tenant
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.problems import unknown
from airlock.contract.runs import Cap, Conduct
from airlock.facts.reader import Facts
from airlock.flow.flow import Flow, Json, Proposal
from airlock.flow.status import Decider, Reason, Refusal

Check = Callable[[Scope], Refusal | None]

COMPUTED = "value"


class Verdict(Struct, frozen=True, gc=False):
    proposal: Proposal | None
    """With its computed parameters."""
    refusal: Refusal | None
    checks: dict[str, str]
    """Each check that was reached: "passed", "asked", or the reason for which it refused."""
    scope: Scope | None = None
    inquiry: str | None = None
    """The check whose witness must be heard before there can be a verdict."""

    @property
    def facts(self) -> Json | None:
        return dict(self.scope.facts) if self.scope and self.scope.facts else None


def judge(flow: Flow, tenant: Tenant, agent: Agent, facts: Facts, *, is_approved: bool) -> Verdict:
    """Apply the checks in order, up to the first that refuses. One that cannot be evaluated refuses."""
    proposal = flow.proposal
    if refusal := bounds(proposal, agent) or _nested(flow, agent):
        return Verdict(proposal, refusal, {"bounds": refusal.reason})
    assert proposal
    action, checks = agent.actions[proposal.action], {"bounds": "passed"}
    if not action.computed:
        scope = facts.scope(flow, tenant, agent, action.params.view(proposal.params))
    else:
        proposal, scope, refusal = _computed(proposal, action, partial(facts.scope, flow, tenant, agent))
        if refusal:
            return Verdict(proposal, refusal, checks | {COMPUTED: refusal.reason}, scope)
    for name, check in _checks_for(flow, proposal, agent, is_approved):
        try:
            refusal = check(scope)
        except Unknown as failure:
            refusal = failure.refusal(Reason.EVIDENCE_UNKNOWN, f"The check {name}")
        except NotHeard:
            return Verdict(proposal, None, checks | {name: "asked"}, scope, inquiry=name)
        checks[name] = refusal.reason if refusal else "passed"
        if refusal:
            break
    return Verdict(proposal, refusal, checks, scope)


def _checks_for(flow: Flow, proposal: Proposal, agent: Agent, is_approved: bool) -> Iterator[tuple[str, Check]]:
    action = agent.actions[proposal.action]
    for cap in action.caps:
        yield cap.name, partial(_within_the_whole_cap, cap, proposal)
    for name, condition in action.requires.items():
        yield name, partial(_require, name, condition)
    if is_approved:  # a person may overrule what follows, unless its facts turned after they had seen it pass
        relied_on = flow.reviews[-1].relied_on if flow.reviews else ()
        signals = (signal for signal in action.signals if signal.name in relied_on and not signal.witness)
        yield from ((signal.name, partial(weigh, signal, flow, proposal, agent)) for signal in signals)
        return
    for signal in action.signals:
        rule = agent.rules.named.get(proposal.author) if proposal.by is Decider.RULE else None
        # A learned rule has only a model's word behind it, so what binds that model binds it too.
        if proposal.by in signal.proposed_by or (rule and rule.is_learned and Decider.MODEL in signal.proposed_by):
            yield signal.name, partial(weigh, signal, flow, proposal, agent)
    if action.needs_approval:
        yield "needs_approval", partial(_needs_approval, action.needs_approval)
    if flow.errand and (why := flow.errand.needs_approval):
        yield "step_approval", lambda _: Refusal(Reason.APPROVAL_REQUIRED, f"This needs a person's approval: {why}.")
    if agent.mode == "approve_all":
        yield (
            "approve_all",
            lambda _: Refusal(Reason.APPROVAL_REQUIRED, f"A person approves all that {agent.name} does."),
        )


def bounds(proposal: Proposal | None, agent: Agent) -> Refusal | None:
    if proposal is None:
        fault: str | None = "nothing is proposed"
    elif (action := agent.actions.get(proposal.action)) is None:
        fault = unknown("action", proposal.action[:100], agent.actions)
    elif proposal.by is Decider.MODEL and not (agent.judgment and proposal.action in agent.judgment.actions):
        fault = f"a model may not propose {proposal.action}"
    else:
        fault = action.asked.fault(action.without_computed(proposal.params))
    return _outside(fault) if fault else None


def _nested(flow: Flow, agent: Agent) -> Refusal | None:
    """Only a person's change can ask for this. The step would wait for the key of the flow that waits for it."""
    if flow.errand and flow.proposal and isinstance(agent.actions[flow.proposal.action].run, Conduct):
        return _outside(f"{flow.proposal.action} runs a workflow, so it cannot be a step of one")
    return None


def changed_since(earlier: Proposal | None, proposal: Proposal | None) -> Refusal | None:
    """A computed value that was approved or granted must still be that value."""
    if earlier is None or proposal is None or earlier is proposal:
        return None
    for name, was in earlier.params.items():
        if (now := proposal.params.get(name)) != was:
            return Refusal(Reason.STALE_CONTEXT, f"params.{name} was {was!r:.80}, and now works out at {now!r:.80}.")
    return None


def unseen_by(approval: Proposal | None, verdict: Verdict, agent: Agent) -> Refusal | None:
    """Nobody has approved a value that was worked out only after their answer."""
    proposal = verdict.proposal
    if not (approval and proposal and verdict.scope and (unseen := sorted(proposal.params.keys() - approval.params))):
        return None
    condition = agent.actions[proposal.action].needs_approval
    with suppress(Unknown):
        if not (condition and condition.holds(verdict.scope)):
            return None
    values = ", ".join(f"params.{name} = {proposal.params[name]!r:.80}" for name in unseen)
    return Refusal(Reason.APPROVAL_REQUIRED, f"This needs approval again, now that it works out at {values}.")


def _outside(fault: str) -> Refusal:
    return Refusal(Reason.CONTRACT_VIOLATION, f"Outside the contract: {fault}{'' if fault.endswith('?') else '.'}")


def _computed(
    proposal: Proposal, action: Action, scope_with: Callable[[Json], Scope]
) -> tuple[Proposal, Scope, Refusal | None]:
    """Work out each `value`, whatever the proposal says that it is."""
    params = action.without_computed(proposal.params)
    scope = scope_with(action.params.view(params))
    for name, expression in action.computed.items():
        try:
            params = params | ({} if (value := expression.value(scope)) is None else {name: value})
        except Unknown as failure:
            return proposal, scope, failure.refusal(Reason.EVIDENCE_UNKNOWN, f"The value of params.{name}")
        proposal = replace(proposal, params=params)
        if fault := action.params.fault_in(name, params):
            return proposal, scope, _outside(fault)
        read, scope = tuple(scope.facts), scope_with(action.params.view(params))
        scope.read(read)  # they belong on the trail
    return proposal, scope, None


def _within_the_whole_cap(cap: Cap, proposal: Proposal, _: Scope) -> Refusal | None:
    """Whether there is room for it now is the claim's to say. This one would wait for ever."""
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

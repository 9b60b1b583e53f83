"""Rechecks a granted proposal just before it is claimed."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from airlock.actions.agent import lines_of
from airlock.adapters.facts.reader import Facts
from airlock.adapters.store.database import Store
from airlock.adapters.store.locks import Versions, versions
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.actions import Action
from airlock.contract.cel.scope import Scope, Unknown
from airlock.domain.claim import Claim, Lock
from airlock.domain.codec import canonical
from airlock.domain.flow import Entry, Flow, Proposal
from airlock.domain.identity import digest
from airlock.domain.status import Decider, Reason, Refusal, Stage, Status
from airlock.domain.steps import Defer, Stop
from airlock.pipeline.executor.binding import claim_for
from airlock.pipeline.executor.contention import Contended, ContendedFacts
from airlock.pipeline.policy import PolicyResult, changed_since, judge, too_old
from airlock.runtime.contract_cache import FlowContext

MAX_REROUTES = 3


class Prepared(Struct, frozen=True, gc=False):
    step: Flow | Stop | Defer
    """The flow with the claim that it needs, or its next step if it must not be claimed."""
    locks: tuple[Lock, ...] = ()


def lock_versions(store: Store, contended: ContendedFacts, now: datetime) -> Versions:
    """Call it before `prepare` reads any fact."""
    if not (tenants := {tenant for tenant, _ in contended}):
        return Versions({}, now)
    with store.reading() as transaction:
        return versions(transaction, tenants, now)


def prepare(context: FlowContext, facts: Facts, now: datetime, contended: ContendedFacts | None = None) -> Prepared:
    """Judge the proposal again, by the current contract and fresh facts, and bind the action's values."""
    flow, agent = context.flow, context.agent
    assert flow.grant
    assert flow.proposal
    proposal, revision = flow.proposal, flow.grant.revision
    if outdated := _outdated(flow, proposal, flow.grant.expires_at, agent, now):
        return Prepared(outdated)
    action = agent.actions.get(proposal.action)
    # Only the revision is signed, and only the digest tells two revisions of one number apart after a restore.
    is_unchanged = revision == context.tenant.revision and flow.grant.contracts == context.tenant.digest
    if action and not agent.facts and flow.grant.contracts and is_unchanged:
        # The same contract and the same signed values would give the gate's verdict again.
        params = action.params.view(proposal.params)
        verdict = PolicyResult(proposal, None, {}, facts.scope(flow, context.tenant, agent, params))
    else:
        verdict = judge(flow, context.tenant, agent, facts, is_approved=flow.grant.approver is not None)
    # A new revision may have a verifier that the gate has not asked, or a cooling-off that it has not applied.
    if verdict.inquiry or (action and action.cooling_off and flow.revision != revision):
        return Prepared(Defer(flow, at_once=True))
    scope, refusal = verdict.scope, verdict.refusal or changed_since(proposal, verdict.proposal)
    if scope and not (refusal := refusal or _rule_no_longer_matches(flow, agent, scope)) and agent.facts:
        refusal = _rule_gives_other_params(flow, agent, scope)
        if refusal and refusal.reason is Reason.STALE_CONTEXT and flow.reroutes < MAX_REROUTES:
            return Prepared(_routed_again(flow, refusal, now))
    if refusal:
        if refusal.reason.status is not Status.HELD:
            refusal = Refusal(Reason.STALE_CONTEXT, f"Things have changed since it was decided. {refusal.detail}")
    elif scope:
        try:
            flow = replace(flow, claim=claim_for(context, agent.actions[proposal.action], scope))
        except Unknown as unknown:
            refusal = unknown.refusal(Reason.EVIDENCE_UNKNOWN, f"The action {proposal.action}")
    if verdict.facts or flow.revision != revision:
        flow = flow.noting(Entry(Stage.EXECUTOR, now, "Checked again.", flow.revision, verdict.facts, verdict.checks))
    if not refusal and agent.mode == "shadow":
        refusal = Refusal(Reason.SHADOW, f"{agent.name} is in shadow mode. It would have run {proposal.action}.")
    to_lock = contended and contended.get((flow.tenant, agent.name))
    locks = _locks(context, action, scope, to_lock) if action and scope and to_lock else ()
    if refusal or not flow.claim:
        assert refusal
        return Prepared(Stop(flow, refusal), locks)
    if locks or flow.inherited:
        flow = replace(flow, claim=_with_locks(context, flow.claim, locks))
    return Prepared(flow, locks)


def _with_locks(context: FlowContext, claim: Claim, locks: tuple[Lock, ...]) -> Claim:
    if claim.children:
        claim = replace(claim, children=replace(claim.children, lines=lines_of(context, claim.children)))
    return replace(claim, locks=locks)


def _outdated(flow: Flow, proposal: Proposal, expires_at: datetime, agent: Agent, now: datetime) -> Stop | Defer | None:
    if refusal := too_old(flow, agent, now):
        return Stop(flow, refusal)
    rule = agent.rules.named.get(proposal.author)
    if now > min(expires_at, proposal.at + agent.valid_for):
        refusal = Refusal(Reason.EXPIRED, "The proposal waited for longer than valid_for allows.")
    elif proposal.by is Decider.RULE and not (rule and rule.action == proposal.action):
        refusal = Refusal(Reason.STALE_CONTEXT, f"The contract no longer has rule {proposal.author} for this action.")
    else:
        return None
    if proposal.by is not Decider.RULE or flow.reroutes >= MAX_REROUTES:
        return Stop(flow, refusal)
    return _routed_again(flow, refusal, now)


def _routed_again(flow: Flow, refusal: Refusal, now: datetime) -> Defer:
    """Only for a rule's proposal, since asking a model or a person again has a cost."""
    entry = Entry(Stage.EXECUTOR, now, f"{refusal.detail} It is routed again.")
    return Defer(flow.noting(entry, reroutes=flow.reroutes + 1, hold=None), at_once=True, to=Stage.ROUTER)


def _rule_no_longer_matches(flow: Flow, agent: Agent, scope: Scope) -> Refusal | None:
    rule = agent.rules.named.get(flow.deciding_rule or "")
    try:
        if not (rule and rule.when) or rule.when.holds(scope):
            return None
    except Unknown as unknown:
        return unknown.refusal(Reason.RULE_ERROR, f"Rule {flow.deciding_rule}")
    return Refusal(Reason.STALE_CONTEXT, f"Rule {rule.name} no longer matches: {rule.when.given(scope)}.")


def _rule_gives_other_params(flow: Flow, agent: Agent, scope: Scope) -> Refusal | None:
    """An amount that a rule took from a fact must still be what that fact gives."""
    proposal = flow.proposal
    if not proposal or proposal.by is not Decider.RULE or flow.is_a_workflow_step:
        return None
    if not ((rule := agent.rules.named.get(proposal.author)) and rule.params_from_facts):
        return None
    try:
        fresh = proposal.params | {name: each.value(scope) for name, each in rule.params_from_facts.items()}
    except Unknown as unknown:
        return unknown.refusal(Reason.RULE_ERROR, f"Rule {rule.name}")
    return changed_since(proposal, agent.completed(replace(proposal, params=fresh)))


def _locks(context: FlowContext, action: Action, scope: Scope, contended: Mapping[str, Contended]) -> tuple[Lock, ...]:
    """On the facts that this flow was judged on or will be verified by, among those that some action could change."""
    locks: dict[str, Lock] = {}
    read = (*scope.facts, *scope.failures, *(action.verify.facts if action.verify else ()))
    for name in sorted(contended.keys() & read):
        with suppress(Unknown):
            texts = sorted({_loosely(each.value(scope)) for each in context.agent.facts[name].identifying})
            for subject in sorted(contended[name].subjects):
                key = digest(canonical([context.tenant.name, subject, texts]))
                if key not in locks or not locks[key].is_exclusive:
                    locks[key] = Lock(key, action.name in contended[name].changed_by, name)
    return tuple(locks.values())


def _loosely(value: object) -> str:
    """A source may take 7, 7.0 and '007' for one customer, or `Ann` and `ann `. Sharing a lock is always safe."""
    with suppress(ArithmeticError):
        return str(Decimal(str(value)).normalize())
    return "".join(filter(str.isalnum, str(value).casefold()))

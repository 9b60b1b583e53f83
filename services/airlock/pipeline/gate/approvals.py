"""An approval covers one action with its parameters, and nothing else."""

from contextlib import suppress

from airlock.contract.agent import Agent
from airlock.contract.cel.scope import Unknown
from airlock.domain.codec import canonical
from airlock.domain.flow import Proposal
from airlock.domain.status import Decider, Reason, Refusal
from airlock.pipeline.policy import PolicyResult


def covers(approval: Proposal | None, proposal: Proposal | None, agent: Agent) -> bool:
    """Whether a proposal in a person's name matches their stored approval. Other proposals need none."""
    if proposal is None or proposal.by is not Decider.PERSON:
        return True
    return approval is not None and _chosen(approval, agent) == _chosen(proposal, agent)


def computed_after_approval(approval: Proposal | None, verdict: PolicyResult, agent: Agent) -> Refusal | None:
    """Ask again if the action needs approval and has a parameter that was computed only after the approval."""
    proposal = verdict.proposal
    if not (approval and proposal and verdict.scope and (unseen := sorted(proposal.params.keys() - approval.params))):
        return None
    condition = agent.actions[proposal.action].needs_approval
    with suppress(Unknown):
        if not (condition and condition.holds(verdict.scope)):
            return None
    values = ", ".join(f"params.{name} = {proposal.params[name]!r:.80}" for name in unseen)
    return Refusal(Reason.APPROVAL_REQUIRED, f"This needs approval again, now that it works out at {values}.")


def _chosen(proposal: Proposal, agent: Agent) -> bytes:
    action = agent.actions.get(proposal.action)
    return canonical([proposal.approvers, proposal.action, action and action.without_computed(proposal.params)])

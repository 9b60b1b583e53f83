"""An approval is of one action with its parameters, and of nothing else."""

from airlock.contract.agent import Agent
from airlock.flow.flow import Proposal
from airlock.flow.identity import canonical
from airlock.flow.status import Decider


def covers(approval: Proposal | None, proposal: Proposal | None, agent: Agent) -> bool:
    """Whether a proposal that bears a person's name is the one that they gave."""
    if proposal is None or proposal.by is not Decider.PERSON:
        return True
    return approval is not None and _chosen(approval, agent) == _chosen(proposal, agent)


def _chosen(proposal: Proposal, agent: Agent) -> bytes:
    action = agent.actions.get(proposal.action)
    return canonical([proposal.author, proposal.action, action and action.without_computed(proposal.params)])

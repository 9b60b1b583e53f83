"""Evidence against a proposal that a person may overrule."""

from airlock.contract.agent import Agent
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.evidence import Signal
from airlock.flow.flow import Flow, Proposal
from airlock.flow.status import Reason, Refusal


class NotHeard(Exception):
    """The signal's witness has yet to be asked about this proposal."""


def weigh(signal: Signal, flow: Flow, proposal: Proposal, agent: Agent, scope: Scope) -> Refusal | None:
    grounds = []
    if signal.says:
        if not signal.says.holds(found := signal.phrases.find(agent.texts(flow.event.data))):
            return None
        said = sorted(repr(phrase.strip()) for phrase in found)
        grounds.append(f"the message says {' and '.join(said)}" if said else "the message has none of its phrases")
    if signal.when:
        if not signal.when.holds(scope):
            return None
        grounds.append(signal.when.given(scope))
    if signal.witness:
        return _testimony(signal, flow, proposal, agent)
    return Refusal(
        Reason.EVIDENCE_CONFLICT, f"The check {signal.name} rules out {proposal.action}: {'; '.join(grounds)}."
    )


def _testimony(signal: Signal, flow: Flow, proposal: Proposal, agent: Agent) -> Refusal | None:
    """A witness is asked once about each proposal. Asking until it gives way would only be fishing."""
    heard = {each.subject: each for each in flow.deliberation.testimony if each.check == signal.name}
    if testimony := heard.get(agent.subject(signal, proposal)):
        return Refusal(testimony.reason, testimony.detail) if testimony.reason else None
    if len(heard) > agent.leash.budget.attempts:
        raise Unknown("the proposal has changed each time that it was asked about")
    raise NotHeard

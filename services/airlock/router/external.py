"""The proposal that a user's own agent sent with the event. It has a model's standing, and no more."""

from datetime import datetime
from difflib import get_close_matches

from airlock.contract.spec import PROPOSAL, UNROUTED
from airlock.flow.flow import Entry, Flow, Proposal
from airlock.flow.status import Decider, Reason, Refusal, Stage
from airlock.flow.steps import Forward, Step, Stop

AUTHOR = "external"


def brought_with(flow: Flow, now: datetime) -> Step:
    brought = flow.event.data.get(PROPOSAL)
    if brought is None:
        return Stop(flow, Refusal(Reason.UNROUTED, "No rule matched, and the event brings no proposal."))
    action, params = (brought.get("action"), brought.get("params")) if isinstance(brought, dict) else (None, None)
    is_misspelt = isinstance(brought, dict) and "params" not in brought and get_close_matches("params", brought)
    if not isinstance(action, str) or not isinstance(params, dict | None) or is_misspelt:
        detail = 'The event\'s proposal is not of the form {"action": NAME, "params": {...}}.'
        return Stop(flow, Refusal(Reason.CONTRACT_VIOLATION, detail))
    if action == UNROUTED:
        return Stop(flow, Refusal(Reason.UNROUTED, "The event's proposal is to ask a person."))
    # The action's name becomes a column of the log, whether or not the contract has it.
    proposal = Proposal(action[:101], params or {}, Decider.MODEL, now, AUTHOR)
    return Forward(
        flow.noting(Entry(Stage.ROUTER, now, f"The event proposes {action:.100}."), proposal=proposal), Stage.GATE
    )

"""Reversing executed decisions, one or many. A reversal is a flow of its own, which proposes the action's `undo`."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from airlock.adapters.decision_log.forgetting import records_of
from airlock.adapters.store import answers, flows, verdicts
from airlock.adapters.store.audit import Author
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.flows import FlowRow
from airlock.adapters.store.journal import Dispatch
from airlock.adapters.store.verdicts import VerdictRow
from airlock.contract.agent import Agent
from airlock.contract.cel.scope import Unknown
from airlock.contract.recorded import scope_by_type
from airlock.domain.claim import Claimed, Undoing
from airlock.domain.flow import FORMAT, Entry, Flow, Proposal
from airlock.domain.grouping import grouped
from airlock.domain.identity import reversal_dfid_of
from airlock.domain.rebuilding import event_of
from airlock.domain.record import Record
from airlock.domain.status import REVIEW, Decider, Stage, Status
from airlock.domain.steps import Forward
from airlock.operations.api import LocalApi
from airlock.operations.review.obstacles import BEING_REVERSED, REVERSED_ALREADY, Obstacle, agent_that_acted
from airlock.operations.review.verdicts import why_not_counted
from airlock.pipeline.policy import bounds

_MAY_HAVE_NO_EFFECT = (Status.REJECTED, Status.SKIPPED)


class Request(NamedTuple):
    """Who asks for reversals, when and how."""

    by: Author
    note: str
    at: datetime
    release: bool
    seconds: float | None = None


class Reversal(NamedTuple):
    """One that is ready to be stored."""

    verdict: VerdictRow
    flow: Flow
    attempt: int
    """How many earlier reversals of the decision ended with no effect."""


def prepare(api: LocalApi, tenant: str, records: Sequence[Record], request: Request) -> dict[str, Reversal | Obstacle]:
    """Each decision's reversal, or why it can have none. Nothing is stored."""
    family = {dfid for record in records for dfid in (record.dfid, *_relatives(record))}
    contracts, earlier = api.contract_cache.tenant(tenant), _earlier_attempts(api, tenant, family)
    undone = {dfid for dfid, found in earlier.items() if isinstance(found, Obstacle)}
    with api.store.reading() as transaction:
        undoing = verdicts.undos(transaction, {record.parent for record in records if record.parent})

    def one(record: Record) -> Reversal | Obstacle:
        if isinstance(attempt := earlier.get(record.dfid, 0), Obstacle):
            return attempt
        if record.parent in undoing:
            return Obstacle("itself a reversal", f"{record.dfid} is a part of the reversal {record.parent}")
        # A parent's undo covers what its children did, so reversing both would undo that twice.
        if relative := next((dfid for dfid in _relatives(record) if dfid in undone), None):
            return Obstacle(
                "its parent or a child is reversed", f"{record.dfid} goes with {relative}, which is reversed"
            )
        try:
            reversal = _reversal(record, agent_that_acted(contracts, record), request, attempt)
        except Obstacle as obstacle:
            return obstacle
        undone.add(record.dfid)
        return reversal

    return {record.dfid: one(record) for record in records}


def _relatives(record: Record) -> tuple[str, ...]:
    return (record.parent, *record.children) if record.parent else record.children


def start(
    api: LocalApi, transaction: Transaction, reversals: Sequence[Reversal]
) -> tuple[dict[str, Obstacle], Dispatch]:
    """Store the reversals and send them to the gate. Also returns the decisions that someone else reversed first."""
    won = verdicts.add_all(transaction, [(each.verdict, f"reversal {each.attempt}") for each in reversals])
    started = [each for each in reversals if each.verdict.dfid in won]
    flows.register(transaction, {each.flow.dfid: each.flow for each in started}, api.clock())
    answers.record(transaction, [(r.flow, r.verdict.verdict, r.verdict.by, r.flow.proposal) for r in started])
    lost = {
        dfid: Obstacle(BEING_REVERSED, f"someone else reversed {dfid} just now", each.flow.dfid)
        for each in reversals
        if (dfid := each.verdict.dfid) not in won
    }
    return lost, api.journal.write(transaction, REVIEW, [Forward(each.flow, Stage.GATE) for each in started])


def _earlier_attempts(api: LocalApi, tenant: str, dfids: Collection[str]) -> dict[str, int | Obstacle]:
    """For each decision that has had reversals: how many, or an obstacle if the last has had an effect or still may."""
    with api.store.reading() as transaction:
        asked = grouped(verdicts.reversing(transaction, dfids), lambda each: each.dfid)
        # Not simply the latest by time, since the clocks of two servers may differ.
        last = {dfid: reversal_dfid_of(dfid, len(attempts) - 1) for dfid, attempts in asked.items()}
        stored = flows.look_up(transaction, last.values())
    # Only the log says whether a rejected flow had an effect, and what became of one that the store has forgotten.
    unclear = [dfid for dfid in last.values() if dfid not in stored or stored[dfid].status in _MAY_HAVE_NO_EFFECT]
    history = sorted(records_of(api.log, tenant, unclear) if unclear else [], key=lambda record: record.seq)
    logged = {record.dfid: record for record in history}
    found: dict[str, int | Obstacle] = {}
    for dfid, reversal in last.items():
        kind = _kind_of_obstacle(stored.get(reversal), logged.get(reversal))
        message = f"{dfid} has been reversed already, by {asked[dfid][-1].by}, in {reversal}"
        found[dfid] = Obstacle(kind, message, reversal) if kind else len(asked[dfid])
    return found


def _kind_of_obstacle(stored: FlowRow | None, logged: Record | None) -> str | None:
    """Of an earlier reversal. None if it has ended with no effect."""
    if logged and logged.status in _MAY_HAVE_NO_EFFECT:
        # A rejected flow has a result if its statement was committed, and that counts as an effect.
        return None if logged.result is None and not logged.erased else REVERSED_ALREADY
    return REVERSED_ALREADY if stored is None or stored.status == Status.EXECUTED else BEING_REVERSED


def _reversal(record: Record, agent: Agent, request: Request, attempt: int) -> Reversal:
    proposal, dfid = _undo_proposal(record, agent, request), reversal_dfid_of(record.dfid, attempt)
    verdict = VerdictRow(
        dfid=record.dfid,
        tenant=record.tenant,
        agent=agent.name,
        at=request.at,
        occasion="hindsight",
        verdict="reverse",
        by=request.by.name,
        key=request.by.key,
        seconds=request.seconds,
        proposer=record.proposer,
        action=proposal.action,
        note=request.note,
        reversal=dfid,
    )
    said = f"{request.by.name} reverses {record.dfid}{' and releases its once_per key' * request.release}."
    did = agent.actions[record.action or ""]
    claimed = record.claimed or (None if did.once_per or did.caps else Claimed())
    # Revision 0 makes the gate check that the event still fits its agent.
    flow = Flow(
        FORMAT,
        dfid,
        record.tenant,
        agent.name,
        0,
        event_of(record),
        proposal=proposal,
        trail=(Entry(REVIEW, request.at, f"{said} Note: {request.note}" if request.note else said),),
        reverses=record.dfid,
        undoing=Undoing(proposal.action, record.at, claimed, request.release, record.job),
    )
    return Reversal(verdict, flow, attempt)


def _undo_proposal(record: Record, agent: Agent, request: Request) -> Proposal:
    action = agent.actions.get(record.action or "")
    if record.reverses:
        raise Obstacle("itself a reversal", f"{record.dfid} is itself a reversal; to act again, publish a new event")
    if not (action and action.undo):
        message = f"the contract gives {record.action} no `undo`, so it cannot be reversed from here"
        raise Obstacle(f"{record.action} has no `undo`", message)
    if fault := agent.event.fault(record.event):
        message = f"its event no longer fits the contract, so the gate could not check a reversal: {fault}"
        raise Obstacle("the event no longer fits the contract", message)
    scope, asked = scope_by_type(record, agent), agent.actions[action.undo.action].asked.fields
    try:
        given = {name: expression.value(scope) for name, expression in action.undo.params.items()}
    except Unknown as failure:
        kind = f"the undo of {action.name} cannot be worked out"
        raise Obstacle(kind, f"{kind}: {failure}") from None
    params = {
        name: value for name, value in ((record.params or {}) | given).items() if name in asked and value is not None
    }
    proposal = Proposal(action.undo.action, params, Decider.PERSON, request.at, request.by.name)
    if outside := bounds(proposal, agent):
        raise Obstacle(f"the undo of {action.name} is out of bounds", outside.detail)
    if why_not := why_not_counted(request.by, proposal.action, agent):
        raise Obstacle(f"the undo of {action.name} takes several people", why_not)
    return proposal

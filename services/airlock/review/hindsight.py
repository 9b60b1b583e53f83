"""Verdicts on decisions that have been executed.

Such a decision gets no new record, since whoever acts on `executed` records would act again.
A reversal is a flow of its own.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from airlock.checks.policy import bounds
from airlock.contract.agent import Agent
from airlock.contract.cel.scope import Unknown
from airlock.contract.fields import ANYTHING
from airlock.contract.problems import unknown
from airlock.contract.recorded import scope_of
from airlock.contract.spec import UNROUTED
from airlock.flow.clock import Clock
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.flow import FORMAT, Entry, Event, Flow, Proposal
from airlock.flow.identity import canonical, digest, reversal_dfid_of
from airlock.flow.record import Record
from airlock.flow.status import REVIEW, Decider, Reason, Stage, Status
from airlock.flow.steps import Forward
from airlock.flow.values import signed
from airlock.log.decisions import DecisionLog
from airlock.review.timing import seconds_taken
from airlock.review.verdicts import Answer, changed
from airlock.runner.catalog import Catalog
from airlock.store import answers, flows, spot_checks, verdicts
from airlock.store.database import Store, Transaction
from airlock.store.journal import Dispatch, Journal
from airlock.store.verdicts import Said

Look = Literal["right", "wrong", "reverse"]


@dataclass(frozen=True)
class Hindsight:
    log: DecisionLog
    store: Store
    catalog: Catalog
    journal: Journal
    clock: Clock

    def take(self, record: Record, look: Look, answer: Answer, key: str) -> tuple[Said, Dispatch]:
        """Of two at once, one wins and the other is told."""
        agent = self._agent_of(record, look)
        if (look == "wrong") != (answer.action is not None) or (answer.params and look != "wrong"):
            raise UsageError(
                f"wrong takes the right action, or {UNROUTED} if a person should have decided; no other does"
            )
        by, note, now = signed("name", answer.by), answer.note.strip() and signed("note", answer.note), self.clock()
        if look == "wrong":
            _check_the_right_action(record, answer, agent, now)
        attempts = self._reversals_without_effect(record) if look == "reverse" else 0
        with self.store.transaction() as transaction:
            said = Said(
                dfid=record.dfid,
                tenant=record.tenant,
                agent=agent.name,
                at=now,
                occasion="hindsight",
                verdict=look,
                by=by,
                key=key,
                seconds=seconds_taken(transaction, record.tenant, by, answer.seconds, now),
                proposer=record.proposer,
                action=answer.action,
                params=answer.params,
                note=note,
            )
            if look == "reverse":
                return self._reverse(transaction, record, said, agent, attempts)
            return _mark(transaction, said), Dispatch([])

    def _reversals_without_effect(self, record: Record) -> int:
        """Raises if one has had an effect, or may yet. A rejected flow has a result if its statement was committed."""
        with self.store.reading() as transaction:
            earlier = [(each.by, each.reversal) for each in verdicts.on(transaction, record.dfid) if each.reversal]
        for by, dfid in earlier[-1:]:
            last = next(reversed(self.log.history(dfid, record.tenant)), None)
            if not (
                last and last.status in (Status.REJECTED, Status.SKIPPED) and last.result is None and not last.erased
            ):
                raise AirlockError(f"{record.dfid} has been reversed already, by {by}, in {dfid}")
        return len(earlier)

    def _reverse(
        self, transaction: Transaction, record: Record, said: Said, agent: Agent, attempt: int
    ) -> tuple[Said, Dispatch]:
        proposal, dfid = _undoing(record, agent, said), reversal_dfid_of(record.dfid, attempt)
        said = replace(said, action=proposal.action, reversal=dfid)
        if not verdicts.add(transaction, said, f"reversal {attempt}"):
            raise AirlockError(f"someone else reversed {record.dfid} just now")
        event = Event(
            record.event_id or "",
            record.event_type or "",
            record.event,
            digest(canonical(record.event)),
            record.source or "",
        )
        entry = Entry(REVIEW, said.at, f"{said.by} reverses {record.dfid}.{f' Note: {said.note}' if said.note else ''}")
        # Revision 0 makes the gate check that the event still fits its agent.
        flow = Flow(
            FORMAT, dfid, record.tenant, agent.name, 0, event, proposal=proposal, trail=(entry,), reverses=record.dfid
        )
        flows.register(transaction, {dfid: flow}, said.at)
        answers.record(transaction, flow, said.verdict, said.by, proposal)
        return said, self.journal.write(transaction, REVIEW, [Forward(flow, Stage.GATE)])

    def _agent_of(self, record: Record, look: Look) -> Agent:
        is_as_if = record.reason is Reason.SHADOW and look != "reverse"
        if record.status is not Status.EXECUTED and not is_as_if:
            raise AirlockError(f"{record.dfid} was not executed: it is {record.status}")
        if record.erased:
            raise AirlockError(f"the data of {record.dfid} has been erased")
        if (agent := self.catalog.tenant(record.tenant).agents.get(record.agent or "")) is None:
            raise AirlockError(f"the contracts no longer have the agent {record.agent}")
        return agent


def _mark(transaction: Transaction, said: Said) -> Said:
    """What was thought right may turn out wrong. Nothing else is said twice."""
    earlier = [each for each in verdicts.on(transaction, said.dfid) if each.verdict in ("right", "wrong")]
    if earlier and (earlier[-1].verdict, said.verdict) != ("right", "wrong"):
        raise AirlockError(f"{said.dfid} has been marked already: {earlier[-1].verdict}, by {earlier[-1].by}")
    said = replace(said, occasion="spot check") if spot_checks.answer(transaction, said.dfid) else said
    if not verdicts.add(transaction, said, f"look {len(earlier)}"):
        raise AirlockError(f"someone else marked {said.dfid} just now")
    return said


def _check_the_right_action(record: Record, answer: Answer, agent: Agent, now: datetime) -> None:
    if answer.action not in (*agent.actions, UNROUTED):
        raise UsageError(unknown("action", (answer.action or "")[:100], [*agent.actions, UNROUTED]))
    if answer.params and (outside := bounds(changed(answer, answer.by, now, agent), agent)):
        raise AirlockError(outside.detail)
    did = agent.actions.get(record.action or "")
    if did and answer.action == did.name and answer.params in (None, {}, did.without_computed(record.params or {})):
        raise UsageError(f"{record.action} is what it did; name another action, or give the right params")


def _undoing(record: Record, agent: Agent, said: Said) -> Proposal:
    action = agent.actions.get(record.action or "")
    if record.reverses:
        raise AirlockError(f"{record.dfid} is itself a reversal; to act again, publish a new event")
    if not (action and action.undo):
        raise AirlockError(f"the contract gives {record.action} no `undo`, so it cannot be reversed from here")
    if fault := agent.event.fault(record.event):
        raise AirlockError(f"its event no longer fits the contract, so the gate could not check a reversal: {fault}")
    scope, asked = scope_of(record, agent), agent.actions[action.undo.action].asked.fields
    scope.bind("result", ANYTHING.view(record.result or {}))
    try:
        given = {name: expression.value(scope) for name, expression in action.undo.params.items()}
    except Unknown as failure:
        raise AirlockError(f"the undo of {action.name} cannot be worked out: {failure}") from None
    params = {
        name: value for name, value in ((record.params or {}) | given).items() if name in asked and value is not None
    }
    proposal = Proposal(action.undo.action, params, Decider.PERSON, said.at, said.by)
    if outside := bounds(proposal, agent):
        raise AirlockError(outside.detail)
    return proposal

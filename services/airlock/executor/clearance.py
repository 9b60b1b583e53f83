"""Leave to send a slow action now: its last look and its claim, for a batch of them at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from airlock.checks.grants import Keyring
from airlock.executor.conclusions import unknown_outcome
from airlock.executor.preparation import prepare
from airlock.facts.reader import FactReader, Sources
from airlock.flow.claim import Target
from airlock.flow.clock import Clock
from airlock.flow.flow import Flow
from airlock.flow.status import Refusal
from airlock.flow.steps import Defer, Step, Stop
from airlock.runner.catalog import Catalog
from airlock.store import breakers, claims, waiting
from airlock.store.database import Store


class Ticket(NamedTuple):
    flow: Flow
    target: Target
    owner: str


Cleared = Flow | Step | None
"""The flow with its claim; or what becomes of it instead; or None, if its lease has passed to another."""


@dataclass(frozen=True)
class Clearance:
    store: Store
    catalog: Catalog
    sources: Sources
    keyring: Keyring
    clock: Clock

    def clear(self, tickets: Sequence[Ticket]) -> list[Cleared]:
        looked = self._last_look([ticket for ticket in tickets if not ticket.flow.claim])
        resumed = [ticket.flow for ticket in tickets if ticket.flow.claim]
        with self.store.transaction() as transaction:
            now, ours = self.clock(), waiting.still_leased(transaction, ((t.flow.dfid, t.owner) for t in tickets))
            wanted = [each for each in looked.values() if isinstance(each, Flow) and each.dfid in ours]
            claimed, refused = claims.claim(transaction, wanted, now)
            # The flow's own row becomes its claim. Whoever leases it next knows that it may have been sent.
            waiting.rewrite(transaction, claimed)
            stopped = breakers.refusals(transaction, ((flow.tenant, flow.agent) for flow in resumed), lock=False)
        # A copy is in neither list. Any step of its own changes nothing, and ends its row.
        cleared: dict[str, Cleared] = {**looked, **{flow.dfid: Defer(flow) for flow in wanted}}
        cleared |= {flow.dfid: flow for flow in claimed} | {step.flow.dfid: step for step in refused}
        cleared |= {flow.dfid: _again(flow, stopped.get((flow.tenant, flow.agent)), now) for flow in resumed}
        return [cleared[ticket.flow.dfid] if ticket.flow.dfid in ours else None for ticket in tickets]

    def _last_look(self, tickets: list[Ticket]) -> dict[str, Flow | Step]:
        # Its grant was verified when it was queued, a turn ago. If that key has gone since, the gate signs anew.
        signed = [t.flow for t in tickets if not self.keyring.fault(replace(t.flow, turn=t.flow.turn - 1))]
        cases, misfits = self.catalog.cases(signed)
        cases, unwatched = self.catalog.watched(cases)
        with FactReader(self.sources) as facts:
            prepared = facts.map(partial(prepare, facts=facts, now=self.clock()), cases)
        looked: dict[str, Flow | Step] = {step.flow.dfid: step for step in misfits + unwatched}
        looked |= {case.flow.dfid: each.step for case, each in zip(cases, prepared, strict=True)}
        return {ticket.flow.dfid: _if_unchanged(ticket, looked.get(ticket.flow.dfid)) for ticket in tickets}


def _if_unchanged(ticket: Ticket, looked: Flow | Step | None) -> Flow | Step:
    if looked is None or (isinstance(looked, Flow) and looked.claim and looked.claim.target != ticket.target):
        return Defer(ticket.flow, at_once=True)
    return looked


def _again(flow: Flow, breaker: Refusal | None, now: datetime) -> Flow | Step:
    """An earlier try may have changed the facts, so they are not read again. The grant's own time bounds it."""
    assert flow.grant
    if now > flow.grant.expires_at:
        return unknown_outcome(flow, "valid_for ran out before a try had a clear result")
    return Stop(flow, breaker, keeps_claim=True) if breaker else flow

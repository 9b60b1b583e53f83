"""Rechecks and claims slow actions in batches, just before they are sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from airlock.adapters.facts.reader import FactReader, FactSources
from airlock.adapters.store import breakers, claims, jobs, waiting
from airlock.adapters.store.action_rates import RateLedger
from airlock.adapters.store.database import Store, Transaction
from airlock.adapters.store.journal import Journal
from airlock.adapters.store.locks import Versions
from airlock.domain.claim import Target
from airlock.domain.clock import Clock
from airlock.domain.flow import Flow
from airlock.domain.status import Refusal
from airlock.domain.steps import Defer, Queue, Step, Stop, Wait
from airlock.pipeline.executor.conclusions import unknown_outcome
from airlock.pipeline.executor.contention import Contention
from airlock.pipeline.executor.preparation import lock_versions, prepare
from airlock.pipeline.grants import Keyring
from airlock.runtime.contract_cache import ContractCache

_WHILE_PAUSED = timedelta(seconds=5)


class ClaimRequest(NamedTuple):
    flow: Flow
    target: Target
    owner: str


ClaimResult = Flow | Step | None
"""The claimed flow, or its next step if it is not claimed, or None if another executor now has its lease."""


@dataclass(frozen=True)
class Claimer:
    store: Store
    journal: Journal
    contract_cache: ContractCache
    sources: FactSources
    contention: Contention
    keyring: Keyring
    clock: Clock

    def claim(self, batch: Sequence[ClaimRequest]) -> list[ClaimResult]:
        rechecked, seen = self._recheck([request for request in batch if not request.flow.claim])
        resumed = [request.flow for request in batch if request.flow.claim]
        with self.journal.transaction() as transaction:
            now, leased = self.clock(), waiting.still_leased(transaction, ((t.flow.dfid, t.owner) for t in batch))
            wanted = [each for each in rechecked.values() if isinstance(each, Flow) and each.dfid in leased]
            halted = jobs.stopping(transaction, resumed, now)
            claimed, refused = claims.claim(transaction, now, wanted, self.contract_cache.monitor_timeout, seen)
            # Store the claim in the flow's waiting row, so that the next executor knows that it may have been sent.
            waiting.rewrite(transaction, claimed)
            stopped = breakers.stopping(transaction, resumed, lock=False)
            retries = [_retry_or_stop(f, stopped.get(f.dfid), halted.get(f.dfid), now) for f in resumed]
            retries = _within_rates(transaction, retries, now)
        # A duplicate is neither claimed nor refused. Deferring it only deletes its waiting row.
        results: dict[str, ClaimResult] = {**rechecked, **{flow.dfid: Defer(flow) for flow in wanted}}
        results |= {flow.dfid: flow for flow in claimed} | {step.flow.dfid: step for step in refused}
        results |= {flow.dfid: retry for flow, retry in zip(resumed, retries, strict=True)}
        return [results[request.flow.dfid] if request.flow.dfid in leased else None for request in batch]

    def _recheck(self, batch: list[ClaimRequest]) -> tuple[dict[str, Flow | Step], Versions]:
        # If the key that signed a grant has been retired, the gate signs again.
        signed = [_with_signed_version(t.flow) for t in batch if not self.keyring.fault_after_waiting(t.flow)]
        contexts, misfits = self.contract_cache.contexts(signed)
        contexts, unwatched = self.contract_cache.watched(contexts)
        contended = self.contention.of(contexts)
        seen = lock_versions(self.store, contended, self.clock())
        with FactReader(self.sources) as facts:
            prepared = facts.map(partial(prepare, facts=facts, now=self.clock(), contended=contended), contexts)
        rechecked: dict[str, Flow | Step] = {step.flow.dfid: step for step in misfits + unwatched}
        rechecked |= {context.flow.dfid: each.step for context, each in zip(contexts, prepared, strict=True)}
        return {request.flow.dfid: _if_unchanged(request, rechecked.get(request.flow.dfid)) for request in batch}, seen


def _with_signed_version(flow: Flow) -> Flow:
    assert flow.grant
    return replace(flow, grant=replace(flow.grant, version=flow.version - 1)) if flow.grant.version is None else flow


def _if_unchanged(request: ClaimRequest, rechecked: Flow | Step | None) -> Flow | Step:
    if rechecked is None or (
        isinstance(rechecked, Flow) and rechecked.claim and rechecked.claim.target != request.target
    ):
        return Defer(request.flow, at_once=True)
    return rechecked


def _within_rates(transaction: Transaction, retries: list[Flow | Step], now: datetime) -> list[Flow | Step]:
    rates = RateLedger(transaction, [each for each in retries if isinstance(each, Flow)], now)

    def in_turn(flow: Flow) -> Flow | Step:
        return Wait(flow, Queue.ACTION, turn) if (turn := rates.later_turn(flow)) else rates.take(flow)

    results = [in_turn(each) if isinstance(each, Flow) else each for each in retries]
    rates.save()
    return results


def _retry_or_stop(flow: Flow, breaker: Refusal | None, by_its_job: Step | None, now: datetime) -> Flow | Step:
    """An earlier attempt may have changed the facts, so they are not rechecked. The grant's expiry ends retries."""
    assert flow.grant
    if now > flow.grant.expires_at:
        return unknown_outcome(flow, "valid_for ran out before a try had a clear result")
    if isinstance(by_its_job, Stop):
        return unknown_outcome(flow, "its job was cancelled before a try had a clear result")
    if by_its_job:  # it is paused, but must keep its claim
        return Wait(flow, Queue.ACTION, now + _WHILE_PAUSED)
    return Stop(flow, breaker, keeps_claim=True) if breaker else flow

"""Verify, claim, act, and say what came of it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from airlock.checks.grants import Keyring
from airlock.contract.cel.scope import Unreachable
from airlock.executor import sql
from airlock.executor.preparation import prepare
from airlock.facts.databases import Databases
from airlock.facts.reader import FactReader
from airlock.flow.clock import Clock
from airlock.flow.flow import Flow, Statement, latest_copies
from airlock.flow.message import Message
from airlock.flow.status import Reason, Refusal, Stage
from airlock.flow.steps import Done, Queue, Step, Stop
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, Worker
from airlock.store import claims
from airlock.store.database import Store
from airlock.store.journal import Result

_RESUMED_AT_ONCE = 20


@dataclass(frozen=True)
class Executor:
    store: Store
    catalog: Catalog
    sources: Databases
    targets: Databases
    keyring: Keyring
    clock: Clock
    lease: timedelta

    def service(self) -> Service:
        return Service(Stage.EXECUTOR, self._handle, [Worker(Queue.CLAIM, _RESUMED_AT_ONCE, self._resume)])

    def _handle(self, messages: list[Message]) -> Result:
        cases, misfits = self.catalog.cases(message.flow() for message in messages)
        cases, ungranted = self._verify(cases)
        now = self.clock()
        with FactReader(self.sources) as facts:
            prepared = [prepare(case, facts, now) for case in cases]
        wanted = {each.dfid: each for each in prepared if isinstance(each, Flow)}
        with self.store.transaction() as transaction:
            now = self.clock()
            lease, unclaimed = claims.claim(transaction, wanted, now, until=now + self.lease)
        acts = self._act([message.flow() for message in lease.messages()], is_resumed=False) if lease else []
        stopped = [each for each in prepared if isinstance(each, Stop)]
        return Result([*acts, *unclaimed, *stopped, *misfits, *ungranted], lease)

    def _verify(self, cases: list[Case]) -> tuple[list[Case], list[Step]]:
        """Verify before copies are weeded out, so that a forged copy cannot push a real one aside."""
        faults = [(case, self.keyring.fault(case.flow)) for case in cases]
        latest = latest_copies(case.flow for case, fault in faults if not fault)
        return [case for case in cases if latest.get(case.flow.dfid) is case.flow], [
            Stop(case.flow, Refusal(Reason.CONTRACT_VIOLATION, f"It was not executed: {fault}."))
            for case, fault in faults
            if case.flow.dfid not in latest
        ]

    def _resume(self, flows: list[Flow]) -> list[Step]:
        """Finish the claims of an executor that stopped. Both kinds of action are safe to repeat."""
        return self._act(flows, is_resumed=True)

    def _act(self, flows: list[Flow], *, is_resumed: bool) -> list[Step]:
        by_database: dict[tuple[str, str], dict[str, Statement]] = defaultdict(dict)
        for flow in flows:
            if flow.claim and (statement := flow.claim.effect):
                by_database[flow.tenant, statement.database][flow.dfid] = statement
        outcomes: dict[str, sql.Outcome] = {}
        for (tenant, database), statements in by_database.items():
            try:
                with self.targets.connect(database, self.catalog.tenant(tenant).writable.get(database)) as connection:
                    outcomes |= sql.run_all(connection, statements, self.clock())
            except Unreachable as unreachable:
                outcomes |= dict.fromkeys(statements, sql.Interrupted(str(unreachable)))
        return [_conclude(flow, outcomes.get(flow.dfid), is_resumed) for flow in flows]


def _conclude(flow: Flow, outcome: sql.Outcome | None, is_resumed: bool) -> Step:
    assert flow.claim
    assert flow.proposal
    action, key = flow.proposal.action, flow.claim.once_key
    match outcome:
        case None:
            return Done(flow, f"Decided {action}; publishing this record is the action.")
        case sql.Acted(None):
            return Done(flow, f"Ran {action}; an earlier executor had committed it, so it was not repeated.")
        case sql.Acted(rows):
            return Done(flow, f"Ran {action}.", {"rows": rows} if rows is not None and rows >= 0 else None)
        case sql.Failed(cause):
            return Stop(flow, Refusal(Reason.EXECUTION_FAILED, f"{action} failed: {cause}."), gives_back=key)
        case sql.Interrupted(cause, may_have_acted):
            refusal = Refusal(Reason.TARGET_UNAVAILABLE, f"{action} has to wait: {cause}.")
            # Only the marker can tell whether an earlier try took effect, so such a claim is kept.
            if may_have_acted or is_resumed:
                return Stop(flow, refusal, keeps_claim=True)
            return Stop(flow, refusal, gives_back=key)

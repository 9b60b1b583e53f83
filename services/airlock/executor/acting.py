"""Carries out the claims that need no worker, and says what came of each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from airlock.contract.cel.scope import Unreachable
from airlock.executor import children, sql
from airlock.facts.databases import Databases, url_of
from airlock.flow.clock import Clock
from airlock.flow.courses import begun
from airlock.flow.flow import Flow
from airlock.flow.status import Reason, Refusal
from airlock.flow.steps import Done, Step, Stop
from airlock.runner.catalog import Catalog


@dataclass(frozen=True)
class Actor:
    catalog: Catalog
    targets: Databases
    clock: Clock

    def act(self, flows: Sequence[Flow]) -> list[Step]:
        outcomes, now = self._run(flows), self.clock()
        return [_conclude(flow, outcomes.get(flow.dfid), now, is_resumed=False) for flow in flows]

    def resume(self, flows: Sequence[Flow], may_act: set[str]) -> list[Step]:
        """Finish claims whose executor stopped, or may only seem to have. None is given back without a fence."""
        acted: list[Step] = [
            Done(f, f.claim.acted.detail, f.claim.acted.result) for f in flows if f.claim and f.claim.acted
        ]
        flows = [flow for flow in flows if flow.claim and not flow.claim.acted]
        outcomes = self._run([flow for flow in flows if flow.dfid in may_act])
        undone = [f for f in flows if f.dfid not in may_act or isinstance(outcomes.get(f.dfid), sql.Failed)]
        for dfid, fenced in self._run(undone, only_fence=True).items():
            outcomes[dfid] = outcomes.get(dfid, fenced) if isinstance(fenced, sql.Fenced) else fenced
        # An act that is only a record, children or a workflow takes effect in the store. There the lease is the fence.
        outcomes = {flow.dfid: sql.Fenced() for flow in undone} | outcomes
        return acted + [_conclude(flow, outcomes.get(flow.dfid), self.clock(), is_resumed=True) for flow in flows]

    def _run(self, flows: Sequence[Flow], *, only_fence: bool = False) -> dict[str, sql.Outcome]:
        by_database: dict[tuple[str, str], dict[str, sql.Act]] = defaultdict(dict)
        for flow in flows:
            if flow.claim and (statement := flow.claim.effect):
                by_database[flow.tenant, statement.database][flow.dfid] = sql.Act(statement, flow.turn, only_fence)
        outcomes: dict[str, sql.Outcome] = {}
        for (tenant, database), acts in by_database.items():
            try:
                url = url_of(database, self.catalog.tenant(tenant).writable.get(database))
                with self.targets.connect(database, url) as connection:
                    outcomes |= sql.run_all(connection, acts, self.clock())
            except Unreachable as unreachable:
                outcomes |= dict.fromkeys(acts, sql.Interrupted(str(unreachable)))
        return outcomes


def _conclude(flow: Flow, outcome: sql.Outcome | None, now: datetime, *, is_resumed: bool) -> Step:
    assert flow.claim
    assert flow.proposal
    action, planned = flow.proposal.action, flow.claim.children
    match outcome:
        case None if flow.claim.workflow:
            return begun(flow)
        case None if planned:
            born = children.born_of(flow, planned, now)
            detail = f"Handed over to {planned.agent}, as {len(born):,} child flow{'' if len(born) == 1 else 's'}."
            return Done(flow, detail, {"children": [child.dfid for child in born]}, children=born)
        case None:
            return Done(flow, f"Decided {action}; publishing this record is the action.")
        case sql.Acted(None):
            return Done(flow, f"Ran {action}; an earlier executor had committed it, so it was not repeated.")
        case sql.Acted(rows):
            return Done(flow, f"Ran {action}.", {"rows": rows} if rows is not None and rows >= 0 else None)
        case sql.Failed(cause):
            return Stop(flow, Refusal(Reason.EXECUTION_FAILED, f"{action} failed: {cause}."), gives_back=True)
        case sql.Fenced():
            refusal = Refusal(
                Reason.TARGET_UNAVAILABLE, f"{action} was interrupted with no effect, and is checked again."
            )
            return Stop(flow, refusal, gives_back=True)
        case sql.Interrupted(cause, may_have_acted):
            refusal = Refusal(Reason.TARGET_UNAVAILABLE, f"{action} has to wait: {cause}.")
            # Only the marker can tell whether an earlier try took effect, so such a claim is kept.
            if may_have_acted or is_resumed:
                return Stop(flow, refusal, keeps_claim=True)
            return Stop(flow, refusal, gives_back=True)

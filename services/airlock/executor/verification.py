"""`verify`: after acting, a check on fresh facts and on the action's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from airlock.contract.cel.scope import Unknown
from airlock.contract.fields import ANYTHING
from airlock.facts.reader import FactReader, Facts, Sources
from airlock.flow.claim import Acted
from airlock.flow.clock import Clock
from airlock.flow.flow import Entry
from airlock.flow.status import Reason, Refusal, Stage
from airlock.flow.steps import Done, Step, Stop
from airlock.runner.catalog import Case, Catalog


def is_due(step: Step) -> bool:
    return isinstance(step, Done) and step.flow.claim is not None and step.flow.claim.is_verified


@dataclass(frozen=True)
class Verifier:
    catalog: Catalog
    sources: Sources
    clock: Clock

    def verify(self, steps: Sequence[Step]) -> list[Step]:
        """The same steps, but for those that are done and whose `verify` does not hold."""
        due = {step.flow.dfid: step for step in steps if isinstance(step, Done) and is_due(step)}
        if not due:
            return list(steps)
        cases, _ = self.catalog.cases(done.flow for done in due.values())
        with FactReader(self.sources) as facts:
            verified = {step.flow.dfid: step for step in facts.map(partial(_verify, due, facts, self.clock()), cases)}
        verified |= {dfid: _undone(done, _UNFIT) for dfid, done in due.items() if dfid not in verified}
        return [verified.get(step.flow.dfid, step) for step in steps]


_UNFIT = Refusal(Reason.VERIFICATION_FAILED, "The contract has changed, so that its verify cannot be evaluated.")


def _verify(due: dict[str, Done], facts: Facts, now: datetime, case: Case) -> Step:
    flow, done = case.flow, due[case.flow.dfid]
    assert flow.proposal
    action = case.agent.actions.get(flow.proposal.action)
    if action is None or action.params.fault(flow.proposal.params):
        return _undone(done, _UNFIT)
    if action.verify is None:
        return done
    scope = facts.scope(flow, case.tenant, case.agent, action.params.view(flow.proposal.params))
    scope.bind("result", ANYTHING.view(done.result or {}))
    refusal = None
    try:
        if not action.verify.holds(scope):
            refusal = Refusal(Reason.VERIFICATION_FAILED, f"Its verify does not hold: {action.verify.given(scope)}.")
    except Unknown as unknown:
        refusal = unknown.refusal(Reason.VERIFICATION_FAILED, "Its verify")
    checks = {"verify": refusal.reason if refusal else "passed"}
    entry = Entry(Stage.EXECUTOR, now, "Checked after acting.", flow.revision, scope.facts or None, checks)
    done = replace(done, flow=flow.noting(entry))
    return _undone(done, refusal) if refusal else done


def put_off(step: Step, cause: str) -> Step:
    assert isinstance(step, Done)
    return _undone(step, Refusal(Reason.FACTS_UNAVAILABLE, f"Its verify has to wait: {cause}."))


def _undone(done: Done, refusal: Refusal) -> Stop:
    """The act stands, so the claim is kept: for another try at verifying, or for the person who settles it."""
    assert done.flow.claim
    flow = replace(done.flow, claim=replace(done.flow.claim, acted=Acted(done.detail, done.result)))
    return Stop(flow, replace(refusal, detail=f"{done.detail} {refusal.detail}"), keeps_claim=True)

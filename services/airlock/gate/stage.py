"""Every proposal passes here, whoever made it."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from airlock.checks.grants import Keyring
from airlock.checks.policy import COMPUTED, Verdict, changed_since, judge, unseen_by
from airlock.contract.agent import Agent
from airlock.facts.reader import FactReader, Facts, Sources
from airlock.flow.clock import Clock
from airlock.flow.flow import Entry, Flow, Proposal
from airlock.flow.status import Decider, Reason, Refusal, Stage
from airlock.flow.steps import Forward, Step, Stop
from airlock.gate.approvals import covers
from airlock.gate.cooling import cool_off
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, on_flows
from airlock.store import answers
from airlock.store.database import Store


def grant_or_refuse(case: Case, approval: Proposal | None, facts: Facts, keyring: Keyring, now: datetime) -> Step:
    """`approval` is what the store says that a person has asked for. The message's own word counts for nothing."""
    flow, agent, revision = case.flow, case.agent, case.tenant.revision
    if not covers(approval, flow.proposal, agent):
        return Stop(flow, Refusal(Reason.APPROVAL_REQUIRED, "It claims a person's approval, and the store has none."))
    verdict = judge(flow, case.tenant, agent, facts, is_approved=approval is not None)
    refusal = verdict.refusal or changed_since(approval, verdict.proposal) or unseen_by(approval, verdict, agent)
    if verdict.scope and flow.proposal and agent.monitors:
        verdict.scope.read(agent.monitored_facts[flow.proposal.action])  # monitors find them on the trail
    flow, checks, cooling = replace(flow, proposal=verdict.proposal), verdict.checks, None
    # It comes before an approval, so that a person is asked once.
    is_otherwise_allowed = not verdict.inquiry and (not refusal or refusal.reason is Reason.APPROVAL_REQUIRED)
    if verdict.scope and is_otherwise_allowed and (cooling := cool_off(flow, agent, verdict.scope, approval, now)):
        flow, refusal, checks = cooling.flow, cooling.refusal, checks | {"cooling_off": cooling.refusal.reason}
    passed = f"The check {verdict.inquiry} needs a witness." if verdict.inquiry else "Granted."
    note = "Not granted." if refusal else passed
    flow = flow.noting(Entry(Stage.GATE, now, note, revision, verdict.facts, checks))
    if cooling:
        return replace(cooling, flow=flow)
    if refusal:
        return _next_model(flow, agent, verdict) or Stop(flow, refusal)
    if verdict.inquiry:
        return Forward(replace(flow, deliberation=replace(flow.deliberation, inquiry=verdict.inquiry)), Stage.PROPOSER)
    assert flow.proposal
    grant = keyring.sign(flow, revision, flow.proposal.at + agent.valid_for, approval.author if approval else None)
    return Forward(replace(flow, grant=grant), Stage.EXECUTOR)


def _next_model(flow: Flow, agent: Agent, verdict: Verdict) -> Step | None:
    """A model's proposal that the evidence is against goes to the next model, if there is one."""
    refusal = verdict.refusal
    if not (refusal and agent.judgment and flow.proposal and flow.proposal.by is Decider.MODEL) or flow.errand:
        return None
    # A computed value is no mistake of the model's, and may be private. So it is not explained to it.
    is_computed = verdict.checks.get(COMPUTED) == Reason.CONTRACT_VIOLATION
    grounds = replace(refusal, reason=Reason.FACT_VIOLATION) if is_computed else refusal
    # Only the check's name: the values that it read may be private, and a witness's words are not for the proposer.
    told = f"The check {next(reversed(verdict.checks))} did not allow {flow.proposal.action}."
    onward = agent.judgment.after(grounds, flow.deliberation, agent.leash)
    if not (onward := onward or agent.judgment.sent_back(refusal, told, flow.deliberation, agent.leash)):
        return None
    entry = Entry(Stage.GATE, flow.trail[-1].at, f"{refusal.detail} Another round is asked for.")
    return Forward(flow.noting(entry, proposal=None, deliberation=onward, hold=None), Stage.PROPOSER)


@dataclass(frozen=True)
class Gate:
    store: Store
    catalog: Catalog
    sources: Sources
    keyring: Keyring
    clock: Clock

    def service(self) -> Service:
        return Service(Stage.GATE, on_flows(self._judge))

    def _judge(self, flows: list[Flow]) -> list[Step]:
        now = self.clock()
        cases, refused = self.catalog.cases(flows)
        approvals = self._approvals([flow for flow in flows if flow.decided_by is Decider.PERSON])
        with FactReader(self.sources) as facts:
            return refused + facts.map(
                lambda case: grant_or_refuse(case, approvals.get(case.flow.dfid), facts, self.keyring, now), cases
            )

    def _approvals(self, flows: list[Flow]) -> dict[str, Proposal]:
        if not flows:
            return {}
        with self.store.reading() as transaction:
            return answers.approvals(transaction, flows)

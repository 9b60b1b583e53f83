"""Every proposal passes here, whoever made it."""

from dataclasses import dataclass
from datetime import datetime

from airlock.checks.grants import Keyring
from airlock.checks.policy import judge
from airlock.contract.agent import Agent
from airlock.facts.databases import Databases
from airlock.facts.reader import FactReader
from airlock.flow.clock import Clock
from airlock.flow.flow import Entry, Flow
from airlock.flow.status import Decider, Refusal, Stage
from airlock.flow.steps import Forward, Step, Stop
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, on_flows


def grant_or_refuse(case: Case, facts: FactReader, keyring: Keyring, now: datetime) -> Step:
    flow, revision = case.flow, case.tenant.revision
    verdict = judge(flow, case.tenant, case.agent, facts)
    note = "Refused." if verdict.refusal else "Granted."
    entry = Entry(Stage.GATE, now, note, revision, verdict.facts, verdict.checks)
    if verdict.refusal:
        return _second_opinion(flow.noting(entry), case.agent, verdict.refusal)
    assert flow.proposal
    grant = keyring.sign(flow, revision, expires_at=flow.proposal.at + case.agent.valid_for)
    return Forward(flow.noting(entry, grant=grant), Stage.EXECUTOR)


def _second_opinion(flow: Flow, agent: Agent, refusal: Refusal) -> Step:
    """A model's proposal that the evidence is against goes to the next model, if there is one."""
    by_model = flow.proposal is not None and flow.proposal.by is Decider.MODEL
    if by_model and agent.judgment and (onward := agent.judgment.after(refusal, flow.deliberation, agent.leash)):
        entry = Entry(Stage.GATE, flow.trail[-1].at, f"{refusal.detail} Another round is asked for.")
        return Forward(flow.noting(entry, proposal=None, deliberation=onward, hold=None), Stage.PROPOSER)
    return Stop(flow, refusal)


@dataclass(frozen=True)
class Gate:
    catalog: Catalog
    databases: Databases
    keyring: Keyring
    clock: Clock

    def service(self) -> Service:
        return Service(Stage.GATE, on_flows(self._judge))

    def _judge(self, flows: list[Flow]) -> list[Step]:
        now = self.clock()
        cases, refused = self.catalog.cases(flows)
        with FactReader(self.databases) as facts:
            return refused + [grant_or_refuse(case, facts, self.keyring, now) for case in cases]

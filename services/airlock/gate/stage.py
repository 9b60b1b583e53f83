"""Every proposal passes here, whoever made it."""

from dataclasses import dataclass
from datetime import datetime

from airlock.checks.grants import Keyring
from airlock.checks.policy import judge
from airlock.facts.databases import Databases
from airlock.facts.reader import FactReader
from airlock.flow.clock import Clock
from airlock.flow.flow import Entry, Flow
from airlock.flow.status import Stage
from airlock.flow.steps import Forward, Step, Stop
from airlock.runner.catalog import Case, Catalog
from airlock.runner.service import Service, on_flows


def grant_or_refuse(case: Case, facts: FactReader, keyring: Keyring, now: datetime) -> Step:
    flow, revision = case.flow, case.tenant.revision
    verdict = judge(flow, case.tenant, case.agent, facts)
    note = "Refused." if verdict.refusal else "Granted."
    entry = Entry(Stage.GATE, now, note, revision, verdict.facts, verdict.checks)
    if verdict.refusal:
        return Stop(flow.noting(entry), verdict.refusal)
    assert flow.proposal
    grant = keyring.sign(flow, revision, expires_at=flow.proposal.at + case.agent.valid_for)
    return Forward(flow.noting(entry, grant=grant), Stage.EXECUTOR)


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

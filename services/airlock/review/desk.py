"""Lists what waits for a person, and takes each answer in one transaction."""

from dataclasses import dataclass

from msgspec import Struct

from airlock.contract.problems import unknown
from airlock.flow.clock import Clock
from airlock.flow.errors import AirlockError, NotFound, UsageError
from airlock.flow.flow import Flow, Verdict
from airlock.flow.record import Record, record_of
from airlock.flow.status import REVIEW, Status
from airlock.flow.steps import Forward, Queue
from airlock.review.verdicts import Answer, review_of, step_after
from airlock.runner.catalog import Catalog
from airlock.store import answers, flows, waiting
from airlock.store.database import Store, Transaction
from airlock.store.journal import Dispatch, Journal

PAGE = 200


class Page(Struct, frozen=True):
    records: list[Record]
    next: int | None
    """What to give as `after` for the next page."""


class Answered(Struct, frozen=True):
    dfid: str
    tenant: str
    seq: int
    """Of the record that was answered. What came of the answer has a higher one."""


@dataclass(frozen=True)
class Desk:
    store: Store
    catalog: Catalog
    journal: Journal
    clock: Clock

    def page(self, tenant: str | None, agent: str | None, after: int) -> Page:
        """The longest waiting first."""
        with self.store.reading() as transaction:
            rows = waiting.listing(transaction, [Queue.REVIEW], tenant, agent, after, PAGE)
        if not rows and (tenant or agent):
            known = [
                a
                for name in ([tenant] if tenant else self.catalog.revisions())
                for a in self.catalog.tenant(name).agents
            ]
            if agent and agent not in known:
                raise UsageError(unknown("agent", agent, known))
        records = [record_of(row.flow, row.since, _detail(row.flow)) for row in rows]
        return Page(records, rows[-1].id if len(rows) == PAGE else None)

    def answer(
        self, tenant: str | None, dfid: str, verdict: Verdict, answer: Answer, key: str
    ) -> tuple[Answered, Dispatch]:
        """Of two answers at once, the one that takes the flow's row wins, and the other is told."""
        with self.store.reading() as transaction:
            standing = flows.look_up(transaction, [dfid]).get(dfid)
        if standing is None or tenant not in (None, standing.tenant):
            raise NotFound(f"no decision has the DFID {dfid}")
        agents = self.catalog.tenant(standing.tenant).agents
        with self.store.transaction() as transaction:
            if (row := waiting.take(transaction, Queue.REVIEW, dfid)) is None:
                raise _not_waiting(transaction, dfid)
            flow = row.flow
            review = review_of(flow, verdict, answer, key, row.since, self.clock())
            step = step_after(flow, review, answer, agents.get(flow.agent))
            answers.record(transaction, step.flow, step.flow.proposal if isinstance(step, Forward) else None)
            return Answered(dfid, flow.tenant, flow.seq), self.journal.write(transaction, REVIEW, [step])


def _detail(flow: Flow) -> str:
    return flow.trail[-1].note.removeprefix(f"{Status.ESCALATED} {flow.reason}: ")


def _not_waiting(transaction: Transaction, dfid: str) -> AirlockError:
    if earlier := answers.latest(transaction, dfid):
        return AirlockError(f"{dfid} has been answered already: {earlier.verdict}, by {earlier.by}")
    standing = flows.look_up(transaction, [dfid]).get(dfid)
    return AirlockError(f"{dfid} does not wait for a person: it is {(standing and standing.status) or 'on its way'}")

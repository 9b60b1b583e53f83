"""Takes each answer to an escalation in one transaction."""

from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from airlock.flow.clock import Clock
from airlock.flow.errors import AirlockError, NotFound
from airlock.flow.flow import Review, Verdict
from airlock.flow.record import Record, waiting_record
from airlock.flow.status import REVIEW
from airlock.flow.steps import Forward, Queue
from airlock.flow.values import signed
from airlock.review.timing import seconds_taken
from airlock.review.verdicts import Answer, review_of, step_after
from airlock.runner.catalog import Catalog
from airlock.store import answers, flows, verdicts, waiting
from airlock.store.database import Store, Transaction
from airlock.store.journal import Dispatch, Journal
from airlock.store.verdicts import Said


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
            flow, now = row.flow, self.clock()
            seconds = seconds_taken(transaction, flow.tenant, signed("name", answer.by), answer.seconds, now)
            review = review_of(flow, verdict, replace(answer, seconds=seconds), key, row.since, now)
            step = step_after(flow, review, answer, agents.get(flow.agent))
            answers.record(
                transaction, step.flow, verdict, review.by, step.flow.proposal if isinstance(step, Forward) else None
            )
            verdicts.add(
                transaction, _said(waiting_record(flow, row.since), review, answer), f"turn {flow.turn} of {row.since}"
            )
            return Answered(dfid, flow.tenant, flow.seq), self.journal.write(transaction, REVIEW, [step])


def _said(escalated: Record, review: Review, answer: Answer) -> Said:
    return Said(
        dfid=escalated.dfid,
        tenant=escalated.tenant,
        agent=escalated.agent or "",
        at=review.at,
        occasion="escalation",
        verdict=review.verdict,
        by=review.by,
        key=review.key,
        seconds=review.seconds,
        proposer=escalated.proposer,
        action=answer.action,
        params=answer.params,
        note=review.note,
    )


def _not_waiting(transaction: Transaction, dfid: str) -> AirlockError:
    if earlier := answers.latest(transaction, dfid):
        return AirlockError(f"{dfid} has been answered already: {earlier.verdict}, by {earlier.by}")
    standing = flows.look_up(transaction, [dfid]).get(dfid)
    return AirlockError(f"{dfid} does not wait for a person: it is {(standing and standing.status) or 'on its way'}")

"""Each flow's latest answer from a person. The gate takes approvals from this table, never from a message."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from sqlalchemy import delete, exists, select

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import answers, flows
from airlock.domain.codec import canonical, decode, encode
from airlock.domain.flow import Flow, Proposal, awaits_other_approvals
from airlock.domain.identity import digest
from airlock.domain.steps import Queue


class AnswerRow(Struct, frozen=True):
    verdict: str
    by: str


def record(transaction: Transaction, given: Iterable[tuple[Flow, str, str, Proposal | None]]) -> None:
    """Store each flow's latest answer: the verdict, who gave it, and the proposal that it approves, if any."""
    transaction.over(
        (
            (
                *(flow.dfid, flow.tenant, digest(canonical(flow.event.data))),
                *(encode(AnswerRow(verdict, by)).decode(), approval and encode(approval).decode()),
            )
            for flow, verdict, by, approval in given
        ),
        "dfid tenant digest review approval",
        """
        INSERT INTO answers (dfid, tenant, digest, review, approval) SELECT * FROM batch WHERE true
        ON CONFLICT (dfid) DO UPDATE
        SET digest = excluded.digest, review = excluded.review, approval = excluded.approval
        """,
    )


def withdraw(transaction: Transaction, dfids: Collection[str]) -> None:
    """For flows that leave the review queue unanswered, so that an earlier approval cannot be used again."""
    transaction.connection.execute(delete(answers).where(answers.c.dfid.in_(dfids)))


def approvals(transaction: Transaction, claimed: Sequence[Flow]) -> dict[str, Proposal]:
    """The approvals that match these flows' events. One no longer counts once its flow is escalated again."""
    rows = transaction.over(
        ((flow.dfid, flow.tenant, digest(canonical(flow.event.data))) for flow in claimed),
        "dfid tenant digest",
        f"""
        SELECT dfid, approval FROM answers
        WHERE (dfid, tenant, digest) IN (SELECT * FROM batch) AND approval IS NOT NULL AND NOT EXISTS
            (SELECT 1 FROM waiting WHERE waiting.dfid = answers.dfid AND queue = '{Queue.REVIEW}')
        """,
    )
    return {dfid: decode(approval, Proposal) for dfid, approval in rows}


def latest(transaction: Transaction, dfid: str) -> AnswerRow | None:
    review = transaction.connection.scalar(select(answers.c.review).where(answers.c.dfid == dfid))
    return decode(review, AnswerRow) if review else None


def approval_so_far(transaction: Transaction, escalated: Flow) -> Proposal | None:
    """The approval that waits for other people's. Whatever else sends a flow back is news to those who gave it."""
    if not awaits_other_approvals(escalated.reason, escalated.trail):
        return None
    approval = transaction.connection.scalar(select(answers.c.approval).where(answers.c.dfid == escalated.dfid))
    return decode(approval, Proposal) if approval else None


def forget(transaction: Transaction, limit: int) -> int:
    """Delete those whose flows are forgotten. Their verdicts and the log stay."""
    old = select(answers.c.dfid).where(~exists().where(flows.c.dfid == answers.c.dfid)).limit(limit)
    return transaction.connection.execute(delete(answers).where(answers.c.dfid.in_(old))).rowcount

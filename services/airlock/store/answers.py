"""Each flow's latest answer from a person. The gate believes this table, and no message."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct
from sqlalchemy import delete, exists, insert, select

from airlock.flow.flow import Flow, Proposal
from airlock.flow.identity import canonical, digest
from airlock.flow.message import encode
from airlock.flow.steps import Queue
from airlock.store.database import Transaction
from airlock.store.tables import answers, flows


class Given(Struct, frozen=True):
    verdict: str
    by: str


def record(transaction: Transaction, flow: Flow, verdict: str, by: str, approval: Proposal | None) -> None:
    """Store the flow's last answer, and what it asks for if it asks for anything."""
    withdraw(transaction, [flow.dfid])
    row = {
        "dfid": flow.dfid,
        "tenant": flow.tenant,
        "digest": flow.event.digest,
        "review": encode(Given(verdict, by)).decode(),
    }
    transaction.connection.execute(insert(answers), row | {"approval": approval and encode(approval).decode()})


def withdraw(transaction: Transaction, dfids: Collection[str]) -> None:
    """For flows that leave the queue with no answer: an earlier approval must not come back to life."""
    transaction.connection.execute(delete(answers).where(answers.c.dfid.in_(dfids)))


def approvals(transaction: Transaction, claimed: Sequence[Flow]) -> dict[str, Proposal]:
    """For these very events. An approval is spent once its flow is back before a person."""
    rows = transaction.over(
        ((flow.dfid, flow.tenant, digest(canonical(flow.event.data))) for flow in claimed),
        "dfid tenant digest",
        f"""
        SELECT dfid, approval FROM answers
        WHERE (dfid, tenant, digest) IN (SELECT * FROM batch) AND approval IS NOT NULL AND NOT EXISTS
            (SELECT 1 FROM waiting WHERE waiting.dfid = answers.dfid AND queue = '{Queue.REVIEW}')
        """,
    )
    return {dfid: msgspec.json.decode(approval, type=Proposal) for dfid, approval in rows}


def latest(transaction: Transaction, dfid: str) -> Given | None:
    review = transaction.connection.scalar(select(answers.c.review).where(answers.c.dfid == dfid))
    return msgspec.json.decode(review, type=Given) if review else None


def forget(transaction: Transaction, limit: int) -> int:
    """Delete those whose flows are forgotten. Their verdicts and the log stay."""
    old = select(answers.c.dfid).where(~exists().where(flows.c.dfid == answers.c.dfid)).limit(limit)
    return transaction.connection.execute(delete(answers).where(answers.c.dfid.in_(old))).rowcount

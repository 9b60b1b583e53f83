"""Effects whose records the monitor will not read again, as after a restore or the loss of a topic.

Their credit would never come back. So it is returned once the monitor has read past where their records would be.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace
from sqlalchemy import exists, select, text, update

from airlock.adapters.store import credit, evaluations, watermarks
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.evaluations import PendingEvaluation
from airlock.adapters.store.tables import unchecked
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.snapshot import Snapshot
from airlock.domain.status import Reason, Status
from airlock.domain.steps import Queue

_AFTER = timedelta(seconds=10)
_ROW = unchecked.c
_HAS_BEEN_PUBLISHED = f"""
    NOT is_logged AND published_by IS NULL AND at < :before AND NOT EXISTS (
        SELECT 1 FROM flows WHERE flows.dfid = u.dfid AND (
            flows.seq <= u.seq OR flows.status = '{Status.HELD}' OR EXISTS (
                SELECT 1 FROM waiting WHERE queue = '{Queue.OUTBOX}'
                AND (waiting.tenant = u.tenant OR (waiting.tenant = '' AND since <= flows.at + :skew))
            )
        )
    )
"""
_SKEW_MICROS = 1_000_000


def any_at(transaction: Transaction, now: datetime) -> bool:
    return bool(
        transaction.connection.scalar(select(exists().where(~_ROW.is_logged, _ROW.at < to_micros(now - _AFTER))))
    )


def note_published(transaction: Transaction, now: datetime) -> None:
    """Note the time on those whose flows have ended, and whose records are no longer in the outbox."""
    key, locking = "tenant, agent, dfid, seq", transaction.row_lock("FOR UPDATE OF u SKIP LOCKED")
    chosen = f"SELECT {key} FROM unchecked u WHERE {_HAS_BEEN_PUBLISHED} {locking}"
    times = {"now": to_micros(now), "before": to_micros(now - _AFTER), "skew": _SKEW_MICROS}
    transaction.connection.execute(text(f"UPDATE unchecked SET published_by = :now WHERE ({key}) IN ({chosen})"), times)


def take_as_logged(transaction: Transaction, now: datetime) -> bool:
    """Returns whether there were any. The next evaluation returns their credit."""
    connection = transaction.connection
    published = select(_ROW.tenant, _ROW.agent, _ROW.published_by).where(~_ROW.is_logged, _ROW.published_by > 0)
    has_found = False
    for tenant, account, by in sorted(connection.execute(published.distinct())):
        _, agent = credit.owner((tenant, account))
        behind = watermarks.behind(transaction, [tenant], from_micros(by))
        if behind.keys().isdisjoint({(tenant, agent), (tenant, watermarks.EVERY_AGENT)}):
            evaluations.owe(transaction, {(tenant, agent): PendingEvaluation(now, from_micros(0), timedelta())})
            rows = update(unchecked).filter_by(tenant=tenant, agent=account, published_by=by)
            has_found |= bool(connection.execute(rows.values(is_logged=True)).rowcount)
    return has_found


def add_restored(transaction: Transaction, restored: Sequence[Snapshot], now: datetime) -> None:
    """Charge for these flows' claims and effects.

    A restored store cannot tell which of the effects since its backup have been evaluated, so it assumes none.
    """
    acting = [each.flow for each in restored if _holds_credit(each)]
    ended = [replace(each.flow, seq=each.flow.seq - 1) for each in restored if each.flow.has_had_an_effect]
    credit.lock_or_add(transaction, map(credit.account_of, acting), now)  # its first claim may be after the backup
    locked = credit.read(transaction, map(credit.account_of, acting + ended), lock=True)
    charged = (flow for flow in acting + ended if credit.account_of(flow) in locked)
    credit.use(transaction, locked, charged, to_micros(now - 2 * _AFTER))


def release_restored(transaction: Transaction, published: Sequence[Snapshot]) -> None:
    """Return the credit of claims that were given up. Not for flows rebuilt from records, which do not show a claim."""
    idle = [each.flow for each in published if not (_holds_credit(each) or each.flow.has_had_an_effect)]
    accounts = (account for flow in idle for account in credit.accounts((flow.tenant, flow.agent)))
    credit.give_back(transaction, credit.read(transaction, accounts, lock=True), idle)


def _holds_credit(snapshot: Snapshot) -> bool:
    """A claim does while it is tried, and a parent while it waits for children that are not held."""
    flow, claim = snapshot.flow, snapshot.flow.held_claim
    if not (claim and claim.allowance):
        return False
    if snapshot.queue is Queue.STEP:
        return flow.reason is not Reason.STEP_WAITING
    return snapshot.queue in (Queue.CLAIM, Queue.ACTION) and flow.claim is not None

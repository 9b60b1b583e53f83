"""Alerts. Each is written to the audit table and to the outbox, with the change that it reports."""

from sqlalchemy import insert

from airlock.flow.clock import to_micros
from airlock.flow.message import Channel, Message, encode
from airlock.flow.record import Alert
from airlock.flow.steps import Queue
from airlock.store import waiting
from airlock.store.database import Store, Transaction
from airlock.store.tables import audit


def sound(transaction: Transaction, alert: Alert) -> None:
    body = encode(alert)
    entry = {"tenant": alert.tenant, "at": to_micros(alert.at), "kind": alert.kind, "entry": body.decode()}
    transaction.connection.execute(insert(audit), entry)
    message = Message(Channel.ALERTS, alert.tenant, f"{alert.tenant}/{alert.agent or ''}", body)
    waiting.keep(transaction, Queue.OUTBOX, [message], alert.at, until=alert.at)


def sound_alone(store: Store, alert: Alert) -> None:
    """For an alert that reports no change in the store."""
    with store.transaction() as transaction:
        sound(transaction, alert)

"""Who did what, and each alert. An entry is written in the transaction of the change that it tells of."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import insert

from airlock.flow.clock import to_micros
from airlock.flow.message import encode
from airlock.store.database import Transaction
from airlock.store.tables import audit


class Signed(NamedTuple):
    """The name that a person gave, and the name of the API key that they came with."""

    name: str
    key: str


def note(transaction: Transaction, tenant: str, kind: str, at: datetime, entry: object) -> None:
    row = {"tenant": tenant, "at": to_micros(at), "kind": kind, "entry": encode(entry).decode()}
    transaction.connection.execute(insert(audit), row)

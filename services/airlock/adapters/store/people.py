"""The name of each person who has signed in through OpenID Connect."""

from sqlalchemy import select

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import people


def name_of(transaction: Transaction, subject: str, wanted: str) -> str | None:
    """The name that they first came with. None if they are new, and someone else has the one that they want."""
    transaction.over(
        [(subject, wanted, wanted.casefold())],
        "subject name folded_name",
        "INSERT INTO people (subject, name, folded_name) SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING",
    )
    name: str | None = transaction.connection.scalar(select(people.c.name).filter_by(subject=subject))
    return name

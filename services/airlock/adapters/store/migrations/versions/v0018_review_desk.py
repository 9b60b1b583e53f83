"""Forms that were sent, and who has opened or skipped which review."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    key = Text().with_variant(Text(collation="C"), "postgresql")
    op.create_table(
        "submissions",
        Column("id", key, primary_key=True),
        Column("outcome", Text),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_table(
        "review_reservations",
        Column("dfid", key, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_table(
        "review_skips",
        Column("holder", key, primary_key=True),
        Column("dfid", key, primary_key=True),
        Column("expires_at", BigInteger, nullable=False),
    )

"""What has been charged against each cap."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0004"
down_revision = "0003"

_KEY = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "cap_totals",
        Column("cap_key", _KEY, primary_key=True),
        Column("total", Text, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "cap_charges",
        Column("cap_key", _KEY, primary_key=True),
        Column("at", BigInteger, primary_key=True),
        Column("dfid", _KEY, primary_key=True),
        Column("amount", Text, nullable=False),
        sqlite_with_rowid=False,
    )

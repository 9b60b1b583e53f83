"""Why a job's flow is dead or escalated."""

from alembic import op
from sqlalchemy import Column, Text, text

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("waiting", Column("failure", Text))
    columns, where = ["tenant", "job", "reason", "failure", "id"], text("failure IS NOT NULL")
    op.create_index("waiting_by_failure", "waiting", columns, sqlite_where=where, postgresql_where=where)

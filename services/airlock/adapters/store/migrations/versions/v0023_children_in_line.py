"""Marks the flows in a line that were handed over. Those keep their order when one of them has to pass others."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("order_keys", sa.Column("is_child", sa.Boolean))

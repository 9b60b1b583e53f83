"""Jobs, their inputs and their tallies, and the job that a flow belongs to."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, text

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("flows", Column("job", Text))
    op.add_column("flows", Column("job_row", Integer))
    _index("flows_by_job", "flows", ["tenant", "job", "job_row"], "job IS NOT NULL")
    op.add_column("waiting", Column("job", Text))
    _index("waiting_by_job", "waiting", ["tenant", "job", "queue", "id"], "job IS NOT NULL")
    op.create_table(
        "jobs",
        *_keys("tenant", "name"),
        *(Column(name, Text, nullable=False) for name in ("state", "started_by", "key")),
        *(Column(name, Text) for name in ("input", "digest", "changed_by", "changed_key", "detail", "rate")),
        *(Column(name, Integer, nullable=False) for name in ("total", "admitted", "sent", "forgiven")),
        *(Column(name, Integer) for name in ("pause_at", "max_failed")),
        Column("started_at", BigInteger, nullable=False),
        Column("ended_at", BigInteger),
        Column("has_announced", Boolean, nullable=False),
        Column("pace", Double),
    )
    _index("jobs_unended", "jobs", ["tenant"], "ended_at IS NULL")
    op.create_table(
        "job_inputs",
        *_keys("tenant", "upload"),
        Column("first", Integer, primary_key=True, autoincrement=False),
        Column("count", Integer, nullable=False),
        Column("at", BigInteger, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("digest", "columns")),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table("job_tallies", *_keys("tenant", "name"), Column("tally", Text, nullable=False))
    op.create_table(
        "job_feeders",
        *_keys("tenant"),
        Column("owner", Text, nullable=False),
        Column("until", BigInteger, nullable=False),
    )


def _keys(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=text(where), postgresql_where=text(where))

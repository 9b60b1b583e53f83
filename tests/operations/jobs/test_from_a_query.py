import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from airlock.adapters.facts import exports
from airlock.adapters.facts.exports import Export
from airlock.contract.tenant_keys.databases import database_url
from airlock.domain.errors import AirlockError, Conflict, Unavailable, UsageError
from airlock.domain.repeats import OnRepeats
from airlock.operations.jobs.from_a_query import Query, start_job_from_query
from airlock.operations.jobs.viewing import list_jobs
from tests.support import shop
from tests.support.crm import Crm
from tests.support.jobs import Jobs
from tests.testbed.pgbouncer import pgbouncer

FIELDS = shop.AGENT["event"] | {
    "amount": {"type": "number", "optional": True},
    "is_urgent": {"type": "boolean", "optional": True},
    "due": {"type": "string", "format": "date", "optional": True},
    "sent": {"type": "string", "format": "date-time", "optional": True},
    "lines": {"type": "array", "optional": True},
}
ROW = "'Hello' AS text, 'c1' AS customer"
COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"


class Queries(Jobs):
    def query(self, sql, name="march", database="crm", **options):
        body = Query(name=name, sql=sql, database=database, **options)
        return self.pipeline.ask(start_job_from_query, "acme", body)

    def rows(self, sql, name="march", **options):
        self.query(sql, name, **options)
        self.follow(name)
        return self.results(name)

    @property
    def is_sqlite(self):
        return self.pipeline.crm.url.startswith("sqlite")


@pytest.fixture
def on_both(embedded, new_database):
    embedded.crm = Crm(new_database())
    embedded.apply(**shop.rule_only(event=FIELDS))
    return Queries(embedded)


@pytest.fixture
def on_sqlite(embedded):
    embedded.apply(**shop.rule_only(event=FIELDS))
    return Queries(embedded)


def test_values_keep_their_meaning_and_one_that_cannot_be_read_spoils_only_its_row(on_both):
    kinds = (
        ("text", "int", "text", "text", "text")
        if on_both.is_sqlite
        else ("numeric", "bool", "date", "timestamptz", "jsonb")
    )
    urgent, blob = ("1", "x'00'") if on_both.is_sqlite else ("true", "'\\x00'")
    on_both.pipeline.crm.run(
        "CREATE TABLE t (no int, amount {}, urgent {}, due {}, sent {}, lines {}, scan bytea, cents int)".format(*kinds)
    )
    on_both.pipeline.crm.run(f"""
        INSERT INTO t VALUES
            (1, '12345678901234567.89', {urgent}, '2026-03-04', '2026-03-04 09:30:00+00:00', '[0.1]', NULL, 500),
            (2, NULL, NULL, NULL, NULL, NULL, {blob}, 500),
            (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    """)

    full, unreadable, empty = on_both.rows(f"""
        SELECT no AS "ID", {ROW}, no AS "order", amount, urgent AS "Is Urgent", due, sent, lines, scan, cents,
            '100%:a' AS type, 'd' AS data
        FROM t ORDER BY no; """)

    always = {"text": "Hello", "customer": "c1", "type": "100%:a", "data": "d"}
    assert (full.id, full.status, full.record.event_type) == ("1", "executed", "message")
    assert full.record.event == always | {
        "order": "1",
        "amount": Decimal("12345678901234567.89"),
        "is_urgent": True,
        "due": "2026-03-04",
        "sent": "2026-03-04T09:30:00+00:00",
        "lines": [0.1],
        "cents": 500,
    }
    assert full.record.event["is_urgent"] is True
    assert (unreadable.status, unreadable.record.row, unreadable.id) == ("dead", 2, "2")
    assert "scan: its value is no text" in unreadable.record.detail
    assert empty.record.event == always | {"order": "3"}


def test_a_wrong_query_is_refused_with_its_cause_and_changes_nothing(on_both, tmp_path):
    causes = {
        "SELEC 1": "syntax error",
        f"SELECT {ROW} FROM nowhere": "nowhere",
        "DELETE FROM customers": "changes nothing",
        "DELETE FROM customers RETURNING id AS text, id AS customer": "changes nothing",
        "WITH d AS (DELETE FROM customers RETURNING id) SELECT * FROM d": "syntax error|changes nothing",
        f"SELECT {ROW}; DELETE FROM customers": "one statement|one SELECT",
        f"VACUUM INTO '{tmp_path}/copy.db'": "changes nothing",
        "PRAGMA table_list": "changes nothing",
        f"SELECT {ROW}, 1 AS n, 2 AS n": "two columns named n",
        f'SELECT {ROW}, 1 AS "Customer"': "two columns named customer",
        "SELECT 'Hello' AS text WHERE false": "no column for customer",
        f"SELECT {ROW} \0 WHERE false": "NUL",
        "-- nothing": "one SELECT",
        " ": "is empty",
        # It fails only after rows have been read.
        f"{COUNT_TO.format(900)} SELECT {ROW}, abs(-9223372036854774908 - i) FROM n": "overflow|out of range",
    }
    for sql, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            on_both.query(sql)

    assert on_both.pipeline.ask(list_jobs, "acme").jobs == []
    assert len(on_both.pipeline.crm.run("SELECT * FROM customers")) == 3
    assert not (tmp_path / "copy.db").exists()


def test_wrong_options_and_databases_are_refused_by_name(embedded, tmp_path):
    others = {"ledger": {"write": embedded.crm.url}, "far": "${FAR_URL}", "gone": f"sqlite:///{tmp_path}/gone.db"}
    embedded.apply(settings={"databases": {"crm": embedded.crm.url} | others})
    for options, kind, cause in (
        ({"database": "cmr"}, UsageError, "did you mean crm"),
        ({"database": "ledger"}, UsageError, "no `read` URL"),
        ({"database": "far"}, UsageError, "FAR_URL.*not set.*the console"),
        ({"database": "gone"}, Unavailable, "gone cannot be reached"),
        ({"type": "mesage"}, UsageError, "did you mean message"),
        ({"id_column": "custmer"}, UsageError, "did you mean customer"),
    ):
        with pytest.raises(kind, match=cause):
            Queries(embedded).query(f"SELECT {ROW}", **options)


def test_ids_and_repeats_work_as_for_a_file(on_sqlite):
    def claims(number):
        return f"{COUNT_TO.format(number)} SELECT {ROW}, i AS cents FROM n"

    assert [row.status for row in on_sqlite.rows(claims(2))] == ["executed"] * 2
    assert on_sqlite.query(claims(2)).job.counts == {"executed": 2}
    with pytest.raises(Conflict, match="exists, with other input"):
        on_sqlite.query(claims(3))
    with pytest.raises(Conflict, match=r"^the query: 2 rows repeat"):
        on_sqlite.query(claims(3), "april")
    grown = on_sqlite.rows(claims(3), "april", repeats=OnRepeats.SKIP)
    named = on_sqlite.rows(f"SELECT {ROW}, 7.0 AS no UNION ALL SELECT {ROW}, NULL", "may", id_column="No")

    assert [row.status for row in grown] == ["skipped", "skipped", "executed"]
    assert [(row.id, row.status) for row in named] == [("7", "escalated"), (None, "dead")]


def test_text_that_could_be_two_numbers_is_not_guessed_at_and_a_misnamed_column_is_told(on_sqlite):
    rows = on_sqlite.rows(f"""SELECT {ROW}, 5 AS cents, value AS amount FROM json_each('["1.25", "1.250", "$1"]')""")
    (warning,) = on_sqlite.query(f"SELECT {ROW}, 5 AS cent", "april").warnings

    assert [row.status for row in rows] == ["executed", "dead", "dead"]
    assert "no rule reads its cent." in warning


def test_rows_come_from_one_snapshot_through_a_pooler_and_past_the_time_limit_of_facts(postgres_server, monkeypatch):
    monkeypatch.setattr(exports, "_AT_ONCE", 1)
    crm = Crm(postgres_server.new_database())
    sql = """SELECT id, (SELECT count(*) FROM refunds WHERE c.id > ''), current_setting('statement_timeout')
        FROM customers c"""
    with pgbouncer(crm.url, pool_size=1) as pooler:
        with Export("crm", database_url(pooler.url(crm.url)), sql).opened() as (_, rows):
            first = next(rows)
            crm.run("INSERT INTO refunds VALUES ('d', 'o', 1)")
            found = [first, *rows]
        left = Crm(pooler.url(crm.url), []).run("SELECT count(*), current_setting('statement_timeout') FROM pg_cursors")

    assert found == [(each, 0, "10min") for each in ("c1", "c2", "c3")]
    assert left == [(0, "0")]


def test_a_query_that_would_never_end_can_be_cancelled(new_database):
    export = Export("crm", database_url(Crm(new_database()).url), f"{COUNT_TO.format('2e18')} SELECT max(i) FROM n")
    ended = threading.Event()

    def read():
        try:
            with export.opened() as (_, rows):
                list(rows)
        finally:
            ended.set()

    with ThreadPoolExecutor() as threads:
        reading = threads.submit(read)
        while not ended.wait(0.2):
            export.cancel()

    with pytest.raises(AirlockError, match="cancelled"):
        reading.result()

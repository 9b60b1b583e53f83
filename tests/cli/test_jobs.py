"""`airlock job`, and `--job` in other commands, as a user runs them."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import shop, templates
from tests.support.command import AIRLOCK
from tests.support.crm import Crm
from tests.testbed.waiting import wait_until

HEADING = "text,customer,order,cents"


@pytest.fixture
def crm(airlock, clickhouse_server):
    crm = Crm(f"sqlite:///{airlock.folder}/crm.db")
    files = {"tenant.yaml": {"databases": {"crm": crm.url}}, "support.yaml": shop.AGENT | {"actions": shop.UNDOABLE}}
    shop.write_tenant(airlock.folder / "contracts/acme", files)
    airlock.use({"contracts": "contracts", "clickhouse_url": templates.log(clickhouse_server)})
    return crm


def claims(airlock, name, *amounts):
    """A file without ids. Each row is for an order of its own."""
    rows = [f"Hello,c2,{name}{number},{cents}" for number, cents in enumerate(amounts, 1)]
    (airlock.folder / f"{name}.csv").write_text("\n".join([HEADING, *rows]))
    return f"{name}.csv"


def job(airlock, *arguments, status=0):
    (shown,) = airlock.json("job", *arguments, status=status)
    assert shown["pending"] + sum(shown["counts"].values()) == shown["total"]
    return shown["state"], shown["counts"]


def test_with_no_server_each_command_carries_the_job_as_far_as_it_can_go(airlock, crm):
    start = ("start", claims(airlock, "m", 100, 200, "junk", 2500), "--name", "march", "--id", "order")

    assert job(airlock, *start, "--first", "1") == ("paused", {"executed": 1})
    assert job(airlock, "wait", "march", status=1) == ("paused", {"executed": 1})
    assert job(airlock, "resume", "march", "--as", "ann") == ("waiting", {"executed": 2, "dead": 1, "escalated": 1})
    rows = airlock.json("job", "results", "march")
    airlock("review", "approve", rows[3]["dfid"], "--as", "ann")
    assert job(airlock, *start, "--wait") == ("done", {"executed": 3, "dead": 1})

    table = list(csv.DictReader(airlock("job", "results", "march", "--csv").stdout.lstrip("\ufeff").splitlines()))
    assert [(r["row"], r["event_id"], r["status"]) for r in rows] == [
        *((1, "m1", "executed"), (2, "m2", "executed"), (3, "m3", "dead"), (4, "m4", "escalated"))
    ]
    assert [(r["row"], r["cents"], r["status"]) for r in table[2:]] == [
        ("3", "junk", "dead"),
        ("4", "2500", "executed"),
    ]
    assert crm.refunds() == [("m1", 100), ("m2", 200), ("m4", 2500)]


def test_through_a_server_a_job_is_started_from_a_query_selected_and_reversed(airlock, crm):
    airlock.serve().wait_until_ready()
    sql = """SELECT id, 'Hi' AS text, id AS customer, id AS "order", coalesce(max_refund, 'junk') AS cents
        FROM customers"""
    outcomes = {"executed": 1, "escalated": 1, "dead": 1}

    airlock("job", "start", claims(airlock, "o", 100, 2500, "junk"), "--name", "other")
    assert job(airlock, "start", "--sql", sql, "--database", "crm", "--name", "march", "--wait", status=1) == (
        "waiting",
        outcomes,
    )
    assert job(airlock, "wait", "other", status=1) == ("waiting", outcomes)
    first, *_ = airlock.json("job", "results", "march")
    airlock("job", "results", "other")  # it returns once the log has the records

    def selected(*command):
        return airlock.json(*command, "--job", "march")

    assert [each["name"] for each in airlock.json("job", "list")] == ["march", "other"]
    assert sorted(each["event_id"] for each in selected("decisions", "list")) == ["c1", "c2", "c3"]
    assert [each["event_id"] for each in selected("review", "list") + selected("dead", "list")] == ["c2", "c3"]
    assert selected("dead", "redrive")[0]["still_dead"] == {"INVALID_EVENT": 1}
    assert [each["decisions"] for each in selected("report")] == [2]
    assert "march, row 1" in airlock("trace", first["dfid"]).stdout
    for command in (("decisions", "list"), ("review", "list"), ("dead", "list"), ("report",)):
        assert "did you mean march" in airlock(*command, "--job", "marhc", status=2).stderr
    assert "empty" in airlock("dead", "list", "--job", "", status=2).stderr

    assert "Offered 1 row again" in airlock("job", "retry", "other", "--as", "ann").stderr
    assert selected("decisions", "cancel", "--as", "ann", "--note", "wrong month")[0]["count"] == 1
    assert selected("decisions", "reverse", "--as", "ann", "--yes")[0]["reversed"] == 1
    assert job(airlock, "wait", "march")[0] == "done"
    assert crm.refunds() == [("c1", -1000), ("c1", 1000), ("o1", 100)]


@pytest.mark.long
def test_an_input_is_not_decided_twice_unasked(airlock, crm):
    def start(file, name, *options, status=0):
        return airlock("job", "start", file, "--name", name, *options, "--json", status=status)

    def piped(file, name, status):
        return airlock("-c", f'"$0" job start - --name {name} < {file}', AIRLOCK, program="sh", status=status)

    start(claims(airlock, "m", 100), "march")
    assert "--again" in start("m.csv", "april", status=1).stderr
    assert json.loads(start("m.csv", "april", "--again").stdout)["reasons"] == {"ALREADY_DONE": 1}

    grown = claims(airlock, "m", 100, 200)
    assert "other input" in start(grown, "march", status=1).stderr
    assert piped(grown, "may", 1).stderr.startswith("standard input: 1 row repeats")
    assert json.loads(start(grown, "may", "--repeats", "skip").stdout)["counts"] == {"skipped": 1, "executed": 1}
    assert "may is done" in piped(grown, "may", 0).stdout
    assert crm.refunds() == [("m1", 100), ("m2", 200)]


def test_a_second_terminal_shows_pauses_and_cancels_a_job_that_a_command_is_running(airlock, crm):
    start = ("start", claims(airlock, "m", *[100] * 600), "--name", "march", "--rate", "2/s")
    with ThreadPoolExecutor() as terminal:
        running = terminal.submit(job, airlock, *start)
        try:
            wait_until(lambda: crm.refunds() or running.done(), "the first refund")
            assert job(airlock, "show", "march")[0] == "running"
        finally:
            assert job(airlock, "pause", "march", "--as", "ann")[0] == "paused"
        assert running.result()[0] == "paused"

        paid = len(crm.refunds())
        running = terminal.submit(job, airlock, "resume", "march", "--wait", status=1)
        wait_until(lambda: len(crm.refunds()) > paid or running.done(), "another refund")
        airlock("job", "cancel", "march", "--as", "ann")
        state, counts = running.result()

    paid = len(crm.refunds())
    assert (state, counts) == ("cancelled", {"executed": paid, "skipped": 600 - paid})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--name a", "name one input"),
        ("m.csv --sql x --database crm --name a", "name one input"),
        ("--sql x --name a", "--sql and --database go together"),
        ("m.csv --name a/b", "cannot name a job"),
        ("m.csv --name a --rate fast", "--rate"),
        ("m.csv --name a --max-failed 200%", "--max-failed"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_stored(airlock, arguments, cause):
    assert cause in airlock("job", "start", *arguments.split(), "--contracts", "contracts", status=2).stderr
    assert list(airlock.folder.iterdir()) == []

"""Jobs through `airlock.client`."""

from datetime import date
from decimal import Decimal

import pytest

from airlock import client
from airlock.client import Client, Event, Refused
from tests.support import shop
from tests.support.console import console_of
from tests.support.jobs import Jobs
from tests.support.server import Reply

LONG = Decimal("12345678901234567.89")
AGENT = shop.rule_only(
    event={"amount": {"type": "number"}},
    actions={"pay": {"params": {"amount": {"type": "number", "minimum": 0, "maximum": 1e18}}}},
    rules=[{"name": "all", "when": "true", "action": "pay", "params": {"amount": "event.amount"}}],
)


@pytest.fixture
def console(embedded):
    embedded.apply(**AGENT)
    with console_of(embedded) as console:
        yield console


def test_events_and_plain_rows_are_sent_as_they_come_and_their_numbers_stay_exact(console, monkeypatch):
    monkeypatch.setattr(client, "_BATCH_EVENTS", 2)
    airlock, jobs, parts = Client(console.url, console.key("publisher")), Jobs(console.pipeline), []

    def rows():
        yield Event("a", "message", {"amount": LONG})
        yield {"id": 7, "amount": Decimal("0.10"), "due": date(2026, 3, 4)}
        parts.extend(console.pipeline.stored("SELECT count FROM job_inputs"))
        yield {"id": "nan", "amount": float("nan")}

    assert airlock.start_job("march", rows(), first=2).pending == 3
    assert parts == [(2,)]
    with pytest.raises(TimeoutError, match="3 rows pending"):
        airlock.wait_for_job("march", timeout=0)
    jobs.follow("march")
    assert airlock.wait_for_job("march").state == "paused"
    assert [row.status for row in airlock.job_results("march")] == ["executed", "executed", None]
    airlock.resume_job("march", max_failed=5)
    jobs.follow("march")

    (job,), (event, plain, wrong) = airlock.jobs(), airlock.job_results("march")
    assert (job.state, job.sums) == ("done", {"support.pay.amount": LONG + Decimal("0.1")})
    assert (event.decision.params, plain.id, plain.input["due"]) == ({"amount": LONG}, "7", "2026-03-04")
    assert (wrong.row, wrong.status, "finite" in wrong.decision.detail) == (3, "dead", True)


def test_rows_without_ids_are_not_decided_again_unasked_and_a_broken_iterable_starts_nothing(console):
    airlock = Client(console.url, console.key("publisher"))

    def broken():
        yield from ({"amount": n} for n in range(600))
        raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        airlock.start_job("march", broken())
    assert list(airlock.jobs()) == []
    airlock.start_job("march", [{"amount": 1}])
    Jobs(console.pipeline).follow("march")

    assert airlock.start_job("march", [{"amount": 1}]).state == "done"
    with pytest.raises(Refused, match="1 row repeats") as refused:
        airlock.start_job("april", [{"amount": 1}, {"amount": 2}])
    assert refused.value.status == 409


def test_a_start_whose_answer_is_lost_is_sent_again_and_makes_one_job(console, api, monkeypatch):
    key, seen = console.key("publisher"), set()

    def lose_each_first_answer(request):
        answer = console.client(key).post(request.path, json=request.json)
        is_first = request.path not in seen
        seen.add(request.path)
        return Reply(answer.json(), answer.status_code, hangs_up=is_first)

    monkeypatch.setattr(client, "_BACKOFF", client.Backoff(first=0.01, longest=0.01))
    api.answers(lose_each_first_answer)

    assert Client(api.url, key).start_job("march", [{"amount": 1}, {"amount": 2}]).total == 2
    assert len(api.requests) == 4
    assert Jobs(console.pipeline).follow("march").counts == {"executed": 2}


def test_an_operator_starts_a_job_from_a_query_and_steers_it(console):
    airlock = Client(console.url, console.key("operator", on_behalf=True))
    query = {"sql": "SELECT 5 AS amount", "database": "crm"}
    with pytest.raises(Refused) as refused:
        Client(console.url, console.key("publisher")).start_job("march", **query)

    assert (refused.value.status, airlock.start_job("march", **query).total) == (403, 1)
    assert airlock.pause_job("march", by="ann", note="looks odd").detail == "Paused by ann: looks odd"
    assert airlock.retry_job("march").state == "paused"
    assert airlock.cancel_job("march").state == "cancelled"
    with pytest.raises(Refused, match="cannot name a job"):
        airlock.job("../keys")


def test_a_publisher_is_refused_the_input_of_another_keys_job_without_being_told_its_name(console):
    rows = [{"id": "a", "amount": 1}]
    Client(console.url, console.key("operator")).start_job("layoffs", rows)

    with pytest.raises(Refused, match="another key's job had this very input"):
        Client(console.url, console.key("publisher")).start_job("march", rows)

"""A job's input, its name, and its counts."""

from base64 import b64encode
from decimal import Decimal

import msgspec
import pytest

from airlock.domain.errors import Conflict, NotFound, UsageError
from airlock.domain.identity import dfid_of
from airlock.operations.erasure import Erasure, erase
from airlock.operations.jobs.starting import Part, Start, start_job, upload_rows
from tests.support import shop
from tests.support.jobs import Jobs
from tests.support.scripted import act
from tests.support.shop import claim, event

UPLOAD = "a" * 32


def test_every_row_has_one_outcome_and_the_counts_add_up(pipeline):
    pipeline.apply()
    jobs, paid = Jobs(pipeline), claim(300)
    junk = b'"%b"' % b64encode(b"not json \xff")
    rows = [paid, claim(4_000), event(text=7), paid, claim(200) | {"id": paid["id"]}, junk, junk, claim(450)]

    job = jobs.run("march", rows)

    assert (job.state, job.pending, job.failed) == ("waiting", 0, 4)
    assert job.counts == {"executed": 2, "escalated": 1, "skipped": 1, "dead": 4}
    assert job.reasons == {"INVALID_EVENT": 3, "ID_REUSED": 1, "ALREADY_DONE": 1, "FACT_VIOLATION": 1}
    assert job.sums == {"support.refund.cents": 750}
    results = jobs.results("march")
    assert [(each.row, each.record.row, each.record.job) for each in results] == [(n, n, "march") for n in range(1, 9)]
    assert (results[0].input, results[5].input) == (paid["data"], None)
    assert results[0].record.dfid == dfid_of("acme", "message", "march", paid["id"])
    assert [each.record.detail[:6] for each in results[5:7]] == ["Row 6:", "Row 7:"]
    assert results[5].record.raw == b"not json \xff"

    pipeline.answer(results[1].record, "reject")

    assert (jobs.follow("march").state, jobs.show("march").counts["rejected"]) == ("done", 1)
    assert pipeline.alerts().count("job.done") == 1


def test_two_jobs_may_use_the_same_ids_while_once_per_protects_across_them(embedded, jobs):
    embedded.apply()
    march = [claim(100, order="a") | {"id": "1"}, claim(100, order="b") | {"id": "2"}]
    april = [claim(100, order="c") | {"id": "1"}, march[1]]

    jobs.run("march", march)
    jobs.run("april", april)

    assert jobs.outcomes("april") == ["executed", "ALREADY_DONE"]
    assert embedded.crm.run("SELECT order_id FROM refunds ORDER BY 1") == [("a",), ("b",), ("c",)]


def test_a_name_goes_with_one_input_and_an_input_with_one_name(embedded, jobs):
    embedded.apply(**shop.rule_only())
    rows = [claim(), claim()]
    jobs.run("march", rows)

    assert jobs.run("march", rows[::-1]).counts == {"executed": 2}
    with pytest.raises(Conflict, match="march exists, with other input"):
        jobs.start("march", rows[:1])
    with pytest.raises(Conflict, match=r"march had this very input.*--again"):
        jobs.start("march-2", rows[::-1])
    assert (len(embedded.logged()), embedded.stored("SELECT count(*) FROM job_inputs")) == (2, [(1,)])
    assert jobs.run("march-2", rows, again=True).counts == {"executed": 2}


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"name": "a/b"}, "cannot name a job"),
        ({"total": 3}, "has 2 rows, and not 3"),
        ({"rate": "fast"}, "--rate: 'fast' is not a rate"),
        ({"max_failed": "101%"}, "neither a count"),
        ({"total": None}, "an upload and its total"),
    ],
)
def test_a_wrong_request_starts_nothing(embedded, jobs, options, error):
    embedded.apply()
    embedded.ask(upload_rows, "acme", UPLOAD, Part(first=1, events=[msgspec.Raw(shop.as_bytes(claim()))] * 2))

    with pytest.raises(UsageError, match=error):
        embedded.ask(start_job, "acme", Start(**{"name": "march", "upload": UPLOAD, "total": 2} | options))
    with pytest.raises(NotFound):
        jobs.show("march")


def test_an_upload_with_a_gap_is_refused_and_one_that_has_started_cannot_change(embedded, jobs):
    embedded.apply()
    parts = [Part(first=n, events=[msgspec.Raw(shop.as_bytes(claim()))]) for n in (1, 3, 2, 2)]
    start = Start(name="march", upload=UPLOAD, total=3)
    for part in parts[:2]:
        embedded.ask(upload_rows, "acme", UPLOAD, part)

    with pytest.raises(UsageError, match="row 1 is followed by row 3"):
        embedded.ask(start_job, "acme", start)
    embedded.ask(upload_rows, "acme", UPLOAD, parts[2])
    embedded.ask(start_job, "acme", start)
    embedded.ask(start_job, "acme", start)  # as a client does whose answer was lost
    with pytest.raises(UsageError, match="cannot change"):
        embedded.ask(upload_rows, "acme", UPLOAD, parts[3])
    assert jobs.follow("march").counts == {"executed": 3}


def test_a_job_with_no_rows_is_done(embedded, jobs):
    embedded.apply()

    assert [jobs.run(name, []).state for name in ("march", "april")] == ["done", "done"]


def test_sums_are_exact_and_a_flows_cost_is_counted_once(embedded, jobs, llm):
    llm.answers(act("refund", cents=2_500))
    rules = [{"name": "tip", "when": "has(event.tip)", "action": "tip", "params": {"amount": "event.tip"}}]
    actions = shop.AGENT["actions"] | {"tip": {"params": {"amount": {"type": "number"}}}}
    fields = shop.AGENT["event"] | {"tip": {"type": "number", "optional": True}}
    embedded.apply_models({"small": llm.model()}, rules=rules, actions=actions, event=fields)

    job = jobs.run("march", [event(tip=0.1), event(tip=0.2), event(customer="c2", order="o")])
    asked = jobs.results("march")[2].record
    embedded.answer(asked, "approve")

    assert job.cost_usd == jobs.follow("march").cost_usd == asked.cost_usd > 0
    assert jobs.show("march").sums == {"support.refund.cents": 2_500, "support.tip.amount": Decimal("0.3")}


def test_expressions_read_the_jobs_name_or_null(embedded, jobs):
    rules = [
        {"name": "march", "when": "job == 'march' && job != event.text", "action": "thank"},
        {"name": "other", "when": "job != null && job.startsWith('a')", "action": "refund", "params": {"cents": "1"}},
        {"name": "live", "when": "job == null && !(job in ['march']) && job != event.text", "action": "unrouted"},
    ]
    embedded.apply(**shop.rule_only(rules=rules))

    for name in ("march", "april"):
        jobs.run(name, [event()])

    records = [jobs.results("march")[0].record, jobs.results("april")[0].record, *embedded.decide(event())]
    assert [(each.rule, each.reason) for each in records] == [("march", None), ("other", None), ("live", "UNROUTED")]


def test_the_end_is_an_event_for_an_agent_that_handles_it_and_comes_once(embedded, jobs):
    fields = {"name": {"type": "string"}, "counts": {"type": "object"}}
    books = {"handles": ["job.done"], "event": fields, "actions": {"close": {}}}
    books |= {"rules": [{"name": "always", "when": "event.counts.held == 0", "action": "close"}]}
    embedded.apply(files={"books.yaml": books})
    forged = {"id": "march", "type": "job.done", "source": "airlock.jobs", "data": {"name": "x", "counts": {}}}
    assert embedded.decide(forged)[0].reason == "INVALID_EVENT"
    jobs.run("march", [claim(250), event(cents=300, order="x", customer=None)])

    fields = shop.AGENT["event"] | {"customer": {"type": "string", "default": "c1"}}
    embedded.apply(files={"books.yaml": books}, event=fields)
    assert jobs.retry("march").retried == 1

    assert (jobs.follow("march").state, jobs.show("march").counts) == ("done", {"executed": 2})
    (closed,) = embedded.records([dfid_of("acme", "job.done", "airlock.jobs", "march")])
    assert (closed.action, closed.seq, closed.event["counts"]["dead"]) == ("close", 1, 1)
    assert (closed.event["sums"], embedded.alerts()) == ({"support.refund.cents": 250}, ["job.done"])


def test_erasure_reaches_the_stored_rows_and_leaves_those_that_are_still_to_come(embedded, jobs):
    embedded.apply()
    jobs.run("march", [claim(customer="c2"), claim(), claim(customer="c2")], first=2)

    erased = embedded.ask(erase, "acme", Erasure(field="customer", value="c2", by="ann", reason="asked"))

    assert (erased.flows, erased.unfinished) == (1, 1)
    assert [each.input and each.input["customer"] for each in jobs.results("march")] == [None, "c1", "c2"]
    assert jobs.resume("march").counts == {"executed": 3}


def test_rows_are_kept_until_the_job_has_been_over_for_as_long_as_events_are_remembered(embedded, jobs):
    embedded.apply()
    rows = [paid := claim(), claim(), paid]
    jobs.run("march", rows, first=1)

    embedded.pass_time(days=40)
    embedded.chores()
    assert jobs.resume("march").counts == {"executed": 2, "skipped": 1}
    embedded.pass_time(days=31)
    embedded.chores()

    assert embedded.stored("SELECT (SELECT count(*) FROM job_inputs), (SELECT count(*) FROM flows)") == [(0, 0)]
    assert jobs.run("march", rows).counts == {"executed": 2, "skipped": 1}
    with pytest.raises(NotFound, match="no longer kept"):
        jobs.results("march")

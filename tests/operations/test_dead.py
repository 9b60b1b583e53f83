"""Redriving and dropping dead letters."""

import pytest

from airlock.adapters.store.journal import BatchResult
from airlock.domain.errors import UsageError
from airlock.domain.message import Channel, Message
from airlock.domain.selection import Selection
from airlock.domain.status import Status
from airlock.operations.dead import Drop, Redrive, drop, list_dead
from airlock.operations.dead import redrive as redrive_operation
from airlock.operations.decisions import history, search, summary
from tests.support.jobs import Jobs
from tests.support.pipeline import outcomes
from tests.support.shop import as_bytes, claim


def redrive(pipeline, **order):
    return pipeline.ask(redrive_operation, "acme", Redrive(by="ops", **order))


def dead(pipeline):
    return pipeline.ask(list_dead, "acme").records


def test_a_letter_that_fits_now_is_decided_once_and_the_others_stay(pipeline):
    pipeline.apply()
    early, first = claim(order="o") | {"type": "complaint"}, claim(id="taken")
    unknown, *others = [pipeline.decide(each)[0] for each in (early, b"junk", first, claim(700, id="taken"))]
    assert dead(pipeline) == [unknown, others[0], others[2]]
    pipeline.apply(handles=["message", "complaint"])
    assert (redrive(pipeline, dry_run=True).redriven, len(dead(pipeline))) == (1, 3)

    tally = redrive(pipeline)

    (decided,) = pipeline.decide(early)
    assert (tally.redriven, tally.still_dead, redrive(pipeline).redriven) == (
        1,
        {"INVALID_EVENT": 1, "ID_REUSED": 1},
        0,
    )
    assert (decided.status, len(pipeline.crm.refunds()), outcomes(dead(pipeline))) == (
        "executed",
        2,
        ["INVALID_EVENT", "ID_REUSED"],
    )
    pipeline.until(
        lambda: pipeline.ask(history, "acme", unknown.dfid)[-1].detail == f"Redriven by ops, as {decided.dfid}."
    )
    for selection, left in ((Selection(status=Status.DEAD), 2), (Selection(reason=unknown.reason), 0)):
        assert len(pipeline.ask(search, "acme", selection).records) == left
    assert pipeline.ask(summary, "acme").weeks[-1].outcomes["dead"] == 2


def test_of_two_letters_with_one_id_only_the_first_is_decided(embedded):
    embedded.apply()
    embedded.decide(*(claim(cents, id="same") | {"type": "complaint"} for cents in (100, 200)))
    embedded.apply(handles=["complaint"])

    assert (redrive(embedded).redriven, len(dead(embedded)), redrive(embedded).still_dead) == (1, 1, {"ID_REUSED": 1})
    assert [cents for _, cents in embedded.crm.refunds()] == [100]


def test_a_redrive_does_not_make_an_old_event_young(embedded):
    embedded.apply(max_age="1h", handles=["other"])
    long_ago = int(embedded.now().timestamp() - 7_200) * 1_000
    _, steps, _ = embedded.app.intake.admit([Message(Channel.EVENTS, "acme", "", as_bytes(old := claim()), long_ago)])
    embedded.commit("intake", BatchResult(steps))
    embedded.apply(max_age="1h")

    redrive(embedded)

    assert outcomes(embedded.decide(old)) == ["EXPIRED"]


def test_a_dropped_letter_ends_as_skipped_and_is_never_decided(pipeline):
    pipeline.apply()
    early = claim() | {"type": "complaint"}
    unknown, junk = pipeline.decide(early, b"junk")
    with pytest.raises(UsageError, match="say which"):
        pipeline.ask(drop, "acme", Drop(by="ops"))

    dropped = pipeline.ask(drop, "acme", Drop(by="ops", reason=unknown.reason))
    pipeline.apply(handles=["complaint"])

    assert (dropped.by_reason, dead(pipeline), redrive(pipeline).redriven) == ({"UNKNOWN_TYPE": 1}, [junk], 0)
    assert [(each.dfid, each.status) for each in pipeline.decide(early)] == [(unknown.dfid, "skipped")]
    assert [each["dfids"] for each in pipeline.audited() if each["kind"] == "dead.dropped"] == [[unknown.dfid]]


def test_a_jobs_dropped_row_counts_as_skipped(embedded):
    embedded.apply()
    (jobs := Jobs(embedded)).run("march", [claim(), claim("lots")])

    embedded.ask(drop, "acme", Drop(by="ops", job="march"))

    assert (jobs.show("march").counts, jobs.retry("march").retried) == ({"executed": 1, "skipped": 1}, 0)
    assert jobs.outcomes("march") == ["executed", "skipped"]

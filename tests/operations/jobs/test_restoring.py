"""Jobs through a restore of the store: nothing acts twice, and counts, sums and cost stay exact."""

from unittest.mock import patch

import pytest

from airlock.domain.errors import Conflict
from airlock.domain.status import Status
from tests.actions import test_fan_in
from tests.operations.test_recovery import back_up, recover
from tests.pipeline.proposer.test_budgets import ONE, THANK, by_the_answer
from tests.support import shop
from tests.support.actions import hook, running
from tests.support.jobs import Jobs
from tests.support.scripted import Say
from tests.support.shop import claim, event

ANY_TEXT = shop.AGENT["event"] | {"text": {"type": "string", "optional": True}}
NO_TEXT = {"id": "odd", "type": "message", "data": {"customer": "c1", "cents": 70, "order": "odd"}}

both = pytest.mark.parametrize(
    "pipeline", ["embedded", pytest.param("cluster", marks=[pytest.mark.cluster, pytest.mark.long])], indirect=True
)


def recovered(pipeline, restore):
    pipeline.until(lambda: not pipeline.stored("SELECT 1 FROM waiting WHERE queue = 'outbox'"))
    restore()
    pipeline.restart()
    return recover(pipeline)


def paying(api):
    """With no `once_per`, and to a target that is not idempotent, so that only the flows prevent a second effect."""
    return {
        "refund": {key: value for key, value in running(hook(api))["refund"].items() if key != "once_per"},
        "thank": {},
    }


def paid(api):
    return sorted(request.json["params"]["cents"] for request in api.requests)


def test_a_job_that_moved_on_is_paused_where_it_was_and_ends_with_exact_counts_sums_and_cost(pipeline, api, llm):
    llm.answers(Say(THANK, usage=(100, 300)))
    pipeline.apply_models(by_the_answer(llm), judgment=ONE, actions=paying(api))
    jobs = Jobs(pipeline)
    jobs.run("march", [claim(1), event(), claim(2), event(), event(text=7), claim(4), event()], first=2)
    restore = back_up(pipeline)
    before = jobs.resume("march", first=3)

    recovered(pipeline, restore)
    recover(pipeline)

    job = jobs.show("march")
    assert (job.state, "restored" in job.detail) == ("paused", True)
    assert (job.counts, job.sums, job.cost_usd) == (before.counts, before.sums, before.cost_usd)
    job = jobs.resume("march")
    assert (job.state, job.counts, job.sums) == ("done", {"executed": 6, "dead": 1}, {"support.refund.cents": 7})
    assert (job.cost_usd, len(llm.requests), paid(api)) == (0.0009, 3, [1, 2, 4])
    assert [row.record.row for row in jobs.results("march")] == [1, 2, 3, 4, 5, 6, 7]


@both
def test_a_job_that_ended_after_the_backup_is_done_and_says_so_once(pipeline):
    pipeline.apply()
    jobs = Jobs(pipeline)
    jobs.run("march", [claim(100), claim(4_000)])
    restore = back_up(pipeline)
    pipeline.answer(pipeline.waiting()[0], "reject")
    before = jobs.follow("march")

    assert recovered(pipeline, restore).jobs == []

    job = jobs.resume("march")
    assert (job.state, job.counts, job.ended_at) == ("done", {"executed": 1, "rejected": 1}, before.ended_at)
    assert pipeline.alerts().count("job.done") == 1


@both
def test_a_job_that_was_cancelled_after_the_backup_stays_cancelled(pipeline):
    pipeline.apply()
    jobs = Jobs(pipeline)
    jobs.run("march", [claim(100), claim(4_000), claim(), claim()], first=2)
    restore = back_up(pipeline)
    jobs.cancel("march")
    jobs.follow("march")

    recovered(pipeline, restore)

    with pytest.raises(Conflict, match="was cancelled"):
        jobs.resume("march")
    job = jobs.follow("march")
    assert (job.counts, job.reasons, pipeline.waiting()) == ({"executed": 1, "skipped": 3}, {"CANCELLED": 3}, [])
    assert (job.state, "job.done" in pipeline.alerts()) == ("cancelled", False)


@both
def test_a_job_that_the_backup_lacks_goes_on_only_with_the_same_rows_under_the_same_name(pipeline, api):
    pipeline.apply(actions=paying(api))
    jobs, rows = Jobs(pipeline), [claim(1, id="a"), event(text=7), claim(2, id="b"), claim(4, id="c")]
    restore = back_up(pipeline)
    jobs.run("march", rows, first=3)

    assert recovered(pipeline, restore).jobs == ["acme/march"]

    with pytest.raises(Conflict, match="a restore has lost the rows"):
        jobs.resume("march")
    with pytest.raises(Conflict, match="march had this very input"):
        jobs.start("april", rows)
    other_data, for_the_dead_row = [claim(9, id="a"), *rows[1:]], [rows[0], claim(9), *rows[2:]]
    for other in (other_data, for_the_dead_row, rows[::-1], rows[:2]):
        with pytest.raises(Conflict, match="with other input"):
            jobs.start("march", other)
    job = jobs.run("march", rows)
    assert (job.state, job.counts, job.sums) == ("done", {"executed": 3, "dead": 1}, {"support.refund.cents": 7})
    assert (paid(api), jobs.outcomes("march")[1]) == ([1, 2, 4], "INVALID_EVENT")


@pytest.mark.parametrize(("then", "counts"), [("start", {"executed": 2, "dead": 1}), ("cancel", {"dead": 1})])
def test_a_job_that_the_backup_lacks_can_end_though_some_of_its_rows_left_no_trace(embedded, jobs, then, counts):
    embedded.apply()
    restore, rows = back_up(embedded), [claim(), claim(), event(text=7)]
    jobs.start("march", rows)
    with patch.object(embedded.app.runner, "commit"):
        embedded.call(embedded.app.feeder.poll)
        embedded.until(lambda: embedded.stored("SELECT sent FROM jobs") == [(3,)])
    recovered(embedded, restore)

    jobs.start("march", rows) if then == "start" else jobs.cancel("march")

    assert ((job := jobs.follow("march")).counts, job.pending, bool(job.ended_at)) == (counts, 0, True)


@both
def test_a_redriven_row_is_counted_once_and_its_dead_letter_does_not_come_back(pipeline, api):
    pipeline.apply(actions=paying(api))
    jobs = Jobs(pipeline)
    jobs.run("march", [claim(1), NO_TEXT])
    pipeline.apply(actions=paying(api), event=ANY_TEXT)
    restore = back_up(pipeline)
    jobs.retry("march")
    jobs.follow("march")

    recovered(pipeline, restore)

    assert pipeline.stored("SELECT dfid FROM waiting WHERE queue = 'dead'") == []
    job = jobs.follow("march")
    assert (job.state, job.counts, job.sums) == ("done", {"executed": 2}, {"support.refund.cents": 71})
    assert (jobs.outcomes("march"), paid(api), pipeline.alerts().count("job.done")) == (["executed"] * 2, [1, 70], 1)
    pipeline.restart()
    assert pipeline.decide(event(text="Thank you"))[0].status == "executed"


@pytest.mark.parametrize("lost", ["the new flow", "the letter's last record"])
def test_a_redrive_of_which_only_half_is_known_leaves_its_row_one_flow(embedded, jobs, lost):
    embedded.apply()
    jobs.run("march", [claim(1), NO_TEXT])
    embedded.apply(event=ANY_TEXT)
    restore, send = back_up(embedded), embedded.app.bus.send

    def is_sent(message):
        is_the_letters = message.channel == "decisions" and message.record().status is Status.DEAD
        return is_the_letters == (lost == "the new flow")

    async def send_some(messages):
        return await send(list(filter(is_sent, messages)))

    with patch.object(embedded.app.bus, "send", send_some):
        jobs.retry("march")
        embedded.carry()
    recovered(embedded, restore)

    job = jobs.resume("march")
    assert (job.state, job.counts, len(embedded.crm.refunds())) == ("done", {"executed": 2}, 2)
    assert embedded.stored("SELECT dfid FROM waiting WHERE queue = 'dead'") == []


@pytest.mark.parametrize("began", ["before", "after"])
@both
def test_a_parent_that_waits_gets_the_results_of_children_that_ended_on_either_side_of_the_backup(pipeline, began):
    test_fan_in.apply(pipeline)
    jobs, rows = Jobs(pipeline), [test_fan_in.invoice(100, 2_001, 2_002, customer="c2")]
    jobs.run("march", rows) if began == "before" else None
    restore = back_up(pipeline)
    jobs.run("march", rows)
    pipeline.answer(pipeline.waiting()[0], "approve")

    recovered(pipeline, restore)

    assert jobs.run("march", rows).reasons == {"STEP_WAITING": 1}
    (child,) = pipeline.waiting()
    pipeline.answer(child, "approve")
    job = jobs.follow("march")
    assert (job.state, job.counts, job.children) == ("done", {"executed": 1}, {"executed": 3})
    assert (job.sums, len(pipeline.crm.refunds())) == ({"support.refund.cents": 4_103}, 3)
    assert pipeline.stored("SELECT name FROM job_tallies") == [("march",)]


def test_a_parent_that_ended_after_the_backup_leaves_no_tally_behind(embedded):
    test_fan_in.apply(embedded)
    (held,) = embedded.decide(test_fan_in.invoice(100, 2_001, customer="c2"))
    restore = back_up(embedded)
    embedded.answer(embedded.waiting()[0], "approve")
    ended = embedded.moved_on(held)

    recovered(embedded, restore)

    assert (embedded.records([held.dfid]), embedded.stored("SELECT name FROM job_tallies")) == (ended, [])

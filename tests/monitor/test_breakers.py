import json

from airlock.flow.status import Stage
from tests.support.pipeline import outcomes
from tests.support.shop import CREEP, claim, event
from tests.testbed.waiting import wait_until


def drift(pipeline):
    pipeline.decide(claim(900), claim(900), claim(900))
    return wait_until(lambda: (breaker := pipeline.breaker()).state == "open" and breaker, "the trip")


def test_decisions_that_are_each_valid_trip_the_breaker_together(pipeline):
    pipeline.apply("acme", monitors=[CREEP])
    pipeline.apply("other", monitors=[CREEP])

    breaker = drift(pipeline)

    assert (breaker.monitor, breaker.value, breaker.threshold) == ("creep", 900, 800)
    assert outcomes(pipeline.decide(claim(), event())) == ["BREAKER_OPEN"] * 2
    assert outcomes(pipeline.decide(claim(), tenant="other")) == ["executed"]
    assert pipeline.breaker().held == 2


def test_a_monitor_needs_enough_executed_decisions_past_its_threshold_within_its_window(bench):
    bench.apply(monitors=[CREEP])

    bench.decide(claim(1000), claim(1000), claim(4000))  # the third is refused
    bench.pass_time(minutes=61)
    bench.decide(claim(800), claim(800), claim(800))
    assert bench.breaker().state == "closed"

    bench.decide(claim(804))
    assert (bench.breaker().state, bench.breaker().value) == ("open", 801)


def test_a_monitor_can_watch_for_a_fall(bench):
    bench.apply(monitors=[{"name": "stingy", "average": "cents", "below": 50, "window": "1h"}])

    bench.decide(claim(10))

    assert bench.breaker().monitor == "stingy"


def test_a_restart_a_new_contract_and_a_new_name_all_leave_an_open_breaker_open(pipeline):
    pipeline.apply(monitors=[CREEP])
    drift(pipeline)

    pipeline.restart()
    pipeline.apply(monitors=[])
    assert outcomes(pipeline.decide(claim())) == ["BREAKER_OPEN"]

    pipeline.apply(name="renamed")
    assert outcomes(pipeline.decide(claim())) == ["BREAKER_OPEN"]
    assert "took over message from support" in pipeline.breaker("renamed").detail


def test_a_reset_has_held_flows_decided_anew_and_starts_the_window_afresh(pipeline):
    pipeline.apply(monitors=[CREEP])
    drift(pipeline)
    held = pipeline.decide(claim(850, order="waited"))

    pipeline.reset()

    (record,) = pipeline.moved_on(*held)
    assert (record.status, record.seq) == ("executed", 2)
    assert outcomes(pipeline.decide(claim(100))) == ["executed"]
    kinds = [
        (each["kind"], each["by"])
        for (entry,) in pipeline.stored("SELECT entry FROM audit ORDER BY id")
        if (each := json.loads(entry))
    ]
    assert kinds == [("breaker.tripped", None), ("breaker.reset", "ops")]


def test_a_grant_from_before_the_trip_is_held_and_then_discarded(bench):
    bench.apply()
    granted = bench.granted(claim())
    bench.trip()

    held = bench.finish(Stage.EXECUTOR, granted)
    bench.apply(rules=[{"name": "instead", "action": "thank"}])
    bench.reset()

    assert outcomes(held) == ["BREAKER_OPEN"]
    assert [record.action for record in bench.moved_on(*held)] == ["thank"]
    assert bench.crm.refunds() == []


def test_a_backlog_is_released_slowly_enough_for_the_monitor_to_trip_again(bench):
    bench.apply(monitors=[CREEP])
    bench.trip()
    bench.decide(*(claim(900) for _ in range(450)))

    bench.reset()
    bench.call(bench.app.operations.carry)

    assert (bench.breaker().state, bench.breaker().held, len(bench.crm.refunds())) == ("open", 250, 200)


def test_an_event_is_known_as_a_repeat_for_thirty_days(bench):
    bench.apply()
    bench.decide(event(text="Thank you"), event(text="Unrouted, so it waits"))

    bench.pass_time(days=29)
    bench.call(bench.app.runner.do_chores)
    assert len(bench.stored("SELECT status FROM flows")) == 2

    bench.pass_time(days=2)
    bench.call(bench.app.runner.do_chores)
    assert bench.stored("SELECT status FROM flows") == [("escalated",)]


def test_rolling_back_to_an_agents_old_name_leaves_its_events_stopped(bench):
    bench.apply(name="support")
    bench.apply(name="helpdesk")
    bench.trip("helpdesk")

    bench.apply(name="support")

    assert outcomes(bench.decide(claim())) == ["BREAKER_OPEN"]


def test_a_monitor_that_is_further_behind_than_its_window_still_trips(bench):
    bench.apply(monitors=[CREEP])
    executed = bench.handle(Stage.EXECUTOR, bench.granted(claim(900), claim(900), claim(900)))
    bench.app.journal.record(Stage.EXECUTOR, executed)

    bench.pass_time(minutes=61)
    bench.call(bench.app.operations.carry)

    assert bench.breaker().state == "open"

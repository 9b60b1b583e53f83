"""A child that keeps a lock passes the direct flows in its line, but breaks no other promise about order."""

from unittest.mock import patch

from airlock.operations.review import answers
from airlock.operations.review.verdicts import Answer
from airlock.pipeline.executor.stage import Executor
from tests.pipeline.test_inherited_locks import (
    ACTION,
    CENTS,
    agent,
    in_a_workflow,
    keyed,
    leaving_out,
    locked,
    settled,
)
from tests.pipeline.test_totals import PAY, SPENT, limited
from tests.support.actions import hook
from tests.support.pipeline import outcomes
from tests.support.server import Reply

BY_TEXT = {"spent": SPENT | {"with": {"customer": "event.text"}}}


def handing_over_in_a_step(bench, **payer):
    limited(bench, files={"payer.yaml": agent(handles=["direct"], **payer)}, **in_a_workflow({"agent": "payer"}))
    bench.stop_the_clock()


def asking_about(*cents):
    return {"refund": ACTION | {"run": PAY, "needs_approval": f"event.cents in {list(cents)}"}, "thank": {}}


def between_two_steps(bench, event, **payer):
    """Returns the second step of a direct flow's workflow, for the test to hand back."""
    keys = in_a_workflow(PAY)
    keys["workflows"]["w"]["steps"].append({"name": "again", "action": "pay", "params": CENTS})
    handing_over_in_a_step(bench, **keys | payer)
    with patch.object(Executor, "_execute", leaving_out(lambda flow: flow.event.id.endswith("/again"), steps := [])):
        bench.submit(event)
        bench.carry()
    return steps


def test_a_child_does_not_pass_a_running_workflow_whose_lock_it_needs(bench):
    steps = between_two_steps(bench, keyed(1, "direct", text="t"), facts=BY_TEXT)

    bench.submit(keyed(2, text="t"))
    bench.carry()
    bench.commit("executor", bench.handle("executor", steps))

    assert (settled(bench), locked(bench)) == ([1, 1, 2, 2], [])


def test_a_child_does_not_pass_a_workflow_whose_step_is_with_a_person(bench):
    keys = in_a_workflow(PAY)
    keys["actions"]["pay"] |= {"needs_approval": "event.cents == 1"}
    handing_over_in_a_step(bench, facts=BY_TEXT, **keys)
    bench.decide(keyed(1, "direct", text="t"), keyed(2, "direct", text="t"))
    bench.decide(keyed(3, text="t"))

    (step,) = bench.waiting()
    bench.ask(answers.answer, "acme", step.dfid, "approve", Answer(by="ann"))

    assert (settled(bench, 40), locked(bench)) == ([1, 2, 3], [])


def test_a_child_takes_along_an_earlier_child_that_nobody_waits_for(bench):
    steps = between_two_steps(bench, keyed(1, "direct", customer="c0"))

    bench.submit(keyed(2, "direct", customer="c2"), keyed(3, customer="c1"), keyed(4, customer="c2"))
    bench.carry()
    bench.commit("executor", bench.handle("executor", steps))

    assert (settled(bench, 30), locked(bench)) == ([1, 1, 3, 3, 4, 4, 2, 2], [])


def test_a_child_does_not_pass_an_earlier_child_that_has_been_approved(bench):
    handing_over_in_a_step(bench, actions=asking_about(1))
    bench.decide(keyed(1, customer="c2"))
    (first,) = bench.waiting()
    with patch.object(Executor, "_execute", leaving_out(lambda flow: flow.dfid == first.dfid, approved := [])):
        bench.ask(answers.answer, "acme", first.dfid, "approve", Answer(by="ann"))
        bench.carry()

    bench.decide(keyed(2))
    bench.finish("executor", approved)

    assert settled(bench) == [1, 2]


def test_a_child_waits_for_a_review_that_stops_its_key(bench):
    handing_over_in_a_step(bench, actions=asking_about(1), order={"wait_for_review": True})
    (direct,) = bench.decide(keyed(1, "direct", customer="c2"))

    bench.submit(keyed(2))
    assert settled(bench) == []

    bench.answer(direct, "approve")
    assert settled(bench) == [1, 2]


def test_a_review_that_stops_its_key_is_told_of_a_child_that_had_to_pass_it(bench):
    handing_over_in_a_step(bench, actions=asking_about(2), order={"wait_for_review": True})
    head = bench.granted(keyed(1, "direct"))
    (in_review,) = bench.decide(keyed(2, "direct", customer="c2"))

    bench.decide(keyed(3))
    bench.commit("executor", bench.handle("executor", head))

    assert settled(bench) == [3, 1]
    assert outcomes([bench.answer(in_review, "approve")]) == ["STALE_CONTEXT"]


def test_a_child_does_not_pass_a_call_that_timed_out_until_that_has_had_time_to_land(bench, api):
    api.answers(Reply(after=2), Reply())
    handing_over_in_a_step(bench, run=hook(api, timeout="1s"))
    unknown, _ = bench.submit(keyed(1, "direct", customer="c2"), keyed(2, "direct", customer="c3"))
    assert outcomes(bench.records([unknown])) == ["OUTCOME_UNKNOWN"]

    bench.submit(keyed(3))
    settled(bench, 5)
    assert len(api.requests) == 1

    settled(bench, 45)
    assert [each.json["params"]["cents"] for each in api.requests] == [1, 3, 2]

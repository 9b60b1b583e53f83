"""A total holds through hand-overs and workflows, and the flows that keep its lock do not wait for each other."""

import random
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from airlock.adapters.store import locks
from airlock.domain.claim import Inherited, Lock
from airlock.domain.selection import Selection
from airlock.operations.bulk import BulkRequest, in_bulk
from airlock.operations.review import answers
from airlock.operations.review.verdicts import Answer
from airlock.pipeline.executor.stage import Executor
from tests.pipeline.test_totals import LIMIT, PAY, SPENT, limited, paying, totals
from tests.support.actions import hook, running
from tests.support.pipeline import outcomes
from tests.support.server import Reply
from tests.support.shop import AGENT, REFUND, claim

ACTION = {"params": REFUND["params"]}
CENTS = {"cents": "event.cents"}
TRUSTING = {"facts": None, "evidence": None}
LINES = {"lines": {"type": "array", "items": {"type": "integer"}, "maxItems": 10}}


def agent(run=PAY, **changes):
    actions = {"refund": ACTION | {"run": run}, "thank": {}}
    keys = AGENT | {"handles": None, "facts": {"spent": SPENT}, "actions": actions, "evidence": LIMIT} | changes
    return {key: value for key, value in keys.items() if value is not None}


def in_a_workflow(step, checked=("refund",)):
    """The keys of an agent whose `refund` is a workflow, of the one step `pay`."""
    return {
        "actions": {"refund": ACTION | {"run": {"workflow": "w"}}, "pay": ACTION | {"run": step}, "thank": {}},
        "workflows": {"w": {"steps": [{"name": "pay", "action": "pay", "params": CENTS}], "success": "true"}},
        "evidence": [LIMIT[0] | {"actions": list(checked)}],
    }


def keyed(cents, kind="message", **data):
    return claim(cents, **data) | {"partitionkey": "k"} | ({"type": kind} if kind == "direct" else {})


def paid(pipeline):
    pipeline.carry()
    return [cents for (cents,) in pipeline.crm.run("SELECT cents FROM refunds")]


def locked(pipeline):
    return pipeline.stored("SELECT * FROM locks WHERE released IS NULL")


def settled(bench, seconds=10):
    """Less time passes than a deadlock takes to show."""
    for _ in range(seconds):
        bench.carry()
        bench.pass_time(seconds=1)
    return paid(bench)


@pytest.mark.parametrize("payer", [TRUSTING, {}], ids=["the payer trusts", "the payer checks too"])
def test_a_total_holds_through_a_hand_over(embedded, api, payer):
    paying(embedded, api, Reply(after=0.05))
    limited(embedded, {"agent": "payer"}, files={"payer.yaml": agent(hook(api), **payer)})

    records = embedded.decide(*(claim(250) for _ in range(12)))

    assert (paid(embedded), outcomes(records).count("executed"), locked(embedded)) == ([250] * 4, 4, [])


def test_a_total_holds_when_a_workflows_step_hands_over(embedded, api):
    paying(embedded, api, Reply(after=0.2))
    limited(embedded, files={"payer.yaml": agent(hook(api), **TRUSTING)}, **in_a_workflow({"agent": "payer"}))

    embedded.decide(*(claim(400) for _ in range(6)))

    assert (paid(embedded), locked(embedded)) == ([400, 400], [])


def test_a_total_holds_between_children_that_each_check_it_and_hand_over(bench):
    asking = {"refund": ACTION | {"run": PAY, "needs_approval": "true"}, "thank": {}}
    files = {"line.yaml": agent({"agent": "payer"}), "payer.yaml": agent(actions=asking, **TRUSTING)}
    limited(bench, {"agent": "line", "for_each": "event.lines"}, files=files, event=AGENT["event"] | LINES)
    bench.submit(claim(400, lines=[1, 2, 3, 4]))

    for _ in range(3):
        settled(bench)
        for grandchild in (each for each in bench.waiting() if each.agent == "payer"):
            bench.answer(grandchild, "approve")

    assert settled(bench) == [400, 400]


@pytest.mark.parametrize("is_slow", [True, False], ids=["by webhook", "by a workflow"])
def test_children_that_take_turns_under_their_parents_lock_wake_each_other(bench, api, is_slow):
    paying(bench, api, Reply())
    files = {"payer.yaml": agent(hook(api)) if is_slow else agent(**in_a_workflow(PAY))}
    limited(bench, {"agent": "payer", "for_each": "event.lines"}, files=files, event=AGENT["event"] | LINES)
    bench.stop_the_clock()

    (parent,) = bench.decide(claim(1, lines=[1, 2, 3, 4, 5]))

    assert (outcomes(bench.records(parent.children)), locked(bench)) == (["executed"] * 5, [])


def test_a_child_reads_again_if_its_sibling_paid_meanwhile_and_went_on_to_another_step(bench):
    keys = in_a_workflow(PAY, checked=["pay"])
    keys["workflows"]["w"]["steps"].append({"name": "thank", "action": "thank"})
    files = {"payer.yaml": agent(**keys)}
    limited(bench, {"agent": "payer", "for_each": "event.lines"}, files=files, event=AGENT["event"] | LINES)
    with patch.object(Executor, "_execute", leaving_out(lambda flow: flow.is_a_workflow_step, steps := [])):
        bench.submit(claim(600, lines=[1, 2]))
        bench.carry()
    take, (slow, *others) = bench.app.journal.claim, steps

    def after_the_other(*arguments):
        if others:
            bench.commit("executor", bench.handle("executor", [others.pop()]))
            bench.carry()
        return take(*arguments)

    with patch.object(bench.app.journal, "claim", after_the_other):
        bench.finish("executor", [slow])

    assert settled(bench) == [600]


def leaving_out(is_chosen, chosen):
    """The executor puts those flows in this list, for the test to hand back."""
    execute = Executor._execute

    def without_them(self, contexts, *rest):
        chosen.extend(each.flow for each in contexts if is_chosen(each.flow))
        return execute(self, [each for each in contexts if not is_chosen(each.flow)], *rest)

    return without_them


def test_a_lock_that_a_stored_flow_lists_twice_is_inherited_once(bench):
    limited(bench)
    (flow,) = bench.granted(claim())
    heir = replace(flow, inherited=Inherited("root", (Lock("k", True, "spent"), Lock("k", False, "spent"))))

    with bench.app.store.transaction() as transaction:
        locks.inherit(transaction, [heir])

    assert bench.stored("SELECT lock_key, is_exclusive FROM locks") == [("k", True)]


def test_a_child_that_a_workflows_step_waits_for_does_not_wait_for_that_workflow(bench):
    limited(bench, files={"payer.yaml": agent()}, **in_a_workflow({"agent": "payer", "wait": True}))

    bench.submit(claim(400), claim(400), claim(400))

    assert settled(bench) == [400, 400]


def test_the_workflows_of_two_children_do_not_wait_for_each_other(bench):
    files = {"payer.yaml": agent(**in_a_workflow(PAY, checked=["pay"]))}
    limited(bench, {"agent": "payer", "for_each": "event.lines"}, files=files, event=AGENT["event"] | LINES)

    bench.submit(claim(400, lines=[1, 2, 3]))

    assert settled(bench) == [400, 400]


def test_a_hand_over_takes_its_lock_after_the_flows_that_its_child_would_wait_for(bench):
    limited(bench, {"agent": "payer"}, files={"payer.yaml": agent(handles=["direct"])})

    bench.submit(*(keyed(cents, "direct" if cents % 2 else "message") for cents in range(1, 9)))

    assert (settled(bench), bench.stored("SELECT * FROM order_keys")) == ([1, 3, 5, 7, 2, 4, 6, 8], [])


def test_a_child_goes_ahead_of_a_flow_that_came_while_its_parent_was_handing_over(bench):
    limited(bench, {"agent": "payer"}, files={"payer.yaml": agent(handles=["direct"])})
    handed_over = bench.handle("executor", bench.granted(keyed(1)))

    (direct,) = bench.granted(keyed(2, "direct"))
    bench.commit("executor", handed_over)
    bench.commit("executor", bench.handle("executor", [direct]))

    assert settled(bench) == [1, 2]


def test_the_children_of_a_step_pass_a_direct_flow_in_the_order_of_their_list(bench):
    by_item = {"name": "all", "when": "true", "action": "refund", "params": {"cents": "event.item"}}
    event = AGENT["event"] | {"item": {"type": "integer"}}
    payer = agent(handles=["direct"], order="event.customer", event=event, rules=[by_item])
    keys = in_a_workflow({"agent": "payer", "for_each": "event.lines"})
    limited(bench, files={"payer.yaml": payer}, event=AGENT["event"] | LINES, **keys)
    (direct,) = bench.granted(keyed(1, "direct", item=9))

    bench.submit(claim(6, lines=[1, 2, 3]))
    assert settled(bench) == [1, 2, 3]

    bench.finish("executor", [direct])
    assert (settled(bench), bench.stored("SELECT * FROM order_keys"), locked(bench)) == ([1, 2, 3, 9], [], [])


def test_direct_flows_and_steps_children_over_many_keys_and_totals_all_end_and_each_keep_their_order(bench):
    limited(bench, files={"payer.yaml": agent(handles=["direct"])}, **in_a_workflow({"agent": "payer"}))
    draw = random.Random(1).choice
    drawn = {cents: (draw(["direct", "message"]), draw("abc")) for cents in range(20, 50)}

    bench.submit(*(keyed(n, kind, customer=draw("xyz")) | {"partitionkey": key} for n, (kind, key) in drawn.items()))

    assert sorted(settled(bench), key=drawn.get) == sorted(drawn, key=drawn.get)


@pytest.mark.parametrize("crashes", [False, True], ids=["at once", "after a crash"])
def test_an_approved_child_passes_an_approved_flow_that_needs_its_lock_which_is_then_told_so(bench, crashes):
    asking = {"refund": ACTION | {"run": PAY, "needs_approval": "true"}, "thank": {}}
    limited(bench, {"agent": "payer"}, files={"payer.yaml": agent(handles=["direct"], actions=asking)})
    (direct,) = bench.decide(keyed(1, "direct"))
    (child,) = bench.records(bench.decide(keyed(2))[0].children)
    bench.answer(direct, "approve")

    with patch.object(Executor, "_execute", leaving_out(lambda flow: flow.dfid == child.dfid, approved := [])):
        bench.ask(answers.answer, "acme", child.dfid, "approve", Answer(by="ann"))
        bench.carry()
    if crashes:
        bench.handle("executor", approved)
    bench.finish("executor", approved)

    assert (settled(bench, 60), locked(bench)) == ([2], [])
    (stale,) = bench.waiting()
    assert (stale.dfid, stale.reason, child.dfid in stale.detail) == (direct.dfid, "STALE_CONTEXT", True)


def test_a_hand_over_that_takes_a_lock_waits_for_the_child_of_one_that_took_none(bench):
    rules = [
        {"name": "small", "when": "event.cents < 10", "action": "pass", "params": CENTS},
        {"name": "rest", "when": "true", "action": "refund", "params": CENTS},
    ]
    actions = running({"agent": "payer"}) | {"pass": REFUND | {"run": {"agent": "payer"}}}
    limited(bench, actions=actions, rules=rules, files={"payer.yaml": agent()})

    bench.submit(*map(keyed, (1, 20, 3, 4, 50)))

    assert settled(bench) == [1, 20, 3, 4, 50]


def test_a_hand_over_is_held_while_an_earlier_child_is(bench, api):
    api.answers(lambda request: Reply(status=429, headers={"Retry-After": "20"}))
    limited(bench, {"agent": "payer"}, files={"payer.yaml": agent(hook(api))})

    first, record = bench.decide(keyed(1, customer="c2"), keyed(2))

    assert (record.reason, first.children[0] in record.detail) == ("ORDER_WAITING", True)


def crosswise(bench, **keys):
    """Two flows, each of which locks its own customer's total and then needs the other's."""
    other = {"spent": SPENT, "other": SPENT | {"with": {"customer": "event.text"}}}
    of_the_other = {"name": "other", "actions": ["pay"], "require": "facts.other.total < 1000"}
    payer = agent(handles=["direct"], facts=other, evidence=[of_the_other | {"actions": ["refund"]}])
    keys = keys and keys | {"evidence": [*LIMIT, of_the_other]}
    limited(bench, {"agent": "payer"}, files={"payer.yaml": payer}, facts=other, **keys)
    bench.stop_the_clock()
    dfids = bench.submit(claim(1, customer="c1", text="c2"), claim(2, customer="c2", text="c1"))
    for _ in range(3):
        bench.carry()
        bench.pass_time(seconds=61)
    return bench.records(dfids)


def test_children_that_each_keep_the_lock_that_the_other_needs_raise_an_alert(bench):
    first, second = crosswise(bench)

    (alert,) = bench.sounded()
    assert (alert.kind, first.children[0] in alert.detail, second.children[0] in alert.detail) == (
        ("order.stuck", True, True)
    )
    request = BulkRequest(selection=Selection(dfids=first.children), by="ops", note="They wait for each other.")
    assert bench.ask(in_bulk, "acme", "cancel", request).count == 1
    assert settled(bench) == [2]


def test_of_workflows_that_each_keep_the_lock_that_the_other_needs_one_gives_up(bench):
    crosswise(bench, **in_a_workflow(PAY))

    assert len(settled(bench)) == 1
    assert ["STALE_CONTEXT" in each.detail for each in bench.waiting()] == [True]


def test_a_step_waits_for_as_long_as_another_workflow_keeps_its_lock_through_a_review(bench):
    keys = in_a_workflow(PAY, checked=["refund", "pay"])
    keys["actions"]["unchecked"] = keys["actions"]["refund"]
    keys["actions"]["pay"] = keys["actions"]["pay"] | {"needs_approval": "event.cents == 1"}
    rules = [
        {"name": "first", "when": "event.cents == 1", "action": "refund", "params": CENTS},
        {"name": "rest", "when": "true", "action": "unchecked", "params": CENTS},
    ]
    limited(bench, rules=rules, **keys)
    bench.stop_the_clock()
    bench.submit(claim(1), claim(2))
    for _ in range(3):
        bench.carry()
        bench.pass_time(seconds=61)

    (step,) = bench.waiting()
    bench.answer(step, "approve")

    assert (settled(bench), totals(bench)) == ([1, 2], {"c1": 3})


def test_a_deadlock_is_found_through_a_workflow_whose_step_was_held_at_the_same_moment(bench):
    keys = in_a_workflow(PAY, checked=["pay"])
    keys["actions"]["pay"] |= {"needs_approval": "true"}
    limited(bench, {"agent": "payer"}, files={"payer.yaml": agent(handles=["direct"], **keys)})
    bench.stop_the_clock()
    for event in keyed(1, "direct"), keyed(2):
        bench.submit(event)
        settled(bench, 1)

    for step in sorted(bench.waiting(), key=lambda each: each.params["cents"]):
        bench.answer(step, "approve")
    for _ in range(36):
        bench.pass_time(seconds=5)
        bench.carry()

    assert [(each.params, each.reason) for each in bench.waiting()] == [({"cents": 2}, "STALE_CONTEXT")]

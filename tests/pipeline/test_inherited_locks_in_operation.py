"""Inherited locks last through a killed executor, an erasure, a reversal and a call to a model."""

from unittest.mock import patch

import pytest

from airlock.operations.erasure import Erasure, erase
from airlock.pipeline.executor.acting import Actor
from airlock.pipeline.executor.stage import Executor
from tests.pipeline.test_inherited_locks import (
    ACTION,
    TRUSTING,
    agent,
    in_a_workflow,
    keyed,
    leaving_out,
    locked,
    settled,
)
from tests.pipeline.test_passing import asking_about, handing_over_in_a_step
from tests.pipeline.test_totals import LIMIT, PAY, limited
from tests.support.actions import running
from tests.support.pipeline import outcomes
from tests.support.scripted import act
from tests.support.shop import claim


def killed(bench, flows, when):
    act_on = Actor.act

    def dying(actor, claimed):
        if when == "after":
            act_on(actor, claimed)
        raise KeyboardInterrupt

    with patch.object(Actor, "act", dying), pytest.raises(KeyboardInterrupt):
        bench.handle("executor", flows)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("whose", ["/pay", "/pay/0"], ids=["the step's", "the child's"])
def test_a_total_holds_when_an_executor_is_killed_with_a_claim(bench, whose, when):
    handing_over_in_a_step(bench)
    with patch.object(Executor, "_execute", leaving_out(lambda flow: flow.event.id.endswith(whose), chosen := [])):
        bench.submit(keyed(600))
        bench.carry()
    killed(bench, chosen, when)

    bench.submit(claim(601), keyed(602, "direct"))

    assert (settled(bench, 45), locked(bench)) == ([600], [])


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_claimed_flow_that_a_child_has_passed_acts_once(bench, when):
    handing_over_in_a_step(bench)
    killed(bench, bench.granted(keyed(1, "direct", customer="c2")), when)

    bench.submit(keyed(2))

    assert (sorted(settled(bench, 45)), locked(bench), bench.stored("SELECT * FROM order_keys")) == ([1, 2], [], [])


def test_an_erasure_leaves_a_child_in_review_its_lock(bench):
    limited(bench, {"agent": "payer"}, files={"payer.yaml": agent(actions=asking_about(600), **TRUSTING)})
    (parent,) = bench.decide(claim(600))
    (child,) = bench.records(parent.children)
    bench.submit(claim(601))

    erased = bench.ask(erase, "acme", Erasure(field="customer", value="c1", by="dpo", reason="Asked."))

    assert (child.dfid in erased.unfinished_dfids, settled(bench)) == (True, [])
    bench.answer(child, "approve")
    assert (settled(bench, 45), locked(bench)) == ([600], [])


def test_a_reversal_waits_for_the_child_that_keeps_its_lock(bench):
    charge = ACTION | {"run": PAY | {"with": PAY["with"] | {"cents": "-params.cents"}}}
    actions = running({"agent": "payer"}) | {"charge": charge}
    actions["refund"] = actions["refund"] | {"undo": "charge"}
    was_paid = {"name": "paid", "actions": ["charge"], "require": "facts.spent.total >= params.cents"}
    files = {"payer.yaml": agent(actions=asking_about(600), **TRUSTING)}
    limited(bench, actions=actions, evidence=[*LIMIT, was_paid], files=files)
    first, second = bench.decide(claim(100), claim(600))
    (child,) = bench.records(second.children)

    reversal = bench.records([bench.look_back(first, "reverse").reversal])

    assert outcomes(reversal) == ["ORDER_WAITING"]
    bench.answer(child, "approve")
    assert (settled(bench, 45), locked(bench)) == ([100, 600, -100], [])


def test_a_workflow_keeps_its_inherited_lock_while_a_model_retries_its_step(bench, llm):
    llm.answers(act("pay", cents=600))
    keys = in_a_workflow(PAY, checked=["pay"])
    keys["workflows"]["w"]["steps"][0]["params"] = {"cents": "event.cents + 1000"}
    files = {"payer.yaml": agent(judgment={"models": ["llm"], "samples": 1, "actions": ["pay"]}, **keys)}
    limited(bench, {"agent": "payer"}, files=files, settings={"models": {"llm": llm.model()}})

    records = bench.decide(claim(600), claim(600))

    assert (settled(bench), outcomes(records)[0], len(llm.requests), locked(bench)) == ([600], "executed", 1, [])

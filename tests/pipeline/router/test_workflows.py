"""A workflow's steps are flows like any other."""

from copy import deepcopy

import pytest

from airlock.contract.problems import ContractError
from airlock.domain.errors import AirlockError
from airlock.domain.selection import Selection
from airlock.operations.bulk import BulkRequest, in_bulk
from tests.support.examples import RETURNS, data_in, replayed_offline
from tests.support.pipeline import outcomes
from tests.support.scripted import act

SOUND, DAMAGED, NO_CARD, DEAR, UNKNOWN = RETURNS.events
TABLES = ("restocked", "card_refunds", "vouchers")


def effects(pipeline):
    return tuple(pipeline.crm.run(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES)


def ended(pipeline, *records):
    return pipeline.records([each.dfid for each in records], lambda each: each.status != "held")


def last_child(pipeline, record):
    return pipeline.records([record.children[-1]])[0]


def changed(step=None, **keys):
    workflow = deepcopy(RETURNS.agent["workflows"]["take-back"])
    part = workflow if step is None else workflow["steps"][step]
    part.update(keys)
    for key in [key for key, value in part.items() if value is None]:
        del part[key]
    return {"workflows": {"take-back": workflow}}


def test_each_action_is_a_child_flow_through_the_gate(pipeline):
    RETURNS.apply(pipeline)

    sound, damaged, unknown = records = pipeline.decide(SOUND, DAMAGED, UNKNOWN)

    assert outcomes(records) == ["executed", "executed", "UNROUTED"]
    assert [[each.step for each in record.steps] for record in records] == [
        ["sale", "shelve", "pay"],
        ["sale", "pay"],
        ["sale"],
    ]
    restock, refund = pipeline.records(list(sound.children))
    assert (restock.parent, refund.params) == (sound.dfid, {"cents": 3900})
    assert "what-was-paid" in str(refund.trail)
    assert (effects(pipeline), unknown.children, len(damaged.children)) == ((1, 2, 0), (), 1)


def test_a_second_event_and_a_copy_of_the_first_do_nothing(pipeline):
    RETURNS.apply(pipeline)

    records = pipeline.decide(SOUND, SOUND) + pipeline.decide(RETURNS.event())

    assert (outcomes(records), effects(pipeline)) == (["executed", "executed", "ALREADY_DONE"], (1, 1, 0))


def test_a_step_that_fails_is_retried_and_then_its_fallback_runs(pipeline):
    RETURNS.apply(pipeline)
    pipeline.crm.run("UPDATE sales SET card = 'gone' WHERE id = 's3'")
    pipeline.crm.run("DROP TABLE card_refunds")
    pipeline.crm.run("CREATE TABLE card_refunds (dfid TEXT, card TEXT CHECK (card <> 'gone'), cents INTEGER)")

    (record,) = pipeline.decide(NO_CARD)

    assert [(each.by, each.call, each.outcome) for each in record.steps[2:]] == [
        *[("step", "refund_card", "failed")] * 2,
        ("fallback", "give_voucher", "done"),
    ]
    assert (record.status, effects(pipeline), pipeline.waiting()) == ("executed", (1, 0, 1), [])


@pytest.mark.parametrize(
    ("like", "verdict", "answer", "outcome", "done"),
    [
        (DEAR, "approve", {}, "executed", (1, 1, 0)),
        (DEAR, "change", {"action": "give_voucher", "params": {"cents": 5}}, "executed", (1, 0, 1)),
        (DEAR, "change", {"action": "restock", "params": {"item": "x"}}, "VERIFICATION_FAILED", (2, 0, 0)),
        (DEAR, "reject", {}, "VERIFICATION_FAILED", (1, 0, 0)),
        (RETURNS.event(3, damaged=True), "reject", {}, "rejected", (0, 0, 0)),
    ],
)
def test_an_approval_step_waits_in_the_review_queue(embedded, like, verdict, answer, outcome, done):
    RETURNS.apply(embedded)
    (parent,) = embedded.decide(like)
    (step,) = embedded.waiting()
    assert (parent.reason, step.reason, step.parent) == ("STEP_WAITING", "APPROVAL_REQUIRED", parent.dfid)

    embedded.restart()
    embedded.answer(step, verdict, **answer)

    assert (outcomes(ended(embedded, parent)), effects(embedded)) == ([outcome], done)


def test_a_workflow_that_stopped_half_way_keeps_its_key_and_never_runs_again(embedded):
    RETURNS.apply(embedded, **changed(2, fallback=None))
    embedded.crm.run("ALTER TABLE card_refunds RENAME TO away")
    (stopped,) = embedded.decide(SOUND)
    assert stopped.reason == "VERIFICATION_FAILED"
    assert "after it had run restock" in stopped.detail
    embedded.crm.run("ALTER TABLE away RENAME TO card_refunds")

    for verdict in ("approve", "reject", "not-acted"):
        with pytest.raises(AirlockError, match="taken effect"):
            embedded.answer(stopped, verdict)
    records = [*embedded.decide(RETURNS.event()), embedded.answer(stopped, "acted"), *embedded.decide(RETURNS.event())]

    assert (outcomes(records), effects(embedded)) == (["ALREADY_DONE", "executed", "ALREADY_DONE"], (1, 0, 0))


def test_a_step_does_not_count_on_an_act_that_is_still_to_be_settled(embedded):
    actions = deepcopy(RETURNS.agent["actions"])
    del actions["take_back"]["once_per"]
    actions["restock"] |= {"once_per": "event.sale", "verify": "result.rows == 2"}
    RETURNS.apply(embedded, actions=actions)

    first, second = embedded.decide(SOUND) + embedded.decide(RETURNS.event())
    assert (outcomes([first, second]), effects(embedded)) == (["STEP_WAITING"] * 2, (1, 0, 0))
    embedded.answer(last_child(embedded, first), "acted")
    embedded.pass_time(minutes=1)

    assert outcomes(ended(embedded, first, second)) == ["executed"] * 2


def test_a_step_cannot_be_changed_into_a_workflow(embedded):
    RETURNS.apply(embedded)
    (parent,) = embedded.decide(DEAR)

    with pytest.raises(AirlockError, match=r"cannot be a step of one.*CONTRACT_VIOLATION"):
        embedded.answer(last_child(embedded, parent), "change", action="take_back")


def test_a_parent_is_passed_over_in_bulk_with_what_to_do_instead(embedded):
    RETURNS.apply(embedded)
    (parent,) = embedded.decide(DEAR)

    order = BulkRequest(selection=Selection(dfids=(parent.dfid,)), by="lead", note="Stop.")
    tally = embedded.ask(in_bulk, "acme", "cancel", order)

    assert list(tally.passed_over) == ["waiting for a step of its workflow; cancel the last of its children instead"]


def test_an_undo_may_run_a_workflow(embedded):
    actions = RETURNS.agent["actions"] | {"note": {"undo": {"action": "take_back"}}}
    RETURNS.apply(embedded, actions=actions, rules=[{"name": "all", "action": "note"}])

    reversal = embedded.look_back(embedded.decide(SOUND)[0], "reverse").reversal

    assert (outcomes(embedded.records([reversal])), effects(embedded)) == (["executed"], (1, 1, 0))


def test_a_success_that_does_not_hold_goes_to_a_person(embedded):
    RETURNS.apply(embedded, **changed(success="has(steps.shelve)"))

    assert outcomes(embedded.decide(SOUND, DAMAGED)) == ["executed", "VERIFICATION_FAILED"]


def test_nothing_runs_unless_the_precondition_holds(embedded):
    RETURNS.apply(embedded, **changed(when="!event.damaged"))

    assert (outcomes(embedded.decide(DAMAGED)), effects(embedded)) == (["FACT_VIOLATION"], (0, 0, 0))


def test_an_open_breaker_holds_the_next_step(embedded):
    RETURNS.apply(embedded, **changed(1, needs_approval="true"))
    (parent,) = embedded.decide(SOUND)
    embedded.trip()

    held = embedded.answer(last_child(embedded, parent), "approve")
    assert (held.reason, effects(embedded)) == ("BREAKER_OPEN", (0, 0, 0))
    embedded.reset()

    assert (outcomes(ended(embedded, parent)), effects(embedded)) == (["executed"], (1, 1, 0))


def test_a_run_does_not_go_on_under_a_workflow_that_has_changed(embedded):
    RETURNS.apply(embedded, **changed(1, needs_approval="true"))
    (parent,) = embedded.decide(SOUND)
    RETURNS.apply(embedded)

    embedded.answer(last_child(embedded, parent), "approve")

    (record,) = ended(embedded, parent)
    assert (record.reason, effects(embedded)) == ("VERIFICATION_FAILED", (1, 0, 0))
    assert "has been changed or withdrawn" in record.detail


@pytest.mark.parametrize(
    ("answer", "outcome", "done"),
    [
        (act("give_voucher", cents=2500), "executed", (0, 0, 1)),
        (act("give_voucher", cents=2501), "UNROUTED", (0, 0, 0)),
        (act("restock", item="lamp"), "REASONING_EXHAUSTION", (0, 0, 0)),
    ],
)
def test_after_the_fallback_a_model_retries_that_one_step_and_is_gated(embedded, llm, answer, outcome, done):
    llm.answers(answer)
    too_much = {"params": {"cents": "steps.sale.cents + 1"}}
    workflows = changed(2, **too_much, fallback={"action": "give_voucher"} | too_much)
    RETURNS.apply(embedded, llm.model(), judgment={"models": ["llm"], "samples": 1}, **workflows)

    records = embedded.decide(DAMAGED)

    assert (outcomes(records), effects(embedded)) == ([outcome], done)
    assert [each["outcome"] for each in data_in(llm.requests[0])["workflow"]] == ["done", "failed", "failed"]


def test_replay_finds_no_difference(embedded):
    RETURNS.apply(embedded)
    embedded.decide(SOUND, DAMAGED, UNKNOWN)

    differences, tally = replayed_offline(embedded)

    assert (differences, tally.untold) == ([], {})
    assert tally.replayed >= 3


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        (changed(2, next="sale"), "a workflow never goes back"),
        (changed(1, next="pya"), "unknown step pya"),
        (changed(0, next="pay"), "no edge leads to shelve"),
        (changed(1, action="take_back", params={}), "cannot be a step"),
        (changed(1, params={"item": "steps.pay.item"}), "unknown field steps.pay"),
        (changed(1, params={"item": "steps.sale.itme"}), "did you mean"),
        (changed(2, retries=4), "retries"),
        (changed(2, fallback={"tool": "find_sale"}), "both are tools or both are actions"),
    ],
)
def test_what_is_wrong_with_a_workflow_is_said_before_it_runs(embedded, changes, complaint):
    with pytest.raises(ContractError, match=complaint):
        RETURNS.apply(embedded, **changes)

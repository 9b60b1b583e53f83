"""`approvals`: an action that takes several people."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from airlock.domain.errors import AirlockError
from airlock.domain.flow import Proposal
from airlock.domain.status import Decider
from airlock.pipeline.gate.approvals import covers
from tests.support.pipeline import outcomes
from tests.support.shop import REFUND, claim, event


def apply(pipeline, **keys):
    refund = {key: value for key, value in REFUND.items() if key != "needs_approval"}
    pipeline.apply(actions={"refund": refund | {"approvals": 2, "undo": "thank"} | keys, "thank": {"approvals": 2}})


def paid(pipeline):
    return [cents for _, cents in pipeline.crm.refunds()]


def test_it_runs_only_once_two_different_people_have_approved(pipeline):
    apply(pipeline)
    (record,) = pipeline.decide(claim(900))

    once = pipeline.answer(record, "approve", by="Ann")
    assert (once.reason, once.awaits_other_approvals, paid(pipeline)) == ("APPROVAL_REQUIRED", True, [])
    for verdict, again in (("approve", {}), ("change", {"action": "refund", "params": {"cents": 900}})):
        with pytest.raises(AirlockError, match="ann has approved this already"):
            pipeline.answer(once, verdict, by="ann", **again)

    twice = pipeline.answer(once, "approve", by="bob")
    assert (twice.status, [each.by for each in twice.reviews], paid(pipeline)) == ("executed", ["Ann", "bob"], [900])


def test_a_change_starts_the_count_again(embedded):
    apply(embedded)
    record = embedded.answer(embedded.decide(claim(100))[0], "approve", by="ann")

    record = embedded.answer(record, "change", by="bob", action="refund", params={"cents": 900})

    assert (record.awaits_other_approvals, paid(embedded)) == (True, [])
    assert (embedded.answer(record, "approve", by="ann").status, paid(embedded)) == ("executed", [900])


@pytest.mark.parametrize(
    ("evidence", "when", "reason"),
    [
        ([{"name": "blocked", "conflicts_with": "facts.customer.tier == 'BLOCKED'"}], "true", "EVIDENCE_CONFLICT"),
        (None, "facts.customer.tier != 'BLOCKED'", "STALE_CONTEXT"),
    ],
)
def test_one_person_cannot_overrule_what_the_other_never_saw(embedded, evidence, when, reason):
    rule = {"name": "claim", "when": when, "action": "refund", "params": {"cents": "900"}}
    embedded.apply(
        actions={"refund": REFUND | {"approvals": 2, "needs_approval": True}}, rules=[rule], evidence=evidence
    )
    record = embedded.answer(embedded.decide(claim())[0], "approve", by="ann")
    embedded.crm.run("UPDATE customers SET tier = 'BLOCKED'")

    told = embedded.answer(record, "approve", by="bob")
    again = embedded.answer(told, "approve", by="bob")

    assert (told.reason, again.awaits_other_approvals, paid(embedded)) == (reason, True, [])
    assert embedded.answer(again, "approve", by="ann").status == "executed"


def test_a_change_to_the_same_values_is_no_second_approval(embedded):
    apply(embedded)
    record = embedded.answer(embedded.decide(claim(900))[0], "approve", by="ann")

    record = embedded.answer(record, "change", by="bob", action="refund", params={"cents": 900})

    assert (record.awaits_other_approvals, paid(embedded)) == (True, [])


def test_an_approval_from_before_a_cooling_off_is_not_one_of_the_two(embedded):
    apply(embedded, cooling_off={"when": "true", "period": "1h"})
    held = embedded.answer(
        embedded.decide(event(order="o"))[0], "change", by="ann", action="refund", params={"cents": 9}
    )
    embedded.pass_time(hours=2)
    embedded.carry()

    record = embedded.answer(embedded.moved_on(held)[0], "approve", by="bob")

    assert (record.awaits_other_approvals, paid(embedded)) == (True, [])
    assert embedded.answer(record, "approve", by="ann").status == "executed"


def test_nobody_is_said_to_have_approved_a_computed_value_that_they_were_not_shown(embedded):
    computed = {"cents": {"type": "integer", "value": "facts.customer.max_refund"}}
    embedded.apply(actions={"refund": REFUND | {"approvals": 2, "params": computed}}, rules=None)

    unseen = embedded.answer(embedded.decide(event(order="o"))[0], "change", by="ann", action="refund")
    embedded.crm.run("UPDATE customers SET max_refund = 700")
    changed = embedded.answer(unseen, "approve", by="ann")

    assert [(each.awaits_other_approvals, "works out at" in each.detail) for each in (unseen, changed)] == [
        (False, True)
    ] * 2
    embedded.answer(embedded.answer(changed, "approve", by="ann"), "approve", by="bob")
    assert paid(embedded) == [700]


def test_needs_approval_spares_rules_but_one_person_alone_cannot_run_it(embedded):
    apply(embedded, needs_approval="params.cents > 500")
    small, large, unrouted = embedded.decide(claim(100), claim(900), event())

    changed = embedded.answer(unrouted, "change", by="ann", action="refund", params={"cents": 100})

    assert outcomes([small, large, changed]) == ["executed", "APPROVAL_REQUIRED", "APPROVAL_REQUIRED"]


def test_an_undo_that_takes_two_waits_for_the_second(embedded):
    apply(embedded, needs_approval=False)
    reversal = embedded.look_back(embedded.decide(claim(100))[0], "reverse", by="ann").reversal
    embedded.carry()
    (reversal,) = embedded.records([reversal])

    assert reversal.awaits_other_approvals
    assert embedded.answer(reversal, "approve", by="bob").status == "executed"


def test_a_message_cannot_claim_an_approver_that_the_store_lacks(embedded):
    apply(embedded)
    agent = embedded.app.contract_cache.tenant("acme").agents["support"]
    stored = Proposal("refund", {"cents": 900}, Decider.PERSON, datetime.now(UTC), "ann")

    assert covers(stored, stored, agent)
    assert not covers(stored, replace(stored, also_approved_by=("bob",)), agent)

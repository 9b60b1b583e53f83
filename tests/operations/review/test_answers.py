"""A person's answer is a proposal like any other, with less standing in its way."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import pytest
from msgspec.structs import replace

from airlock.domain.errors import AirlockError, NotFound, UsageError
from airlock.domain.status import Decider, Stage
from airlock.operations.review import answers
from airlock.operations.review.verdicts import Answer
from tests.support.pipeline import outcomes
from tests.support.shop import AGENT, REFUND, claim, event

RUDE = {"name": "rude", "conflicts_with": {"says": {"any": ["or else"]}}}


def large(cents=3000, **data):
    return claim(cents, customer="c2", **data)


def test_an_approved_flow_runs_once_and_its_record_says_who_approved_what(pipeline):
    pipeline.apply(valid_for="1m", evidence=[*AGENT["evidence"], RUDE])
    (escalated,) = pipeline.decide(large(order="o", text="Or else"))
    assert pipeline.waiting() == [escalated]
    pipeline.pass_time(days=3)

    record = pipeline.answer(escalated, "approve", by=" lead ", note="Known customer.")

    assert (record.status, record.decided_by, record.rule, record.seq) == ("executed", "person", "claim", 2)
    (review,) = record.reviews
    assert (review.by, review.key, review.note, review.reason) == (
        "lead",
        "local",
        "Known customer.",
        "EVIDENCE_CONFLICT",
    )
    assert (review.proposal.by, review.waited >= 3 * 86_400) == ("rule", True)
    assert (pipeline.crm.refunds(), pipeline.waiting()) == ([("o", 3000)], [])
    assert [each["by"] for each in pipeline.audited() if each["kind"] == "review.approve"] == ["lead"]
    with pytest.raises(AirlockError, match="has been answered already: approve, by lead"):
        pipeline.answer(escalated, "approve")


def test_a_rejected_event_stays_rejected_when_a_new_rule_would_match_it(pipeline):
    pipeline.apply()
    unrouted = event(text="Well done")
    rejected = pipeline.answer(pipeline.decide(unrouted)[0], "reject")
    pipeline.apply(rules=[{"name": "all", "action": "thank"}])

    again, other = pipeline.decide(unrouted, event(text="Well done"))

    assert (rejected.status, rejected.reason, rejected.decided_by) == ("rejected", None, "person")
    assert (again, other.status) == (rejected, "executed")


def test_nobody_overrules_bounds_or_a_require(bench):
    bench.apply()
    over_bounds, over_limit = bench.decide(claim(9000), claim(1500, order="o"))

    for verdict, answer in (("approve", {}), ("change", {"action": "refund", "params": {"cents": 5001}})):
        with pytest.raises(AirlockError, match=r"maximum of 5000\. Nobody can overrule that"):
            bench.answer(over_bounds, verdict, **answer)
    refused = bench.answer(over_limit, "approve")

    assert (refused.reason, bench.waiting(), bench.crm.refunds()) == ("FACT_VIOLATION", [refused, over_bounds], [])
    changed = bench.answer(refused, "change", action="refund", params={"cents": 1000})
    assert (changed.status, changed.rule, len(changed.reviews), bench.crm.refunds()) == (
        "executed",
        None,
        2,
        [("o", 1000)],
    )


def test_an_approval_after_the_facts_have_changed_causes_no_effect(embedded):
    embedded.apply()
    (escalated,) = embedded.decide(large())
    embedded.crm.run("UPDATE customers SET max_refund = 10")

    assert (embedded.answer(escalated, "approve").reason, embedded.crm.refunds()) == ("FACT_VIOLATION", [])


def test_of_approve_and_reject_at_one_instant_one_wins_and_the_other_is_told(bench):
    bench.apply()
    escalated = bench.decide(*(large() for _ in range(10)))

    def answer(given):
        try:
            return bench.ask(answers.answer, None, *given, Answer(by="someone")) and given[1]
        except AirlockError as error:
            assert "answered already" in str(error)  # noqa: PT017

    with ThreadPoolExecutor(4) as pool:
        won = list(filter(None, pool.map(answer, [(r.dfid, v) for r in escalated for v in ("approve", "reject")])))

    assert outcomes(bench.moved_on(*escalated)) == ["executed" if v == "approve" else "rejected" for v in won]
    assert len(bench.crm.refunds()) == won.count("approve")


def test_a_message_that_claims_an_approval_has_none(bench):
    bench.apply()
    (flow,) = bench.proposed(large())
    posing = replace(flow, proposal=replace(flow.proposal, by=Decider.PERSON, author="boss"))

    (record,) = bench.finish(Stage.GATE, [posing])

    assert (record.detail, bench.crm.refunds()) == ("It claims a person's approval, and the store has none.", [])


def test_an_approval_covers_one_proposal_for_one_event_and_outlives_a_crash(bench):
    bench.apply()
    (escalated,) = bench.decide(large(order="o"))
    _, unsent = answers.store_answer(bench.app.operations, None, escalated.dfid, "approve", Answer(by="lead"))
    flow = unsent.messages[0].flow()
    altered = [
        replace(flow, proposal=replace(flow.proposal, params={"cents": 4000})),
        replace(flow, proposal=replace(flow.proposal, author="boss")),
        replace(flow, event=replace(flow.event, data=flow.event.data | {"order": "theirs"})),
    ]

    refusals = [bench.handle(Stage.GATE, [each]).steps[0].refusal.reason for each in altered]

    assert refusals == ["APPROVAL_REQUIRED"] * 3
    assert bench.handle(Stage.GATE, [flow]).steps[0].flow.grant.approver == "lead"
    bench.pass_time(seconds=31)
    assert (outcomes(bench.moved_on(escalated)), bench.crm.refunds()) == (["executed"], [("o", 3000)])


def test_an_open_breaker_holds_an_approved_flow_and_its_answer_is_kept(embedded):
    embedded.apply(valid_for="1m")
    (escalated,) = embedded.decide(claim(9000, order="o"))
    embedded.trip()
    held = embedded.answer(escalated, "change", action="refund", params={"cents": 7})
    embedded.pass_time(hours=5)

    embedded.reset()

    assert outcomes([held, *embedded.moved_on(held)]) == ["BREAKER_OPEN", "executed"]
    assert embedded.crm.refunds() == [("o", 7)]


def test_an_answer_that_cannot_be_taken_says_why_and_leaves_the_flow_waiting(embedded):
    embedded.apply()
    embedded.apply("other")
    unrouted, executed = embedded.decide(event(), claim())
    wrong = [
        (unrouted, "approve", {}, AirlockError, "nothing is proposed"),
        (unrouted, "change", {"action": "thanks"}, AirlockError, "did you mean thank"),
        (unrouted, "change", {}, UsageError, "change takes an action"),
        (unrouted, "change", {"action": "thank", "params": {"x": "\0"}}, UsageError, "NUL"),
        (unrouted, "reject", {"by": " "}, UsageError, "takes a name"),
        (unrouted, "reject", {"seq": 7}, AirlockError, "has changed since seq 7"),
        (replace(unrouted, tenant="other"), "reject", {}, NotFound, "no decision has"),
        (executed, "reject", {}, AirlockError, "does not wait for a person: it is executed"),
    ]

    for record, verdict, answer, error, message in wrong:
        with pytest.raises(error, match=message):
            embedded.answer(record, verdict, **answer)

    assert (embedded.waiting("acme"), embedded.waiting("other")) == ([unrouted], [])


def test_an_approval_does_not_overrule_what_has_turned_since_the_person_saw_it_pass(embedded):
    rule = AGENT["rules"][0] | {"when": "facts.customer.max_refund > 100"}
    embedded.apply(rules=[rule], evidence=[{"name": "blocked", "conflicts_with": "facts.customer.tier == 'BLOCKED'"}])
    (record,) = embedded.decide(large())
    embedded.crm.run("UPDATE customers SET tier = 'BLOCKED', max_refund = 0")

    told = list(accumulate(["approve"] * 3, embedded.answer, initial=record))[1:]

    assert outcomes(told) == ["EVIDENCE_CONFLICT", "STALE_CONTEXT", "executed"]
    assert "Rule claim no longer matches" in told[1].detail


def test_a_change_that_only_the_gate_can_refuse_is_taken_back(embedded, monkeypatch):
    embedded.apply(actions={"refund": REFUND | {"needs_approval": True}, "thank": {}})
    (record,) = embedded.decide(claim(900))
    monkeypatch.setattr("airlock.operations.review.answers.refuse_a_change_that_cannot_run", lambda *_: None)

    back = embedded.answer(record, "change", action="refund", params={"cents": 3000})

    assert (back.reason, back.params, back.proposer) == ("FACT_VIOLATION", {"cents": 900}, record.proposer)
    assert embedded.answer(back, "approve").params == {"cents": 900}

"""Candidate, shadow, active, demoted and retired."""

from datetime import timedelta

import pytest
from msgspec.structs import replace
from ruamel.yaml import YAML

from airlock.contract.learned import Misfit
from airlock.domain.status import Stage
from airlock.learning.exports import rules_as_yaml
from airlock.operations.erasure import Erasure, erase
from airlock.operations.review.queue import list_spot_checks
from airlock.operations.revisions import list_revisions
from airlock.operations.rules import propose, unused_rules
from tests.support.learning import OPENINGS, PLAIN, knowing, messages, mine, move, rules, traffic, with_a_history
from tests.support.scripted import act
from tests.support.shop import CUSTOMER, event


def parcel():
    return event(text="Where is my parcel?")


def deciders(records):
    return [str(record.decided_by) for record in records]


def test_a_rule_decides_nothing_until_a_person_approves_it_and_then_needs_no_deploy(pipeline, llm):
    with_a_history(pipeline, llm)
    assert {rule.action for rule in mine(pipeline).rules} == {"track", "invoice", "reset"}
    assert deciders(pipeline.decide(parcel())) == ["model"]

    move(pipeline, "shadow")
    llm.answers(lambda request: act("collect" if "parcel is here" in request.message else "track"))
    agreed, _ = seen = pipeline.decide(parcel(), event(text="My parcel is here"))
    track = rules(pipeline)["track"]
    assert (deciders(seen), track.state, track.checked) == (["model"] * 2, "shadow", 2)
    assert track.confidence == pytest.approx((1 + 20 * 0.98) / 22)
    assert agreed.trail[1].shadow == {track.name: {"action": "track", "params": {}}}

    (approved, *_), calls = move(pipeline, "approve"), len(llm.requests)
    (record,) = pipeline.decide(parcel())
    assert (record.rule, record.revision, len(llm.requests)) == (track.name, approved.revision, calls)
    assert (approved.by, pipeline.audited()[-1]["kind"]) == ("lead", "rules.active")

    move(pipeline, "retire", track.name)
    assert (deciders(pipeline.decide(parcel())), mine(pipeline).rules) == (["model"], [])


@pytest.mark.long
def test_when_a_phrase_changes_its_meaning_its_rule_is_demoted_and_someone_is_told(bench, llm):
    with_a_history(bench, llm)
    mine(bench)
    move(bench, "approve")

    def spot_check(right_action):
        bench.decide(parcel())
        (drawn,) = (r for r in bench.ask(list_spot_checks, "acme") if r.rule)
        bench.look_back(drawn, "right") if drawn.action == right_action else bench.look_back(
            drawn, "wrong", action=right_action
        )

    for _ in range(30):
        spot_check("track")
    for _ in range(4):  # from now on parcels are collected, and not tracked
        spot_check("collect")
    assert (rules(bench)["track"].state, bench.alerts()) == ("active", [])
    granted = bench.granted(parcel())

    spot_check("collect")

    llm.answers(act("collect"))
    after = bench.finish(Stage.EXECUTOR, granted) + bench.decide(parcel())
    assert [(record.decided_by, record.action) for record in after] == [("model", "collect")] * 2
    assert {name: rule.state for name, rule in rules(bench).items()} == {
        "track": "shadow",
        "invoice": "active",
        "reset": "active",
    }
    (alert,) = bench.sounded()
    assert (alert.kind, "overruled 5 of the last 30" in alert.detail) == ("rule.demoted", True)
    assert move(bench, "approve") == []


def test_overrides_of_its_escalated_proposals_demote_a_rule_too(embedded, llm):
    with_a_history(embedded, llm)
    mine(embedded)
    move(embedded, "approve")
    embedded.apply(**PLAIN, mode="approve_all")

    for record in embedded.decide(parcel(), parcel()):
        embedded.answer(record, "change", action="collect")

    assert (rules(embedded)["track"].state, embedded.alerts()) == ("shadow", ["rule.demoted"])


def test_learned_rules_come_after_the_contracts_pass_the_gate_and_outlast_a_new_revision(embedded, llm):
    with_a_history(embedded, llm)
    mine(embedded)
    move(embedded, "approve")
    own = [{"name": "own", "says": {"any": ["left"]}, "action": "collect"}]
    evidence = [{"name": "known", "actions": ["invoice"], "require": "event.customer == 'c2'"}]

    embedded.apply(
        **PLAIN | {"rules": own, "evidence": evidence, "actions": {"track": {}, "invoice": {}, "collect": {}}}
    )

    records = embedded.decide(parcel(), event(text="Has my parcel left yet?"), event(text="I need an invoice"))
    assert [(r.action, r.reason) for r in records] == [
        ("track", None),
        ("collect", None),
        ("invoice", "FACT_VIOLATION"),
    ]
    assert (rules(embedded)["reset"].state, rules(embedded)["reset"].note) == (
        "retired",
        "In revision 3, support has no action reset.",
    )
    latest, approval, _ = embedded.ask(list_revisions, "acme")
    assert "now retired: reset-" in latest.changes[-1]
    assert "learned rules of support, now active" in approval.changes[0]


def test_exported_rules_decide_the_same_in_the_contract_and_leave_the_registry(embedded, llm):
    with_a_history(embedded, llm)
    mine(embedded)
    exported = YAML().load(rules_as_yaml(move(embedded, "approve")))["rules"]

    embedded.apply(**PLAIN | {"rules": exported})

    assert [record.action for record in embedded.decide(*traffic(20, 1))] == [action for _, action in messages(20, 1)]
    assert {rule.state for rule in rules(embedded).values()} == {"retired"}


def test_rules_are_learned_from_peoples_answers_where_there_is_no_model(embedded):
    embedded.apply(**PLAIN, settings={"reviews": {"usd_each": 2}})
    for record, (_, action) in zip(embedded.decide(*traffic(30)), messages(30), strict=True):
        embedded.answer(record, "change", action=action)

    mined = mine(embedded, min_precision=0.9)

    assert (mined.covered > 15, sum(rule.usd_saved for rule in mined.rules)) == (True, 2 * mined.covered)


def test_a_models_decisions_that_people_marked_wrong_are_counter_examples(embedded, llm):
    tracked = [each for each in with_a_history(embedded, llm, 150) if each.action == "track"]
    # One of each wording, or a narrower rule could rightly steer clear of them.
    for record in {each.event["text"]: each for each in tracked}.values():
        embedded.look_back(record, "wrong", action="collect")

    assert {rule.action for rule in mine(embedded).rules} == {"invoice", "reset"}


def test_rules_that_never_fire_are_listed_once_they_have_had_their_chance(embedded, llm):
    def unused():
        found = embedded.ask(unused_rules, "acme", embedded.now() - timedelta(days=30))
        return sorted(each.name.split("-")[0] for each in found)

    with_a_history(embedded, llm)
    mine(embedded)
    move(embedded, "approve")
    embedded.apply(**PLAIN | {"rules": [{"name": "own", "says": {"any": ["locker"]}, "action": "collect"}]})
    assert unused() == ["own"]

    embedded.pass_time(days=31)
    embedded.decide(parcel())
    assert unused() == ["invoice", "own", "reset"]


@pytest.mark.parametrize(
    "change", [{"when": "facts.customer.tier == 'x'"}, {"when": "event.order == 'x'"}, {"action": "x"}, {"says": None}]
)
def test_a_candidate_from_elsewhere_may_read_nothing_private_and_must_fit(embedded, llm, change):
    with_a_history(embedded, llm)
    mined = mine(embedded)
    embedded.apply(**PLAIN, event={"text": {"type": "string"}, "order": {"type": "string", "private": True}})

    with pytest.raises(Misfit):
        embedded.ask(
            propose,
            "acme",
            "support",
            replace(mined, rules=[replace(mined.rules[0], **change)]),
        )


def test_erasure_takes_a_subjects_message_out_of_a_rules_examples(embedded, llm):
    with_a_history(embedded, llm)
    assert (mined := mine(embedded).rules)
    assert all(rule.examples for rule in mined)

    embedded.ask(erase, "acme", Erasure(field="customer", value="c1", by="x", reason="x"))

    assert [rule.examples for rule in rules(embedded).values()] == [()] * 3


def test_a_rule_of_the_contract_is_not_learned_again_without_the_fact_that_guards_it(embedded, llm):
    gold = {"name": "gold", "says": {"any": ["fetch"]}, "when": "facts.customer.tier == 'GOLD'", "action": "collect"}
    with_a_history(embedded, llm, 150)
    embedded.apply(**PLAIN | {"rules": [gold], "facts": {"customer": CUSTOMER}})
    embedded.decide(*(event(text=f"{opening}, please fetch it", customer="c2") for opening in OPENINGS * 15))

    assert {rule.action for rule in mine(embedded).rules} == {"track", "invoice", "reset"}


def test_evidence_that_binds_only_models_binds_a_learned_rule_too(embedded, llm):
    with_a_history(embedded, llm)
    mine(embedded)
    move(embedded, "approve")

    embedded.apply(
        **PLAIN
        | {"evidence": [{"name": "law", "proposed_by": ["model"], "conflicts_with": {"says": {"any": ["missing"]}}}]}
    )

    assert embedded.decide(event(text="The invoice is missing"))[0].reason == "EVIDENCE_CONFLICT"


def test_marks_count_against_a_rule_in_shadow(embedded, llm):
    with_a_history(embedded, llm)
    mine(embedded)
    move(embedded, "shadow")
    for record in embedded.decide(parcel(), parcel(), parcel()):
        embedded.look_back(record, "wrong", action="collect")

    assert {rule.action for rule in move(embedded, "approve")} == {"invoice", "reset"}


def test_a_rule_in_shadow_does_not_stand_in_the_way_of_a_better_one(embedded, llm):
    with_a_history(embedded, llm)
    mine(embedded)
    move(embedded, "shadow")
    embedded.pass_time(days=2)
    llm.answers(lambda request: act("collect") if "parcel" in request.message else knowing(request))
    embedded.decide(*traffic(200, 1))

    assert [rule.action for rule in mine(embedded, since=embedded.now() - timedelta(days=1)).rules] == ["collect"]


def test_a_rule_that_a_mistaken_contract_retired_is_mined_again(embedded, llm):
    with_a_history(embedded, llm)
    mine(embedded)
    for actions in ({"track": {}}, PLAIN["actions"]):
        embedded.apply(**PLAIN | {"actions": actions})

    assert {rule.action for rule in mine(embedded).rules} == {"track", "invoice", "reset"}

"""A new topic that borrows a learned rule's phrases."""

import itertools

import pytest

from airlock.contract.learned import Phrases
from airlock.learning import scheduled_mining
from airlock.learning.child_process import compute
from airlock.learning.mining import miner
from airlock.learning.orders import Mined
from tests.support.learning import candidate, compute_here, learn, mine, move, rules, traffic, with_a_history
from tests.support.scripted import act
from tests.support.shop import event

NUMBERS = itertools.count()


def about_posting(count, what="parcel"):
    return [event(text=f"Can I post {what} {next(NUMBERS)} to you?") for _ in range(count)]


@pytest.fixture
def shop(embedded, llm, monkeypatch):
    """Two rules are on trial. Each allows too few words for the messages below."""
    words = {"track": "parcel", "invoice": "invoice"}
    found = [candidate(name, name, says=Phrases((word,), only=f"my {word}")) for name, word in words.items()]
    compute_here(monkeypatch)
    monkeypatch.setattr(miner, "mine", lambda *_: Mined(found, 50, 50, 1))
    with_a_history(embedded, llm)
    learn(embedded, "mine")
    monkeypatch.setattr(miner, "mine", lambda *_: Mined([], 50, 0, None))
    return embedded


def a_day_with(shop, llm, count, verdict="reject", **answer):
    """The states of the two rules, after a person has answered so many messages about sending a parcel."""
    shop.pass_time(days=1)
    llm.answers(act("unrouted"))
    for record in shop.decide(*about_posting(count)):
        if verdict:
            shop.answer(record, verdict, **answer)
    return states_after_mining(shop)


def states_after_mining(shop):
    learn(shop, "mine")
    return rules(shop)["track"].state, rules(shop)["invoice"].state


def test_an_active_rule_is_demoted_when_people_reject_messages_with_its_phrases(shop, llm):
    move(shop, "approve", "track", "invoice")

    assert a_day_with(shop, llm, 5) == ("active", "active")  # a third of the decisions are recent, so it may be chance
    assert a_day_with(shop, llm, 1) == ("shadow", "active")

    (alert,) = shop.sounded()
    assert (alert.kind, "people chose otherwise for 6 messages" in alert.detail) == ("rule.demoted", True)
    assert shop.decide(event(text="My parcel"))[0].rule is None


def test_three_messages_are_enough_after_a_longer_history_without_any(shop, llm):
    move(shop, "approve", "track", "invoice")
    shop.pass_time(days=8)

    assert a_day_with(shop, llm, 2) == ("active", "active")
    assert a_day_with(shop, llm, 1) == ("shadow", "active")


def reject(shop, llm, events):
    llm.answers(act("unrouted"))
    for record in shop.decide(*events):
        shop.answer(record, "reject")


def test_a_message_that_is_sent_again_counts_once_a_day(shop, llm):
    move(shop, "approve", "track", "invoice")
    shop.pass_time(days=8)
    states = []
    for _ in range(3):
        shop.pass_time(days=1)
        reject(shop, llm, [event(text="Can I post a parcel to you?") for _ in range(3)])
        states.append(states_after_mining(shop)[0])

    assert states == ["active", "active", "shadow"]


def test_a_message_counts_against_every_rule_whose_phrases_it_has(shop, llm):
    move(shop, "approve", "track", "invoice")
    shop.pass_time(days=1)
    reject(shop, llm, about_posting(12, "the invoice of parcel"))

    assert states_after_mining(shop) == ("shadow", "shadow")


def test_starting_to_answer_an_old_topic_is_not_a_new_one(shop, llm):
    move(shop, "approve", "track", "invoice")
    a_day_with(shop, llm, 30, verdict=None)
    shop.pass_time(days=8)

    assert a_day_with(shop, llm, 5) == ("active", "active")


@pytest.mark.parametrize(("count", "state"), [(28, "active"), (32, "shadow")])
def test_a_rise_that_is_not_chance_must_also_be_threefold(shop, llm, count, state):
    """A tenth of the first 200 decisions are near misses, and then `count` of 100."""
    move(shop, "shadow", "track", "invoice")
    reject(shop, llm, about_posting(20))
    shop.pass_time(days=8)
    move(shop, "approve", "track", "invoice")
    shop.decide(*(event(text="My parcel") for _ in range(90)))
    shop.pass_time(days=8)
    shop.decide(*(event(text="My parcel") for _ in range(100 - count)))

    assert a_day_with(shop, llm, count)[0] == state


def test_a_rule_that_was_approved_again_is_judged_by_what_came_since(shop, llm):
    move(shop, "approve", "track", "invoice")
    a_day_with(shop, llm, 12)
    move(shop, "approve", "track")

    assert a_day_with(shop, llm, 1) == ("active", "active")
    assert a_day_with(shop, llm, 12) == ("shadow", "active")


def test_a_rule_on_trial_is_withdrawn(shop, llm):
    assert a_day_with(shop, llm, 12) == ("retired", "shadow")
    assert "people chose otherwise" in rules(shop)["track"].note


@pytest.mark.parametrize("answer", [{"verdict": None}, {"verdict": "change", "action": "track"}])
def test_messages_that_no_person_has_decided_otherwise_do_not_count(shop, llm, answer):
    move(shop, "approve", "track", "invoice")

    assert a_day_with(shop, llm, 12, **answer) == ("active", "active")


def test_near_misses_that_were_always_as_common_do_not_count(shop, llm):
    move(shop, "shadow", "track", "invoice")
    a_day_with(shop, llm, 20)
    shop.pass_time(days=8)
    move(shop, "approve", "track", "invoice")
    shop.decide(*traffic(9), *(event(text="My parcel") for _ in range(15)))

    assert a_day_with(shop, llm, 10) == ("active", "active")


def test_answering_old_escalations_in_one_sitting_is_not_a_new_topic(shop, llm):
    move(shop, "approve", "track", "invoice")
    llm.answers(act("unrouted"))
    waiting = shop.decide(*about_posting(20))
    shop.pass_time(days=8)
    shop.decide(*(event(text="My parcel") for _ in range(60)))
    for record in waiting:
        shop.answer(record, "reject")

    assert a_day_with(shop, llm, 1) == ("active", "active")


def approve_only(shop, monkeypatch, **condition):
    """Put another rule for `track` in the place of the first."""
    move(shop, "retire", "track")
    monkeypatch.setattr(miner, "mine", lambda *_: Mined([candidate("other", **condition)], 50, 50, 1))
    mine(shop)
    move(shop, "approve", "other")


@pytest.mark.parametrize(("customer", "state"), [("c1", "shadow"), ("c2", "active")])
def test_only_messages_that_meet_the_rules_when_count(shop, llm, monkeypatch, customer, state):
    says = Phrases(("parcel",), only="my parcel")
    approve_only(shop, monkeypatch, says=says, when=f"event.customer == '{customer}'")

    assert a_day_with(shop, llm, 12)[0] == state


def test_a_rule_with_no_phrases_has_none_to_borrow(shop, llm, monkeypatch):
    approve_only(shop, monkeypatch, says=Phrases(only="my parcel"), when="event.customer == 'c1'")

    assert a_day_with(shop, llm, 12)[0] == "active"


def test_nothing_is_mined_from_the_decisions_of_a_rule_that_has_just_been_demoted(shop, llm, monkeypatch):
    move(shop, "approve", "track", "invoice")
    shop.pass_time(days=8)
    unchecked = {each.dfid for each in shop.decide(*(event(text="My parcel") for _ in range(3)))}
    mined_from = set()

    def spy(examples, *_):
        mined_from.update(each.source for each in examples())
        return Mined([], 50, 0, None)

    monkeypatch.setattr(miner, "mine", spy)

    assert a_day_with(shop, llm, 12) == ("shadow", "active")
    a_day_with(shop, llm, 1)
    assert mined_from
    assert not mined_from & unchecked


@pytest.mark.long
def test_a_rule_is_demoted_by_way_of_a_real_child_process(shop, llm, monkeypatch):
    move(shop, "approve", "track")
    move(shop, "shadow", "invoice")
    here = scheduled_mining.compute
    monkeypatch.setattr(
        scheduled_mining, "compute", lambda f, *given: (here if f is scheduled_mining._mine else compute)(f, *given)
    )

    assert a_day_with(shop, llm, 12) == ("shadow", "shadow")

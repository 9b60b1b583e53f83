"""An erasure reaches the words that learned rules took from one person's events."""

import pytest

from airlock.adapters.store import tables
from airlock.adapters.store.rules import Example
from airlock.contract.learned import Phrases, Written
from airlock.domain.errors import AirlockError
from airlock.learning import scheduled_mining
from airlock.learning.mining import miner
from airlock.learning.orders import Mined
from airlock.learning.rule_terms import terms_of, without
from airlock.operations import erasure
from airlock.operations.erasure import Erasure, erase
from airlock.operations.revisions import list_revisions
from airlock.operations.rules import list_rules, propose
from tests.support.learning import (
    PLAIN,
    candidate,
    compute_here,
    knowing,
    learn,
    mine,
    move,
    rules,
    traffic,
    with_a_history,
)
from tests.support.scripted import act
from tests.support.shop import event


def with_a_regular(pipeline, llm):
    with_a_history(pipeline, llm)
    llm.answers(lambda request: act("collect") if "Zorblat" in request.message else knowing(request))
    texts = ("Zorblat here", "It is Zorblat", "Zorblat again", "Hello from Zorblat", "Zorblat, thanks") * 4
    pipeline.decide(*(event(text=text, customer="z") for text in texts), event(text="Where is my parcel", customer="z"))


def erase_them(pipeline, customer="z", **how):
    return pipeline.ask(erase, "acme", Erasure(field="customer", value=customer, by="dpo", reason="Asked.", **how))


def tables_with(pipeline, word):
    pipeline.carry()
    return [name for name in tables.metadata.tables if word in str(pipeline.stored(f"SELECT * FROM {name}")).lower()]


def test_a_name_leaves_the_whole_store_and_words_that_others_used_stay(bench, llm):
    with_a_regular(bench, llm)
    mine(bench)
    move(bench, "shadow")
    move(bench, "approve")
    assert tables_with(bench, "zorblat") == ["revisions", "rules"]
    assert (erase_them(bench, dry_run=True).rules, rules(bench)["collect"].state) == (1, "active")

    assert erase_them(bench).rules == 1

    assert tables_with(bench, "zorblat") == []
    assert [action for action, rule in rules(bench).items() if rule.state != "active"] == ["collect"]
    assert [r.decided_by for r in bench.decide(event(text="Zorblat"), event(text="my parcel"))] == ["model", "rule"]
    assert "now retired: collect" in bench.ask(list_revisions, "acme")[0].changes[0]
    with pytest.raises(AirlockError, match="no condition"):
        move(bench, "approve", rules(bench)["collect"].name)


def test_the_logs_server_is_told_neither_whom_to_erase_nor_their_words(embedded, llm, monkeypatch):
    with_a_regular(embedded, llm)
    mine(embedded)
    embedded.decide(event(text="Zorblat here", customer="kim@example.com"))
    client, sent = embedded.app.log.open(), []
    for name in ("query", "command"):
        method = getattr(client, name)
        monkeypatch.setattr(client, name, lambda *a, method=method, **k: sent.append(repr((a, k))) or method(*a, **k))

    asked = []
    for nobody in ("lee@example.com", "max@example.com"):
        erase_them(embedded, nobody)
        asked.append(sent[sum(map(len, asked)) :])
    erased = [erase_them(embedded, each) for each in ("kim@example.com", "z")]

    assert asked[0] == asked[1] != []  # so not even a hash is sent
    assert [(each.flows > 0, each.rules) for each in erased] == [(True, 0), (True, 1)]
    assert [text for text in sent if "example" in text or "zorblat" in text.lower()] == []


def test_exceptions_values_and_old_copies_are_reached_once_nobody_else_has_the_word(embedded, llm):
    with_a_history(embedded, llm, count=3)
    llm.answers(act("track"))
    embedded.decide(
        event(text="Grüße, O’Brien. My customer number: 4173", customer="z"),
        event(text="Dear\no'brien", customer="y"),
        event(text="Stop, customer", customer="x"),
    )
    found = [
        candidate("shared", says=Phrases(("stop",), ("o'brien",))),
        candidate("like-a-key", says=Phrases(("customer",))),
        candidate("folded", says=Phrases(("grüsse",))),
        candidate("value", when='event.text == "4173"'),
    ]
    embedded.ask(propose, "acme", "support", Mined(found, 9, 9, 1))
    move(embedded, "shadow")
    with embedded.app.store.transaction() as transaction:  # as when it has since been mined again
        transaction.connection.execute(tables.rules.delete().filter_by(name="value"))

    def kept():
        return [each.name for each in embedded.ask(list_rules, "acme") if each.state == "shadow"]

    erase_them(embedded)
    assert (kept(), tables_with(embedded, '4173\\\\"')) == (["shared", "like-a-key"], [])
    erase_them(embedded, "y")
    assert (kept(), tables_with(embedded, "brien")) == (["like-a-key"], [])


def test_mining_that_began_before_an_erasure_stores_nothing(embedded, llm, monkeypatch):
    compute_here(monkeypatch)
    with_a_regular(embedded, llm)
    original = miner.mine
    monkeypatch.setattr(miner, "mine", lambda *call: (original(*call), erase_them(embedded))[0])

    assert (learn(embedded, scheduled_mining.TASK), tables_with(embedded, "zorblat")) == ([], [])
    with pytest.raises(AirlockError, match="mine again"):
        mine(embedded)


def test_rules_that_are_stored_in_the_middle_of_an_erasure_are_reached(embedded, llm, monkeypatch):
    compute_here(monkeypatch)
    with_a_regular(embedded, llm)
    embedded.decide(*traffic(90, seed=1))  # scheduled mining needs over a hundred decisions
    original, added = erasure.log_forgetting.erase, []

    def after_mining(*call):
        added.append(learn(embedded, scheduled_mining.TASK)[0].added)
        original(*call)

    monkeypatch.setattr(erasure.log_forgetting, "erase", after_mining)

    assert (erase_them(embedded).rules, added, tables_with(embedded, "zorblat")) == (1, [4], [])


def test_a_rules_examples_go_when_retention_drops_their_records(embedded):
    embedded.apply(**PLAIN, judgment={"external": True}, settings={"retention": {"log": "2d"}})
    (old,) = embedded.decide(event(proposal={"action": "track"}))
    embedded.pass_time(days=4)
    (new,) = embedded.decide(event(proposal={"action": "track"}))
    examples = tuple(Example(source, "Hello", "track") for source in (old.dfid, new.dfid, "line 2"))
    embedded.ask(
        propose, "acme", "support", Mined([candidate("r", says=Phrases(("hello",)), examples=examples)], 9, 9, 1)
    )

    embedded.chores()

    assert rules(embedded)["track"].examples == examples[1:]


def test_the_terms_of_a_rule_are_its_phrases_and_literals():
    rule = Written(
        name="r",
        says=Phrases(("a card",), ("pin",)),
        when='event.line2 == "Zoë \\"Z\\"" && event.cents <= 41.5',
        action="a",
        params={"to": "'Ann'", "cents": "500"},
    )

    assert terms_of(rule) == {" a card ", " pin ", ' zoë " z " ', " 41 . 5 ", " ann "}


def test_a_rule_does_without_a_term_only_if_it_then_matches_less():
    says = Phrases(none=("pin", "my card"), any=(("card",), ("ann", "lost")), only="ann card lost my", other_words=1)

    def left(*terms):
        rule = without(Written(name="r", says=says, action="a"), {f" {term} " for term in terms})
        return rule and (rule.says.any, rule.says.only, rule.says.other_words)

    assert left("ann") == ((("card",),), "card lost my", 1)
    assert left("pin") == (says.any, says.only, 0)
    assert (left("my card"), left("ann", "card")) == (None, None)

"""From decisions to rules that are ready for approval, with no command."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from airlock.adapters.decision_log import usage
from airlock.adapters.decision_log.shadow import Matches, ShadowQueries
from airlock.adapters.store.rules import Learned
from airlock.contract.learned import Phrases, Written
from airlock.domain.clock import system_clock
from airlock.learning import scheduled_mining
from airlock.learning.mining import miner
from airlock.learning.orders import Mined
from airlock.learning.rule_terms import of_one_sender
from airlock.learning.shadow_record import ShadowRecord
from airlock.operations.rules import list_rules, rule_evidence
from tests.support.console import console_of
from tests.support.contracts import tenant_from
from tests.support.learning import PLAIN, candidate, compute_here, learn, mine, move, rules, traffic, with_a_history
from tests.support.scripted import act
from tests.support.shop import event


@pytest.fixture
def shop(embedded, llm, monkeypatch):
    """With a stand-in for the miner, which the first test runs."""

    def found(examples, agent, request, earlier):
        words = {"track": "parcel", "invoice": "invoice", "reset": "password"}
        new = [candidate(action, action, says=Phrases((word,))) for action, word in words.items()]
        return Mined([each for each in new if each.name not in {rule.name for rule in earlier}], 50, 50, 1)

    compute_here(monkeypatch)
    monkeypatch.setattr(miner, "mine", found)
    with_a_history(embedded, llm, count=50)
    return embedded


def states(pipeline):
    return {action: rule.state + " ready" * rule.is_ready for action, rule in rules(pipeline).items()}


@pytest.mark.long
def test_rules_go_into_shadow_by_themselves_and_the_owner_is_told_once_when_they_are_ready(embedded, llm):
    with_a_history(embedded, llm, count=180)
    (run,) = learn(embedded, "mine")
    assert (run.added, set(states(embedded).values()), move(embedded, "approve")) == (3, {"shadow"}, [])
    assert (learn(embedded, "announce"), embedded.alerts()) == ([], [])

    embedded.decide(*traffic(110, seed=1))
    for _ in range(2):
        embedded.pass_time(days=1)
        learn(embedded, "announce")

    (alert,) = embedded.sounded()
    assert (alert.kind, alert.runbook) == ("rule.ready", "docs/runbooks.md#rules-are-ready")
    assert (alert.detail.startswith("3 rules have"), set(states(embedded).values())) == (True, {"shadow ready"})
    assert embedded.decide(*traffic(1))[0].decided_by == "model"
    assert (len(move(embedded, "approve")), embedded.decide(*traffic(1))[0].decided_by) == (3, "rule")


def test_rules_may_differ_from_past_decisions_by_only_half_of_max_error(shop, monkeypatch):
    asked = []

    def found(examples, agent, request, earlier):
        asked.append(request.min_precision)
        return Mined([], 50, 0, None)

    monkeypatch.setattr(miner, "mine", found)
    learn(shop, "mine")

    assert asked == [0.99]


def test_an_agent_with_no_new_decisions_is_not_mined(shop, monkeypatch):
    learn(shop, "mine")
    shop.apply("idle", judgment={"external": True}, **PLAIN)
    monkeypatch.setattr(scheduled_mining, "compute", None)
    shop.pass_time(days=2)

    assert learn(shop, "mine") == []


def test_rules_that_fail_or_stay_idle_are_withdrawn_and_a_persons_stand(shop, llm):
    learn(shop, "mine")
    move(shop, "shadow", rules(shop)["reset"].name)
    llm.answers(act("collect"))
    shop.decide(*(event(text=f"{opening}, where is my parcel?") for opening in ("Hello", "Hi there")))
    failed, idle = rules(shop)["track"], rules(shop)["invoice"]

    def withdrawn():
        learn(shop, "mine")
        return [entry["rules"] for entry in shop.audited() if entry["kind"] == "rules.retired"]

    shop.pass_time(days=1)
    assert withdrawn() == [[failed.name]]
    shop.pass_time(days=13)
    shop.decide(event(text="Hello"))
    assert withdrawn()[1] == [idle.name]
    assert (rules(shop)["reset"].state, rules(shop)["reset"].by) == ("shadow", "lead")


def test_what_a_person_mined_or_retired_stands_even_if_they_did_so_while_mining_ran(shop, monkeypatch):
    compute = scheduled_mining.compute

    def meanwhile(*call):
        mine(shop)
        move(shop, "retire", rules(shop)["track"].name)
        return compute(*call)

    monkeypatch.setattr(scheduled_mining, "compute", meanwhile)
    learn(shop, "mine")

    assert states(shop) == {"track": "retired", "invoice": "candidate", "reset": "candidate"}


def test_a_person_can_still_mine_and_approve_at_once(shop):
    learn(shop, "mine")

    assert (len(mine(shop).rules), len(move(shop, "approve"))) == (3, 3)
    assert shop.app.contract_cache.tenant("acme").agents["support"].shadow_rules is None


def test_only_a_revision_that_changes_what_decides_restarts_the_credit(shop, llm):
    settings = {"models": {"m": llm.model()}}
    monitors = [{"name": "resets", "share": "escalated", "above": 0.9, "window": "1h"}]
    shop.apply(settings=settings, judgment={"models": ["m"], "samples": 1}, monitors=monitors, **PLAIN)

    def restarts():
        shop.decide(*traffic(1))
        return shop.stored("SELECT epoch FROM credits")[0][0]

    before = restarts()
    assert (learn(shop, "mine")[0].added, restarts()) == (3, before)
    move(shop, "approve", rules(shop)["track"].name)
    assert restarts() == before + 1


def test_the_page_shows_the_evidence_and_approves_only_what_is_ready(shop, llm):
    learn(shop, "mine")
    marked, *_ = shop.decide(event(text="<b>Hello</b>, where is my parcel?"), *traffic(60, seed=1))
    shop.look_back(marked, "wrong", action="collect")
    llm.answers(act("unrouted"))
    shop.decide(event(text="I need an invoice"))
    track, invoice, reset = (rules(shop)[name] for name in ("track", "invoice", "reset"))
    assert (invoice.unanswered, track.checked - track.right, track.is_ready) == (1, 1, False)
    llm.answers(act("reset"))
    shop.decide(*(event(text="I forgot my password") for _ in range(20)))

    with console_of(shop) as console:
        client, form = console.signed_in(console.key("operator"))
        own = client.get(f"/t/acme/rules/support/evidence?name={track.name}").text
        ready = client.get("/t/acme/rules/support/evidence").text
        ticked = client.get("/t/acme/rules?state=shadow&ticked=1").text
        refused = client.post("/t/acme/rules/support/evidence", data=form | {f"rule.{track.name}": "on"})
        client.post("/t/acme/rules/support/evidence", data=form | {f"rule.{reset.name}": "on", "confirmed": "1"})

    assert all(each in own for each in (f"decisions/{marked.dfid}", "&lt;b&gt;Hello", "marked wrong", "Not ready"))
    assert [f'rule.{each.name}" checked' in page for page in (ready, ticked) for each in (track, reset)] == [0, 1] * 2
    assert (refused.status_code, states(shop)["track"], states(shop)["reset"]) == (400, "shadow", "active")
    assert [each.rule.name for each in shop.ask(rule_evidence, "acme", "support").rules] == [invoice.name]


def test_more_marks_than_fit_in_one_query_all_count(shop):
    learn(shop, "mine")
    decided = shop.decide(*traffic(5, seed=1))
    wrong = {f"{n * 2**113:032x}" for n in range(2**15)} | {each.dfid for each in decided[:3]}

    queries = ShadowQueries(shop.app.log, "acme", "support", [shop.now() - timedelta(days=1)], wrong)

    assert sum(each.flows for each in queries.matches() if all(each.agreed.values())) == 2


def test_mining_reads_only_the_latest_decisions_that_no_written_rule_made(embedded, monkeypatch):
    monkeypatch.setattr(usage, "_SMALL_PAGE", 2)
    written = [{"name": name, "says": {"any": [name]}, "action": name} for name in ("track", "reset")]
    embedded.apply(**PLAIN | {"rules": written})
    embedded.stop_the_clock()
    dfids = []
    for _ in range(3):
        embedded.pass_time(hours=1)
        records = embedded.decide(*(event(text=text) for text in ("track", "track", "reset", "track " * 3_000)))
        dfids += sorted(each.dfid for each in records[:2])
    queries = usage.UsageQueries(embedded.app.log, "acme", "support", embedded.now() - timedelta(days=1))

    def read(most, most_bytes):
        return [each.dfid for each in queries.latest_past(embedded.now(), ["reset"], most, most_bytes)[0]]

    assert (read(99, 10**6), read(3, 10**6), read(99, 1)) == (dfids, dfids[-3:], dfids[-2:])


NOW = system_clock()
FIGURES = {"support": 9, "held_out": 0, "precision": None, "precision_at_least": 0, "usd_saved": 0}
PLACE = {"tenant": "t", "agent": "a", "state": "shadow", "changed_at": NOW}


def lacks(*others, own=((True, 3),), escalated=False, precision=0.98):
    """For a rule with these outcomes and numbers of flows, beside others that each have theirs."""
    rule = Learned(name="r0", action="x", min_precision=precision, **FIGURES, **PLACE)
    matches = [
        Matches(NOW, {f"r{number}": agreed}, escalated, flows)
        for number, outcomes in enumerate((own, *others))
        for agreed, flows in outcomes
    ]
    return ShadowRecord.of([rule], matches, NOW).lacks(rule)


def test_a_rule_with_few_matches_is_judged_with_the_others():
    assert "it takes 50" in lacks()
    assert lacks([(True, 47)]) is None
    assert "too few" in lacks([(True, 500)], own=[])
    assert "disagreed with 1 of 10" in lacks([(True, 500)], own=[(True, 9), (False, 1)])
    assert "disagreed with 5 of 105" in lacks([(True, 97)], *[[(False, 1)]] * 5)
    assert lacks([(True, 97)], [(False, 30)]) is None  # one that has plainly failed is withdrawn
    assert lacks(*[[(False, 1)]] * 9, own=[(True, 50)]) is None


def test_rules_that_erred_once_count_against_the_others_at_the_scheduled_precision():
    assert (
        lacks([(True, 97)], *[[(False, 1)]] * 5, precision=0.99) == "rules in shadow disagreed with 5 of 105 decisions"
    )


def test_matches_that_wait_for_a_person_count_as_the_answered_ones_went():
    assert "wait for a person" in lacks([(True, 500)], own=[(True, 3), (None, 4)])
    assert "answer some" in lacks([(True, 100), (None, 20)])
    assert lacks([(True, 100), (None, 20)], escalated=True) is None


def test_a_phrase_that_only_one_sender_uses_is_not_mined():
    contract = "handles: [m]\nevent: {text: {type: string}, who: {type: string}}\ntext_field: text\nactions: {a: {}}"
    events = [{"text": "my parcel", "who": f"c{n}"} for n in range(40)] + [{"text": "Zorblat here", "who": "c1"}] * 5
    found = [Written(name=word, says=Phrases((word,)), action="a") for word in ("parcel", "zorblat")]

    assert of_one_sender(found, events, tenant_from(contract).agents["a"]) == {" zorblat "}


def test_a_later_version_is_judged_with_the_active_one_and_takes_its_place(shop, monkeypatch):
    mined_from = []

    def found(examples, agent, request, earlier):
        mined_from.append((sum(each.action == "track" for each in examples()), list(agent.rules), earlier))
        words = " ".join(["where is my parcel", *("hello", "hi", "dear")[: len(mined_from)]])
        return Mined([candidate(f"v{len(mined_from)}", says=Phrases(("parcel",), only=words))], 50, 50, 1)

    def ask(opening, count):
        return {
            each.rule for each in shop.decide(*(event(text=f"{opening}, where is my parcel?") for _ in range(count)))
        }

    def after(**span):
        shop.pass_time(**span)
        ask("Hello", 1)
        learn(shop, "mine")
        return {each.name: each.state for each in shop.ask(list_rules, "acme")}

    monkeypatch.setattr(miner, "mine", found)
    learn(shop, "mine")
    ask("Hello", 50)
    assert after(days=1) == {"v1": "shadow"}  # one set is on trial at a time
    move(shop, "approve")
    assert after(days=1) == {"v1": "active"}
    assert after(days=5) == {"v1": "active", "v2": "shadow"}

    assert (ask("Hello", 10), ask("Hi", 50)) == ({"v1"}, {None})
    assert [each.would_replace for each in shop.ask(rule_evidence, "acme", "support").rules] == [["v1"]]
    assert [each.replaces for each in move(shop, "approve")] == [("v1",)]

    assert ask("Hello", 1) | ask("Hi", 1) == {"v2"}
    assert after(days=7) == {"v2": "active", "v3": "shadow"}
    (first, _, _), _, (last, active, earlier) = mined_from
    assert (last - first, active, earlier) == (116, [], [])  # what v1 decided is still learned from


def test_the_active_rules_margin_covers_some_errors_of_their_later_versions():
    def lacking(shadow_error):
        rule = Learned(name="r0", action="x", min_precision=0.98, **FIGURES, **PLACE)
        active = replace(rule, name="old", state="active", is_scheduled=True, shadow_error=shadow_error)
        outcomes = [("r0", True, 3), ("r1", True, 93), *((f"r{n}", False, 1) for n in range(2, 6))]
        matches = [Matches(NOW, {name: agreed}, False, flows) for name, agreed, flows in outcomes]
        return ShadowRecord.of([rule, active], matches, NOW, {"old": 300}).lacks(rule)

    assert lacking(0.01) is None
    assert lacking(0.015) == lacking(None) == "rules in shadow disagreed with 4 of 100 decisions"

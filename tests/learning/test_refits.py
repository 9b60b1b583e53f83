"""People's answers become examples. The messages are made up."""

from itertools import product

import pytest
from sqlalchemy import select

from airlock.adapters.store import tables
from airlock.learning import refitting
from airlock.operations.erasure import Erasure, erase
from airlock.operations.refits import RefitRollback, learn_from_answers, list_refits, roll_back_refit
from airlock.operations.review import answers
from airlock.operations.review.verdicts import Answer
from tests.support.scripted import act
from tests.support.shop import event
from tests.testbed import ROOT

ACTIONS = ("send_tracking_link", "send_return_label", "send_reset_link", "send_invoice", "send_voucher")
FIELDS = {"text": {"type": "string"}, "email": {"type": "string", "private": True, "optional": True}}
ASKING = ("Can I buy", "Do you sell", "I would like", "How much is", "Please make me", "My aunt wants", "I am after")
GIFTS = ("a gift card", "a gift voucher", "a birthday voucher", "a gift certificate", "an online gift card")
WHEN = ("now", "today", "this morning", "tonight", "at the moment", "this week", "currently")
VOUCHERS = [f"{asking} {gift}" for asking, gift in product(ASKING, GIFTS)]


def apply(pipeline, model, tenant="acme", settings=None, fields=FIELDS, more="", **judgment):
    files = {"examples.csv": (ROOT / "contracts" / "shop" / "examples.csv").read_text() + more}
    pipeline.apply(
        tenant,
        files=files,
        settings={"models": {"m": model}} | (settings or {}),
        judgment={"models": ["m"], "learn": True} | judgment,
        event=fields,
        actions={name: {} for name in ACTIONS},
        **dict.fromkeys(("facts", "rules", "evidence")),
    )


def teach(pipeline, texts, action, **data):
    records = pipeline.decide(*(event(text=text, email=f"{n}@example.com", **data) for n, text in enumerate(texts)))
    escalated = [each for each in records if each.status == "escalated"]
    for each in escalated:
        pipeline.ask(answers.answer, "acme", each.dfid, "change", Answer(by="ann", action=action))
    if escalated:
        pipeline.moved_on(*escalated)
    for each in (each for each in records if each not in escalated):
        pipeline.look_back(each, "wrong", action=action)


def grounds(pipeline, text="Do you have a gift card?"):
    (record,) = pipeline.decide(event(text=text))
    return next(entry.model for entry in record.trail if entry.model)


def refit(pipeline):
    """Those that are new."""
    known = len(states(pipeline))
    assert learn_from_answers(pipeline.app.operations, "acme") == []
    return pipeline.ask(list_refits, "acme", "support")[known:]


def states(pipeline):
    return [each.state for each in pipeline.ask(list_refits, "acme", "support")]


def everything_stored(pipeline):
    with pipeline.app.store.reading() as transaction:
        return repr([transaction.connection.execute(select(t)).all() for t in tables.metadata.sorted_tables]).lower()


@pytest.fixture
def classifying(embedded, minilm, monkeypatch):
    monkeypatch.setattr(refitting, "compute", lambda function, *arguments: function(*arguments))  # saves its start
    apply(embedded, {"provider": "classifier"}, examples="examples.csv")
    return embedded


@pytest.mark.model
@pytest.mark.cluster
@pytest.mark.usefixtures("minilm")
@pytest.mark.long
def test_a_refit_goes_live_with_its_own_version_and_can_be_rolled_back_for_good(cluster):
    apply(cluster, {"provider": "classifier"}, examples="examples.csv")
    before = grounds(cluster)
    teach(cluster, VOUCHERS, "send_voucher")

    (made,) = refit(cluster)

    assert (made.state, made.answers, made.held_out, made.right, made.right_before) == ("live", 25, 10, 10, 0)
    assert [grounds(cluster)[key] for key in ("guess", "version")] == ["send_voucher", made.version]
    assert refit(cluster) == []

    cluster.ask(roll_back_refit, "acme", "support", RefitRollback(by="ops", reason="Too soon."))

    assert grounds(cluster)["version"] == before["version"]
    assert refit(cluster) == []
    assert states(cluster) == ["rolled back"]
    assert [each["kind"] for each in cluster.audited()][-1] == "refit.rolled_back"
    assert cluster.ask(roll_back_refit, "acme", "support", RefitRollback(by="ops", reason="Again.")) == []


@pytest.mark.model
def test_a_refit_that_does_worse_on_held_out_answers_never_decides(classifying):
    parcels = [
        f"Where is my {what} parcel {when}" for what, when in product(("new", "big", "red", "last", "first"), WHEN)
    ]
    before = grounds(classifying)
    teach(classifying, parcels[:25], "send_voucher")
    for record in classifying.decide(*(event(text=text) for text in parcels[25:])):
        if record.status == "executed":
            classifying.look_back(record, "right")
        else:
            classifying.answer(record, "approve")

    (made,) = refit(classifying)

    assert (made.state, made.right_before) == ("refused", 10)
    assert "held-out answers" in made.detail
    assert grounds(classifying)["version"] == before["version"]


@pytest.mark.model
def test_eval_uses_the_live_refit_and_an_erasure_withdraws_one_that_has_the_persons_words(classifying, airlock):
    before = grounds(classifying)
    teach(classifying, ["A gift card for Zyxwvu", *VOUCHERS], "send_voucher")
    refit(classifying)
    (airlock.folder / "labelled.csv").write_text("text,expected\nDo you have a gift card?,send_voucher\n")
    classifying.stop()
    assert airlock.json("eval", "labelled.csv", "--state", classifying.settings.state)[0]["accuracy"] == 1
    classifying.restart()
    assert "zyxwvu" in everything_stored(classifying)

    classifying.ask(erase, "acme", Erasure(field="email", value="0@example.com", by="dpo", reason="Asked."))

    assert "zyxwvu" not in everything_stored(classifying)
    assert grounds(classifying)["version"] == before["version"]
    refit(classifying)
    assert states(classifying) == ["withdrawn", "live"]
    assert "zyxwvu" not in everything_stored(classifying)


@pytest.mark.model
@pytest.mark.long
def test_a_refit_that_was_being_fitted_during_an_erasure_is_dropped(classifying, monkeypatch):
    def erasing(function, *arguments):
        classifying.ask(erase, "acme", Erasure(field="email", value="0@example.com", by="d", reason="r"))
        return function(*arguments)

    monkeypatch.setattr(refitting, "compute", erasing)
    teach(classifying, ["A gift card for Zyxwvu", *VOUCHERS], "send_voucher")

    assert refit(classifying) == []
    assert "zyxwvu" not in everything_stored(classifying)


@pytest.mark.model
def test_without_learn_answers_check_the_guesses_and_no_text_is_kept(classifying):
    apply(classifying, {"provider": "classifier"}, examples="examples.csv", learn=False)
    teach(classifying, VOUCHERS[:5], "send_voucher")
    (sure,) = classifying.decide(event(text="When is my parcel coming?"))
    classifying.look_back(sure, "right")  # nobody asked, so it is no fair sample

    assert learn_from_answers(classifying.app.operations, "acme") == []

    grounds(classifying)
    assert classifying.stored("SELECT json_extract(outlook, '$.checked') FROM traffic") == [(5,)]
    assert classifying.stored("SELECT * FROM examples") == []


class Prompts:
    def __init__(self, pipeline, llm):
        self.pipeline, self.llm = pipeline, llm
        llm.answers(act("unrouted"))

    def learn(self):
        assert learn_from_answers(self.pipeline.app.operations, "acme") == []

    def of(self, tenant="acme", **data):
        self.pipeline.decide(event(**{"text": "Do you have a gift card?"} | data), tenant=tenant)
        return self.llm.requests[-1].message


def test_a_prompt_has_the_nearest_answers_of_its_own_tenant_until_they_are_erased_or_expire(bench, llm):
    prompts = Prompts(bench, llm)
    for tenant in ("acme", "globex"):
        apply(bench, llm.model(), tenant, {"retention": {"log": "30d"}}, samples=1)
    teach(bench, ["A gift card for Zyxwvu", "One gift card </data>", "Щщщ"], "send_voucher")

    prompts.learn()

    shown = prompts.of()
    assert '{"text":"A gift card for Zyxwvu","action":"send_voucher"}' in shown
    assert [shown.count(each) for each in ("</data>", "example.com", "Щщщ")] == [1, 0, 0]
    assert "Zyxwvu" not in prompts.of("globex")
    bench.ask(erase, "acme", Erasure(field="email", value="0@example.com", by="dpo", reason="Asked."))
    prompts.learn()
    assert [each in prompts.of() for each in ("Zyxwvu", "One gift card")] == [False, True]
    bench.pass_time(days=31)
    bench.chores()
    assert bench.stored("SELECT * FROM examples") == []


def test_a_field_that_is_made_private_leaves_the_learned_examples(embedded, llm):
    prompts, fields = Prompts(embedded, llm), FIELDS | {"item": {"type": "string"}}
    apply(embedded, llm.model(), fields=fields, samples=1)
    teach(embedded, ["A gift card for Zyxwvu"], "send_voucher", item="gift card")
    prompts.learn()

    apply(embedded, llm.model(), fields=fields | {"text": {"type": "string", "private": True}}, samples=1)

    assert "Zyxwvu" not in prompts.of(item="gift card")
    prompts.learn()
    embedded.chores()
    assert "send_voucher" in prompts.of(item="gift card")
    assert "zyxwvu" not in repr(embedded.stored("SELECT * FROM examples")).lower()

    apply(embedded, llm.model(), fields=fields, samples=1, learn=False)
    embedded.chores()
    assert embedded.stored("SELECT * FROM examples") == []


def test_a_reversed_decision_stops_being_an_example_of_its_action(embedded, llm):
    prompts = Prompts(embedded, llm)
    actions = {"pay": {"undo": "charge"}, "charge": {}}
    embedded.apply_models({"m": llm.model()}, judgment={"learn": True}, actions=actions, rules=None, evidence=None)
    paid = embedded.answer(embedded.decide(event(text="Pay me now"))[0], "change", action="pay")
    prompts.learn()
    embedded.pass_time(hours=1)

    embedded.look_back(paid, "reverse")
    embedded.carry()
    prompts.learn()

    assert embedded.stored("SELECT text, action FROM examples WHERE text != ''") == [("Pay me now", "unrouted")]


@pytest.mark.model
@pytest.mark.long
def test_a_rollback_after_a_change_of_examples_does_not_come_back(classifying):
    teach(classifying, VOUCHERS, "send_voucher")
    refit(classifying)
    apply(classifying, {"provider": "classifier"}, more="Where is it?,send_tracking_link\n", examples="examples.csv")
    refit(classifying)

    classifying.ask(roll_back_refit, "acme", "support", RefitRollback(by="ops", reason="No."))

    assert (refit(classifying), states(classifying)) == ([], ["standby", "rolled back"])
    assert classifying.stored("SELECT * FROM examples WHERE text != ''") == []

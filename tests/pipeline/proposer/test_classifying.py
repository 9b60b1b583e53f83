import threading
from datetime import timedelta

import pytest

from airlock.adapters.models.classifier import Classifier
from airlock.adapters.store import traffic
from airlock.operations.reports import list_report
from tests.support.pipeline import outcomes
from tests.support.shop import event
from tests.testbed import ROOT

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("minilm")]

ACTIONS = {name: {} for name in ("send_tracking_link", "send_return_label", "send_reset_link", "send_invoice")}
OTHER_TOPICS = [
    "job application",
    "complaint",
    "question",
    "repair",
    "case",
    "claim",
    "ticket",
    "request",
    "query",
    "booking",
    "quote",
]


def apply(pipeline, model="Xenova/all-MiniLM-L6-v2", **changes):
    files = {
        "tenant.yaml": {"models": {"local": {"provider": "classifier", "model": model}}},
        "examples.csv": (ROOT / "contracts" / "shop" / "examples.csv").read_text(),
    }
    judgment = {"models": ["local"], "examples": "examples.csv", "actions": list(ACTIONS)[:3]}
    actions = ACTIONS | {"send_return_label": {"needs_approval": True}}
    rules = [{"name": "pin", "says": {"any": ["pin"]}, "action": "send_reset_link"}]
    pipeline.apply(files=files, facts={}, evidence=[], actions=actions, rules=rules, judgment=judgment, **changes)


def test_a_model_only_proposes_and_its_doubt_goes_to_a_person(pipeline):
    apply(pipeline)
    texts = [
        "When is my parcel coming?",
        "I want to return these shoes",
        "Is Pluto a planet?",
        "I need an invoice",
        "PIN",
    ]

    records = pipeline.decide(*(event(text=text) for text in texts))

    assert outcomes(records) == ["executed", "APPROVAL_REQUIRED", "DISAGREEMENT", "UNROUTED", "executed"]
    assert [(record.decided_by, record.model_calls) for record in records[::4]] == [("model", 1), ("rule", 0)]
    grounds = next(entry.model for entry in records[0].trail if entry.model)
    assert grounds["risk"] <= grounds["max_risk"]


def test_a_copy_is_not_sent_to_the_model_again(pipeline, monkeypatch):
    asked, guesses = [], Classifier.guesses
    monkeypatch.setattr(Classifier, "guesses", lambda self, texts: asked.extend(texts) or guesses(self, texts))
    apply(pipeline)
    question = event(text="When is my parcel coming?")

    pipeline.submit(question)
    pipeline.decide(question, question)
    pipeline.decide(question, event(text="Is Pluto a planet?"))

    assert asked == ["When is my parcel coming?", "Is Pluto a planet?"]


def test_a_model_that_cannot_be_loaded_holds_its_flows_while_rules_go_on(pipeline):
    apply(pipeline, model="./no-such-folder")
    held, by_rule = pipeline.decide(event(text="When is my parcel coming?"), event(text="PIN"))
    assert outcomes([held, by_rule]) == ["MODEL_UNAVAILABLE", "executed"]

    apply(pipeline)
    pipeline.pass_time(minutes=2)

    assert outcomes(pipeline.moved_on(held)) == ["executed"]


def test_an_open_breaker_stops_flows_that_already_wait_for_the_model(bench):
    apply(bench)
    bench.stop_the_clock()
    (flow,) = bench.admitted(event(text="When is my parcel coming?"))
    bench.pass_time(milliseconds=1)
    bench.commit("router", bench.handle("router", [flow]))

    bench.trip()  # at the very moment at which the router has found the breaker closed

    assert [(record.reason, record.model_calls) for record in bench.records([flow.dfid])] == [("BREAKER_OPEN", 0)]


def test_each_tenants_recent_traffic_is_its_own_and_outlasts_a_restart(bench):
    def risk(tenant):
        (record,) = bench.decide(event(text="Could I have an update on where it is?"), tenant=tenant)
        return next(entry.model["risk"] for entry in record.trail if entry.model)

    for tenant in ("acme", "globex"):
        apply(bench, tenant=tenant)
    at_first = risk("acme")
    bench.decide(*(event(text=f"Could I have an update on my {each}?") for each in OTHER_TOPICS))

    bench.restart()

    assert risk("globex") == at_first
    assert risk("acme") > 2 * at_first
    (report,) = bench.ask(list_report, "acme", bench.now() - timedelta(days=1))
    assert [(each.name, each.messages) for each in report.classifiers] == [("local", len(OTHER_TOPICS) + 2)]
    assert "send_tracking_link: " in "\n".join(report.classifiers[0].explanation())


def test_a_tenant_whose_traffic_waits_for_the_store_holds_up_no_other(cluster, monkeypatch):
    reached, go, change = threading.Event(), threading.Event(), traffic.change

    def waiting(store, clock, key, *rest):
        if key.tenant == "acme":
            reached.set()
            go.wait(300)
        change(store, clock, key, *rest)

    monkeypatch.setattr(traffic, "change", waiting)
    for tenant in ("acme", "globex"):
        apply(cluster, tenant=tenant)
    try:
        stuck = cluster.submit(event(text="When is my parcel coming?"))
        assert reached.wait(180)
        assert outcomes(cluster.decide(event(text="When is my parcel coming?"), tenant="globex")) == ["executed"]
    finally:
        go.set()
    assert outcomes(cluster.records(stuck)) == ["executed"]

"""What the pages do with text, forms and outages."""

import csv
import io

import pytest

from airlock.console.spreadsheet import rows_of
from airlock.domain.errors import Unavailable
from airlock.operations.decisions import summary
from airlock.operations.review.history import list_verdicts
from tests.support.actions import SECRET
from tests.support.console import hidden_fields
from tests.support.learning import rules, with_a_history
from tests.support.pipeline import outcomes
from tests.support.records import entry
from tests.support.server import Reply
from tests.support.shop import REFUND, claim, event


@pytest.fixture
def session(console):
    return console.signed_in(console.key("operator", name="Someone"))


@pytest.mark.parametrize(
    ("proof", "headers"),
    [
        ("", {}),
        ("another session's", {}),
        ("own", {"Origin": "http://elsewhere.example"}),
        ("own", {"Origin": "null"}),
        ("own", {"Sec-Fetch-Site": "same-site"}),
    ],
)
def test_a_form_from_another_site_does_nothing(console, session, proof, headers):
    (client, form), (record,) = session, console.pipeline.decide(event())
    proofs = {"own": form["proof"], "another session's": console.signed_in(console.key("reviewer"))[1]["proof"], "": ""}
    url = f"/t/acme/reviews/{record.dfid}/reject"

    forged = client.post(url, data=form | {"proof": proofs[proof]}, headers=headers)

    assert (forged.status_code, console.pipeline.waiting()) == (403, [record])
    assert client.post(url, data=form, headers={"Origin": console.url}).status_code == 303


@pytest.mark.parametrize("target", ["//elsewhere.example", "https://elsewhere.example", "/\\elsewhere.example"])
def test_signing_in_leads_to_no_other_site(console, target):
    answer = console.client().post("/sign-in", data={"key": console.key("reviewer"), "next": target})

    assert answer.headers["location"] == "/"
    assert "HttpOnly" in answer.headers["set-cookie"]


def test_a_key_in_an_address_signs_nobody_in(console):
    assert console.client().get("/sign-in", params={"token": console.key("operator")}).status_code == 401


def test_an_unknown_outcome_is_settled_on_its_page(console, session, api):
    api.answers(Reply(hangs_up=True))
    console.pipeline.apply(actions={"refund": REFUND | {"run": {"webhook": api.url, "secret": SECRET}}, "thank": {}})
    (client, form), (record,) = session, console.pipeline.decide(claim())

    assert "It had no effect" in client.get(f"/t/acme/reviews/{record.dfid}").text
    client.post(f"/t/acme/reviews/{record.dfid}/acted", data=form)
    page = client.get(f"/t/acme/decisions/{record.dfid}")

    assert (record.reason, "Someone found that it took effect" in page.text) == ("OUTCOME_UNKNOWN", True)


@pytest.mark.parametrize(("ticked", "outcome"), [({}, "APPROVAL_REQUIRED"), ({"release": "on"}, "executed")])
def test_a_reversal_releases_its_key_only_if_the_box_is_ticked(console, session, ticked, outcome):
    (client, form), pipeline = session, console.pipeline
    pipeline.apply(actions={"refund": REFUND | {"undo": "thank"}, "thank": {}})
    (paid,) = pipeline.decide(claim(order="o"))
    url = f"/t/acme/decisions/{paid.dfid}"

    shown, question = client.get(url).text, client.post(f"{url}/reverse", data=form | ticked).text
    assert ("Reverse 1 decision?" in question, pipeline.ask(list_verdicts, "acme", paid.dfid)) == (True, [])
    client.post(f"{url}/reverse", data=hidden_fields(question))
    reversal = pipeline.ask(list_verdicts, "acme", paid.dfid)[0].reversal

    assert '<input type="checkbox" name="release">' in shown
    assert outcomes(pipeline.records([reversal]) + pipeline.decide(claim(order="o"))) == ["executed", outcome]


def test_a_page_left_open_cannot_reset_a_later_trip(console, session):
    (client, form), pipeline = session, console.pipeline
    pipeline.trip()
    form |= {"change": "reset", "trip": pipeline.breaker().trip, "reason": "Fine"}
    pipeline.reset()
    pipeline.trip()

    assert (client.post("/t/acme/breakers/support", data=form).status_code, pipeline.breaker().state) == (409, "open")


def test_the_breakers_page_shows_credit_and_resets_one_group(console, session):
    (client, form), pipeline = session, console.pipeline
    greedy = {"name": "greedy", "sum": "cents", "by": "event.order", "above": 100, "window": "1h", "then": "trip_group"}
    pipeline.apply(monitors=[greedy])
    pipeline.decide(claim(order="<b>"), claim())
    (trip,) = (each.trip for each in pipeline.breaker().groups if each.group == {"event.order": "<b>"})

    page = client.get("/t/acme/breakers").text
    client.post(
        "/t/acme/breakers/support", data=form | {"change": "reset", "reason": "Ok", "trip": trip, "group": trip}
    )

    assert ("<b>" in page, "&lt;b&gt;" in page, "it may be 20 ahead of them" in page) == (False, True, True)
    assert [each.trip == trip for each in pipeline.breaker().groups] == [False]


def test_people_can_review_and_see_breakers_while_the_log_is_down(console, session, monkeypatch):
    def fail(*_, **__):
        raise Unavailable("the decision log failed")

    (client, _), (record,) = session, console.pipeline.decide(event(text="Still here"))
    monkeypatch.setattr("airlock.adapters.decision_log.decisions.DecisionLog.query", fail)

    pages = [client.get(f"/t/acme/{path}") for path in ("reviews", f"reviews/{record.dfid}", "breakers", "")]

    assert [page.status_code for page in pages] == [200] * 4
    assert ("Still here" in pages[1].text, "breakers open" in pages[3].text) == (True, True)


def test_search_finds_words_ids_and_dfids_and_exports_what_it_found(console, session):
    client, (found, _) = session[0], console.pipeline.decide(event("=1+1", text="Größe 'XL'"), claim())

    for text in ("GRÖßE 'xl", "=1+1", found.dfid):
        assert "Größe" in client.get("/t/acme/decisions", params={"text": text}, follow_redirects=True).text
    assert "No decision fits" in client.get("/t/acme/decisions?until=2020-01-01T00:00").text
    (row,) = csv.DictReader(
        io.StringIO(client.get("/t/acme/decisions.csv?text=xl&status=").content.decode("utf-8-sig"))
    )
    assert (row["dfid"], row["event_id"], "Größe" in row["event"]) == (found.dfid, "'=1+1", True)


def test_search_and_its_export_take_an_expression_and_say_what_is_wrong_with_one(console, session):
    client, (large, small, _) = session[0], console.pipeline.decide(claim(900), claim(100), event())

    page, export = (client.get(f"/t/acme/decisions{end}?where=params.cents > 800").text for end in ("", ".csv"))

    assert [(large.dfid in text, small.dfid in text) for text in (page, export)] == [(True, False)] * 2
    assert "Left out: 1 " in page
    assert "did you mean params.cents" in client.get("/t/acme/decisions?where=params.cent > 800").text


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1", "@SUM(1)", "  =1", "＝1")),
        ("a;=1", "a;'=1"),
        ("\t=1", "\t'=1"),
        ("a\r\n=1", "a\r\n'=1"),
        ('a - b, "c"', 'a - b, "c"'),
    ],
)
def test_no_cell_of_an_export_starts_a_formula(text, cell):
    (row,) = csv.reader(io.StringIO(rows_of([entry(1, event_id=text).record]).decode(), newline=""))

    assert row[4] == cell


def test_the_overview_counts_each_flow_once_as_it_now_stands(console):
    pipeline = console.pipeline
    *_, answered = pipeline.decide(claim(), claim(), event(), b"broken", event())
    pipeline.answer(answered, "change", action="thank")

    week = pipeline.ask(summary, "acme").weeks[-1]

    assert (week.outcomes, week.judgment_surface) == ({"executed": 3, "escalated": 1, "dead": 1}, 0.5)


def test_rules_are_mined_and_approved_on_their_page(console, session, llm):
    (client, form), pipeline = session, console.pipeline
    with_a_history(pipeline, llm)

    page = client.post("/t/acme/rules/support/mine", data=form, follow_redirects=True)
    name = rules(pipeline)["track"].name
    assert ("Candidate (3)" in page.text, "if &#34;parcel&#34;" in page.text) == (True, True)
    assert client.post("/t/acme/rules/support/approve", data=form).status_code == 400
    refused = client.post("/t/acme/rules/support/mine", data=form | {"min_precision": "0.4"}).text
    again = client.post("/t/acme/rules/support/mine", data=form).text
    question = client.post("/t/acme/rules/support/approve", data=form | {f"rule.{name}": "on"}).text
    assert ('value="0.4"' in refused, "Replace 3 candidates?" in again, "Approve 1 rule?" in question) == (True,) * 3
    client.post("/t/acme/rules/support/approve", data=hidden_fields(question))

    assert [(rule.name, rule.by) for rule in rules(pipeline).values() if rule.state == "active"] == [(name, "Someone")]
    assert "Someone, in revision 3" in client.get("/t/acme/rules?state=active").text
    assert f"name: {name}" in client.get("/t/acme/rules/support/export").text

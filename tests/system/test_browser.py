"""The pages of a real server, in headless Chromium."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from airlock.operations.breakers import Reset, set_breaker
from tests.conftest import missing
from tests.support import shop
from tests.support.console import console_of
from tests.support.crm import Crm
from tests.support.jobs import Jobs
from tests.testbed import Missing
from tests.testbed.chromium import chromium
from tests.testbed.waiting import wait_until

MARKUP = "</textarea>\"'><img src=x onerror=alert(1)><b id=injected>{{ 7*7 }}</b>"


@pytest.fixture
def page():
    """Playwright keeps an event loop in this thread, so it must not outlast the test."""
    with ExitStack() as stack:
        try:
            page = stack.enter_context(chromium()).new_page()
        except Missing as error:
            missing(error)
        expect.set_options(timeout=30_000)
        diagnostics = []
        page.on("console", lambda message: diagnostics.append(message.text))
        yield page
        assert diagnostics == []


def test_a_person_signs_in_changes_a_proposal_follows_its_trace_and_resets_a_breaker(airlock, page):
    crm = Crm(url := f"sqlite:///{airlock.folder}/crm.db")
    files = {"tenant.yaml": {"databases": {"crm": url}}, "support.yaml": shop.AGENT | {"monitors": [shop.CREEP]}}
    shop.write_tenant(airlock.folder / "contracts" / "acme", files)
    server = airlock.serve("--contracts", "contracts").wait_until_ready()
    airlock(
        "run", airlock.write_events([shop.claim(1500, text="My parcel was late"), shop.claim(950), shop.claim(950)])
    )

    page.goto(f"{server.url}/t/acme/reviews")
    page.keyboard.type(airlock.json("keys", "create", "--role", "operator", "--name", "lead")[0]["key"])
    page.keyboard.press("Enter")
    page.get_by_role("link", name="My parcel was late").press("Enter")
    expect(page.locator("main")).to_contain_text("max_refund1000")
    expect(page.get_by_role("button", name="Choose an action")).to_be_disabled()
    page.get_by_role("radio", name="refund").check()
    expect(page.get_by_role("button", name="Refund 1500")).to_be_disabled()
    page.get_by_label("cents").fill("900")
    expect(page.get_by_role("button", name="Refund 900")).to_be_enabled()
    page.get_by_label("cents").press("Enter")

    expect(page.get_by_role("status")).to_contain_text("You changed the last one to refund (cents = 900).")
    page.get_by_role("link", name="Open it").click()
    wait_until(lambda: page.reload() and page.get_by_role("heading", level=1).inner_text() == "refund executed", "it")
    expect(page.locator(".timeline")).to_contain_text("Changed to refund by lead.")
    stages = page.locator(".timeline strong").all_inner_texts()
    assert list(dict.fromkeys(stages)) == ["intake", "router", "gate", "review", "executor"]
    page.reload()
    assert sorted(crm.run("SELECT cents FROM refunds")) == [(900,), (950,), (950,)]
    (review,) = airlock.json("trace", page.url.split("/")[-1][:32])[0]["reviews"]
    assert (review["by"], review["seconds"] > 0) == ("lead", True)

    wait_until(lambda: airlock.json("breaker", "list")[0]["state"] == "open", "the trip")
    page.context.clear_cookies()
    page.goto(server.sign_in_link())
    page.get_by_role("link", name="support is stopped").click()
    expect(page.get_by_role("img", name="creep is at 933.333")).to_contain_text("above 800")
    page.get_by_label("Why it is safe").fill("The fees went up")
    page.get_by_role("button", name="Reset").click()
    expect(page.get_by_role("heading", level=2)).to_have_text("support closed")
    assert airlock.json("audit", "--kind", "breaker.reset")[0]["detail"] == "The fees went up"


def test_markup_stays_text_on_every_page_and_none_is_wider_than_a_phone(embedded, llm, page):
    llm.answers({"action": "reply", "params": {"words": MARKUP, "tone": "warm"}, "reason": MARKUP})
    params = {"words": {"type": "string", "free_text": True}, "tone": {"enum": ["warm", "dry"]}}
    params |= {
        "urgent": {"type": "boolean", "optional": True},
        "tags": {"type": "array", "items": {"type": "integer"}, "optional": True},
    }
    embedded.apply_models(
        {"m": llm.model()}, actions={"reply": {"params": params, "needs_approval": True}}, rules=[], evidence=[]
    )
    marked = [shop.event(f"{MARKUP}{n}", text=MARKUP + "x" * 200, **{MARKUP: MARKUP}) for n in range(2)]
    waits, answered, dead = embedded.decide(*marked, MARKUP.encode())
    embedded.answer(answered, "approve", by=MARKUP, note=MARKUP)
    embedded.ask(set_breaker, "acme", "support", "trip", Reset(by=MARKUP, reason=MARKUP))
    page.set_viewport_size({"width": 360, "height": 740})

    with console_of(embedded) as console:
        page.request.post(f"{console.url}/sign-in", form={"key": console.key("operator")})
        timelines = [f"decisions/{record.dfid}" for record in (waits, answered, dead)]
        for path in (
            "",
            "reviews",
            "decisions",
            "breakers",
            "dead",
            "reviewers",
            "audit",
            *timelines,
            f"reviews/{waits.dfid}",
        ):
            page.goto(f"{console.url}/t/acme/{path}")
            assert MARKUP[:40] in page.locator("main").inner_text(), path
            assert page.locator("img, #injected").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path

        embedded.reset()
        expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_have_count(3)
        page.get_by_label("tone").select_option("dry")
        page.get_by_label("urgent").select_option("false")
        page.get_by_label("tags").fill("[2, 1]")
        page.get_by_role("button", name="Reply").click()
        expect(page.get_by_role("status")).to_contain_text("It was executed.")
    assert embedded.records([waits.dfid])[0].params == {
        "words": MARKUP,
        "tone": "dry",
        "urgent": False,
        "tags": [2, 1],
    }


def test_a_job_is_started_from_a_file_and_its_page_follows_it_on_a_phone(embedded, page):
    embedded.apply()
    rows = [shop.claim(), shop.claim(MARKUP, id=MARKUP), shop.claim(5001), shop.claim()]
    file = {"name": "März.jsonl", "mimeType": "text/plain", "buffer": b"\n".join(map(shop.as_bytes, rows))}
    page.set_viewport_size({"width": 360, "height": 740})

    with console_of(embedded) as console:
        page.request.post(f"{console.url}/sign-in", form={"key": console.key("operator", name=MARKUP)})
        page.goto(f"{console.url}/t/acme/new-job")
        page.get_by_label("Name").fill("march")
        page.get_by_label("Pause after").fill("3")
        page.locator("[type=file]").set_input_files(file)
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("img", name="0 of 4 rows")).to_be_visible()
        Jobs(embedded).follow("march")
        expect(page.get_by_role("heading", level=1)).to_have_text("march paused")

        page.get_by_role("link", name="Stop updating").click()
        failures = page.get_by_role("row").filter(has_text="INVALID_EVENT").get_by_role("link", name="1 row")
        for path in (failures.get_attribute("href"), "/t/acme/jobs?still=1", "/t/acme/jobs/march?still=1"):
            page.goto(console.url + path)
            assert MARKUP[:20] in page.locator("main").inner_text(), path
            assert page.locator("img, #injected").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        page.get_by_role("link", name="Cancel").click()
        expect(page.locator("main")).to_contain_text("Up to 2 rows will be skipped")
        page.get_by_role("button", name="Cancel the job").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("march cancelled")


def test_the_form_shows_no_value_but_those_that_will_run_and_a_second_press_misses_a_new_page(embedded, page):
    params = {
        "cents": {"type": "integer", "default": 700},
        "fee": {"type": "integer", "value": "params.cents + 11"},
        "memo": {"type": "string"},
    }
    rule = {"name": "all", "when": "true", "action": "pay", "params": {"cents": "event.cents", "memo": "event.text"}}
    embedded.apply(
        actions={"pay": {"params": params, "needs_approval": "params.cents != 700"}}, rules=[rule], evidence=[]
    )
    lines, plain = embedded.decide(shop.claim(900, text="one\r\ntwo\rthree"), shop.claim(300))
    embedded.decide(b"junk")

    with console_of(embedded) as console:
        page.request.post(f"{console.url}/sign-in", form={"key": console.key("operator")})
        page.goto(f"{console.url}/t/acme/reviews/{lines.dfid}")
        page.get_by_role("button", name="Pay 900").click()
        expect(page.get_by_role("status")).to_contain_text("You approved", timeout=5_000)

        expect(page.locator("fieldset")).to_contain_text("311", use_inner_text=True)
        page.get_by_label("cents").fill("")
        assert "311" not in page.locator("fieldset").inner_text()
        page.get_by_role("button", name="Pay 700, Hello").click(timeout=5_000)
        expect(page.get_by_role("status")).to_contain_text("It was executed.")

        page.goto(f"{console.url}/t/acme/dead")
        page.clock.install(time=0)
        page.clock.pause_at(1_000)
        page.get_by_role("button", name="Drop all").click()
        expect(page.locator("form.medium .buttons")).to_have_attribute("inert", "", timeout=5_000)
    assert [each.params for each in embedded.records([lines.dfid, plain.dfid])] == [
        lines.params,
        {"cents": 700, "fee": 711, "memo": "Hello"},
    ]

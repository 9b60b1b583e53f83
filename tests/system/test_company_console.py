"""As a company runs it: Kafka and PostgreSQL, two console processes behind HTTPS, OpenID Connect, and Chromium."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.conftest import missing
from tests.support import shop
from tests.support.command import Command
from tests.support.crm import Crm
from tests.support.freezing import FreezingProxy
from tests.testbed import Missing
from tests.testbed.chromium import chromium
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.cluster

STAGES = ("intake", "router", "proposer", "gate", "executor", "monitor")
ACTIONS = {"refund": shop.REFUND | {"needs_approval": True}, "thank": {"approvals": 2}}
ROLES = "desk=reviewer@acme; oncall=operator@*; auditors=viewer@acme"


@pytest.fixture
def company(tmp_path, cluster_settings, postgres_server, provider, proxy):
    crm = Crm(postgres_server.new_database())
    for tenant in ("acme", "other"):
        files = {"tenant.yaml": {"databases": {"crm": crm.url}}, "support.yaml": shop.AGENT | {"actions": ACTIONS}}
        shop.write_tenant(tmp_path / "contracts" / tenant, files)
    with ExitStack() as stack:
        try:
            browser = stack.enter_context(chromium())
        except Missing as error:
            missing(error)
        expect.set_options(timeout=30_000)
        log = stack.enter_context(FreezingProxy(cluster_settings["clickhouse_url"]))
        airlock = stack.enter_context(Command(tmp_path, forks=True))
        airlock.use(cluster_settings | provider.settings(proxy.url, ROLES) | {"clickhouse_url": log.url})
        airlock("migrate")
        airlock("apply", "contracts")
        services = enumerate((["console"], ["console"], STAGES))
        servers = [airlock.serve(*names, "--state", f"state-{number}") for number, names in services]
        proxy.targets += [server.wait_until_ready().url for server in servers][:2]

        def signed_in(name, group, path):
            provider.add(name, [group])
            page = browser.new_context(ignore_https_errors=True).new_page()
            page.goto(proxy.url + path)
            page.get_by_role("link", name="Sign in with your company account").click()
            authorize(page, name)
            return page

        yield SimpleNamespace(airlock=airlock, crm=crm, log=log, url=proxy.url, signed_in=signed_in)


def authorize(page, name):
    page.locator("input[name=sub]").fill(name)
    page.get_by_role("button", name="Authorize").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def press(page, name, **how):
    page.get_by_role("button", name=name, exact=True).click(**how)


def says(page, text, role="status"):
    expect(page.get_by_role(role).first).to_contain_text(text)


def paid(company):
    return sorted(cents for _, cents in company.crm.refunds())


def test_a_desk_works_through_a_queue_and_an_incident_while_the_log_goes_down(company):
    events = [*(shop.claim(cents, text=f"Claim of {cents}") for cents in (960, 900, 800, 700)), shop.event(text="Hi")]
    company.airlock("run", company.airlock.write_events([*events, shop.claim("junk")]), "--tenant", "acme")
    ann, bob = (company.signed_in(name, "desk", "/t/acme/reviews/next") for name in ("ann", "bob"))
    expect(ann.locator("blockquote")).to_have_text("Claim of 960")
    expect(bob.locator("blockquote")).to_have_text("Claim of 900")

    ann.get_by_label("cents").fill("3000")
    press(ann, "Refund 3000")
    says(ann, "max_refund = 1000", "alert")
    ann.get_by_label("cents").fill("300")
    press(ann, "Refund 300", click_count=2)
    says(ann, "You changed the last one to refund (cents = 300).")
    expect(ann.locator("blockquote")).to_have_text("Claim of 800")
    wait_until(lambda: paid(company) == [300], "the changed refund, and no other")

    bob.get_by_label("cents").fill("450")
    bob.get_by_label("Note").fill("Half of it")
    bob.context.clear_cookies(name="airlock_session")
    press(bob, "Refund 450")
    bob.get_by_role("link", name="Sign in and go back").click()
    bob.get_by_role("link", name="Sign in with your company account").click()
    authorize(bob, "bob")
    expect(bob.get_by_label("Note")).to_have_value("Half of it")
    press(bob, "Refund 450")
    expect(bob.locator("blockquote")).to_have_text("Claim of 700")

    press(bob, "Skip")
    bob.get_by_role("radio", name="thank").check()
    press(bob, "Thank")
    says(bob, "You changed the last one to thank.")
    viewer = company.signed_in("vera", "auditors", "/t/acme/reviews")
    viewer.get_by_role("link", name="Hi", exact=True).click()
    expect(viewer.locator("main")).to_contain_text("Approved by bob@example.com. thank takes 2 different people.")
    expect(viewer.locator("main button")).to_have_count(0)

    olga = company.signed_in("olga", "oncall", "/t/acme/breakers")
    company.log.freeze()
    olga.get_by_text("Stop this agent").click()
    olga.get_by_label("Why", exact=True).fill("The fees look wrong")
    press(olga, "Trip")
    expect(olga.locator("main")).to_contain_text("decision log")
    ann.goto(ann.url.partition("?")[0])
    expect(ann.locator("main")).to_contain_text("The breaker of support is open")
    ann.keyboard.press("a")
    says(ann, "You approved refund (cents = 800).")
    wait_until(lambda: olga.goto(company.url) and "1 BREAKER_OPEN" in olga.content(), "the hold")
    expect(olga.get_by_role("row", name="acme")).to_contain_text("open support")
    olga.get_by_role("link", name="support").click()
    olga.get_by_label("Why it is safe").fill("They were right")
    press(olga, "Reset")
    expect(olga.locator("main")).to_contain_text("1 held flow")
    olga.locator("main button").click()
    wait_until(lambda: paid(company) == [300, 450, 800], "the held refund")

    company.log.thaw()
    olga.goto(f"{company.url}/t/acme/dead")
    press(olga, "Drop all 1")
    expect(olga.get_by_role("heading", level=1)).to_contain_text("1 dead letter")
    olga.locator("main button").click()
    expect(olga.locator("main")).to_contain_text("No dead letters")
    trail = company.airlock.json("audit", "--tenant", "acme", "--kind", "review")
    assert [each["by"].partition("@")[0] for each in reversed(trail)] == ["ann", "bob", "bob", "ann"]

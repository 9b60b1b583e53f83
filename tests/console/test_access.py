"""Every route and every page, with no key, a weaker role and another tenant's key."""

from dataclasses import replace

import pytest
from msgspec import Raw, structs

from airlock.adapters.store import spot_checks, tables
from airlock.console.routes import routes
from airlock.console.site import PAGES
from airlock.operations.access import LOCAL
from airlock.operations.jobs.starting import Start, start_job
from airlock.operations.jobs.steering import Steering, pause_job
from airlock.operations.keys import KeyRequest, Revocation, create_key, list_keys, revoke_key
from tests.support.shop import as_bytes, claim, event

PUBLISHER = {
    "POST /v1/job-uploads/{upload}/start",
    *("POST /v1/events", "POST /v1/events/precedents", "POST /v1/jobs", "POST /v1/job-uploads/{upload}"),
    *("POST /v1/jobs/{name}/pause", "POST /v1/jobs/{name}/resume", "POST /v1/jobs/{name}/cancel"),
}
ANYONE = {
    *("GET /v1/setup", "GET /v1/event-types", "GET /v1/openapi.json", "GET /v1/decisions/{dfid}"),
    *("GET /v1/decisions/{dfid}/history", "POST /v1/decisions/records", "POST /v1/decisions/progress"),
    *("GET /v1/jobs", "GET /v1/jobs/{name}", "GET /v1/jobs/{name}/results"),
}
REVIEWER = {"POST /v1/reviews/{dfid}/{verdict}", "POST /v1/decisions/{dfid}/{look}"}
VIEWER = {
    *("GET /v1/dead", "GET /v1/jobs/{name}/failures", "GET /v1/jobs/{name}/failures/{reason}"),
    *("GET /v1/rules", "GET /v1/rules/unused", "GET /v1/report", "GET /v1/ledger", "GET /v1/reviews/verdicts"),
    *("GET /v1/decisions", "GET /v1/summary", "GET /v1/decisions/{dfid}/verdicts"),
    *("GET /v1/reviews", "GET /v1/reviews/spot-checks", "GET /v1/reviews/statistics"),
    *("GET /v1/rules/{agent}/evidence", "GET /v1/learning/tasks", "GET /v1/learning/groups"),
    *("GET /v1/refits/{agent}", "GET /v1/classifiers"),
    *("GET /v1/breakers", "GET /v1/breakers/curves", "GET /v1/alerts", "GET /v1/trouble"),
}
SECRET = "only acme may read this"


def lines(routers):
    return [f"{method} {route.path}" for router in routers for route in router.routes for method in route.methods]


# Cancelling in bulk comes last, because it ends the flow that is to be answered.
API = sorted(lines(routes()[:1]), key=lambda line: "{bulk_action}" in line)
GUARDED_PAGES = [line for line in lines(PAGES) if "/sign-in" not in line]


class Walk:
    """Requests that would succeed with the right key."""

    def __init__(self, console):
        self.console, self.pipeline = console, console.pipeline
        self.executed, self.escalated = self.pipeline.decide(claim(text=SECRET), event(text=SECRET))
        self.key = self.pipeline.ask(create_key, "acme", KeyRequest("acme's own", "publisher"))
        publisher = replace(self.pipeline.app.operations, caller=structs.replace(LOCAL, name="publisher of acme"))
        for name in ("march", "doomed"):
            rows = [Raw(as_bytes(claim(text=SECRET))) for _ in range(2)]
            self.pipeline.call(start_job, publisher, "acme", Start(name=name, events=rows))
            self.pipeline.call(pause_job, publisher, "acme", name, Steering())

    def ask(self, client, line, tenant="acme", named=True, form=None):
        method, path = line.split()
        dfid = (self.escalated if "/reviews/" in path else self.executed).dfid
        parts = {
            "verdict": "reject",
            "look": "right",
            "bulk_action": "cancel",
            "agent": "support",
            "change": "trip",
            "move": "retire",
            "name": "doomed" if path.endswith("/cancel") else "march",
            "upload": "a" * 32,
            "reason": "UNROUTED",
            "control": "pause",
            "suffix": "csv",
            "ending": "drop",
        }
        url = path.format(dfid=dfid, tenant=tenant, number=1, **parts)
        body = {
            "/v1/events": [],
            "/v1/events/precedents": {"events": []},
            "/v1/decisions/records": {"dfids": [dfid]},
            "/v1/decisions/progress": {"dfids": [dfid]},
            "/v1/decisions/cancel": {"selection": {"dfids": [self.escalated.dfid]}, "by": "x", "note": "x"},
            "/v1/decisions/reverse": {"selection": {"dfids": [dfid]}, "by": "x"},
            "/v1/revisions": [],
            "/v1/jobs": {"name": "new", "events": []},
            f"/v1/job-uploads/{parts['upload']}": {"first": 1, "events": []},
            "/v1/job-queries": {"name": "rows", "database": "crm", "sql": "SELECT 'a' AS text, 'c1' AS customer"},
            f"/v1/job-uploads/{parts['upload']}/start": {"name": "plain", "total": 0},
            "/v1/dead/redrive": {},
            "/v1/dead/drop": {"all": True},
            "/v1/spending/prepayments": {"call": "a" * 32, "nano_usd": 2},
            "/v1/spending/refunds": {"call": "a" * 32, "nano_usd": 1},
            "/v1/rules/support/mine": {},
            "/v1/rules/support/candidates": {"rules": [], "decisions": 0, "covered": 0, "precision": None},
            "/v1/rules/support/retire": {"all": True, "by": "x"},
            "/v1/keys": {"name": "new", "role": "operator"},
            "/v1/keys/revoke": {"key": self.key.id},
            "/v1/erasures": {"field": "customer", "value": "c1", "by": "x", "reason": "x"},
        }.get(url, {"by": "x"} if dfid in url or "/jobs/" in url else {"by": "x", "reason": "x"})
        if form is not None:
            return client.request(method, url, data=form | {"reason": "x"} if method == "POST" else None)
        query = {"since": "2020-01-01T00:00:00Z"} | ({"agent": "support"} if method == "GET" else {})
        query |= {"tenant": tenant} if named else {}
        return client.request(method, url, params=query, json=body if method == "POST" else None)

    def acmes(self):
        self.pipeline.carry()
        names = [name for name, table in tables.metadata.tables.items() if "tenant" in table.c]
        return [
            self.pipeline.stored(f"SELECT * FROM {name} WHERE tenant = 'acme'") for name in names
        ], self.pipeline.logged("record")[:2]


@pytest.fixture
def walk(console):
    return Walk(console)


def test_the_walks_requests_succeed_with_an_operators_key(walk):
    client = walk.console.client(walk.console.key("operator", None))

    assert {line: answer.text for line in API if not (answer := walk.ask(client, line)).is_success} == {}


def test_nothing_but_health_and_sign_in_answers_without_a_key(walk):
    revoked = walk.console.key("operator")
    once_signed_in, form = walk.console.signed_in(revoked)
    walk.pipeline.ask(revoke_key, None, Revocation("operator of acme"))
    with_a_session, _ = walk.console.signed_in(walk.console.key("reviewer"))
    before = walk.acmes()

    for client in (*map(walk.console.client, (None, "wrong", revoked)), with_a_session):
        assert {walk.ask(client, line).status_code for line in API} == {401}
    for client in (walk.console.client(), once_signed_in):
        answers = [walk.ask(client, line, form=form) for line in GUARDED_PAGES]
        assert {(a.status_code, a.headers.get("location", "")[:8]) for a in answers} == {(303, "/sign-in"), (401, "")}
    assert walk.acmes() == before
    anyone = walk.console.client()
    assert [anyone.get(path).status_code for path in ("/healthz", "/sign-in")] == [200] * 2
    assert [anyone.get(path).status_code for path in ("/docs", "/openapi.json")] == [404] * 2
    assert anyone.get("/v1/setup", headers={"Authorization": b"Bearer \xe9"}).status_code == 401


def test_the_metrics_take_an_operators_key_of_every_tenant(console):
    weaker = [console.key("operator"), *(console.key(role, None) for role in ("publisher", "viewer", "reviewer"))]
    browser, _ = console.signed_in(whole := console.key("operator", None))

    refused = [each.get("/metrics") for each in (console.client(), browser, *map(console.client, weaker))]

    assert [each.status_code for each in refused] == [401, 401, 403, 403, 403, 403]
    assert "--metrics-port" in refused[0].json()["detail"]
    assert 'tenant="other"' in console.client(whole).get("/metrics").text


@pytest.mark.parametrize(
    ("role", "allowed"),
    [("publisher", ANYONE | PUBLISHER), ("viewer", ANYONE | VIEWER), ("reviewer", ANYONE | VIEWER | REVIEWER)],
)
def test_a_weaker_role_gets_its_own_routes_and_no_others(walk, role, allowed):
    client = walk.console.client(walk.console.key(role))
    before = walk.acmes()

    assert {walk.ask(client, line).status_code for line in API if line not in allowed} == {403}
    assert walk.acmes() == before
    assert all(walk.ask(client, line).is_success for line in allowed)


def test_a_viewer_reads_what_a_reviewer_does_and_gets_no_form_and_changes_nothing(walk):
    key, pipeline = walk.console.key("viewer"), walk.pipeline
    client, (browser, form) = walk.console.client(key), walk.console.signed_in(key)
    reviewer, _ = walk.console.signed_in(walk.console.key("reviewer"))
    reads, forms = ([line for line in GUARDED_PAGES if line.startswith(f"{m} /t/")] for m in ("GET", "POST"))
    pipeline.apply(settings={"reviews": {"spot_checks": 0.01}})
    pipeline.carry()
    with pipeline.app.store.transaction() as transaction:
        spot_checks.add(transaction, [(walk.executed, 0)])

    def everything():
        return {name: pipeline.stored(f"SELECT * FROM {name}") for name in tables.metadata.tables}

    before = everything()
    pages = {line: walk.ask(browser, line, form=form) for line in reads}
    for line in API:
        walk.ask(client, line)

    assert {walk.ask(browser, line, form=form | {"once": "1"}).status_code for line in forms} == {403}
    assert everything() == before
    for line, page in pages.items():
        assert page.status_code == walk.ask(reviewer, line, form=form).status_code, line
        assert 'method="post"' not in page.text.partition("<main")[2], line
    assert everything()["spot_checks"] != before["spot_checks"]  # the reviewer's visit has drawn it
    assert walk.executed.dfid in walk.ask(client, "GET /v1/reviews/spot-checks").text
    assert browser.post("/sign-out", data=form).status_code == 303


def test_a_publisher_sees_only_its_own_jobs_and_cannot_end_an_operators_pause(walk):
    own, operator = (walk.console.client(walk.console.key(role)) for role in ("publisher", "operator"))
    stranger = walk.console.client(walk.key.key)
    about_a_job = [line for line in API if "/jobs/{name}" in line and line in ANYONE | PUBLISHER]

    assert {walk.ask(stranger, line).status_code for line in about_a_job} == {404}
    assert [len(walk.ask(each, "GET /v1/jobs").json()["jobs"]) for each in (stranger, own)] == [0, 2]
    for client in (operator, own):
        assert walk.ask(client, "POST /v1/jobs/{name}/pause").is_success
    assert walk.ask(own, "POST /v1/jobs/{name}/resume").status_code == 403


def test_a_publisher_cannot_sign_in_and_a_reviewer_cannot_do_an_operators_work_on_a_page(walk):
    refused = walk.console.client().post("/sign-in", data={"key": walk.console.key("publisher")})
    client, form = walk.console.signed_in(walk.console.key("reviewer"))

    forbidden = {
        line
        for line in GUARDED_PAGES
        if "sign-out" not in line and walk.ask(client, line, form=form).status_code == 403
    }

    assert (refused.status_code, "set-cookie" in refused.headers) == (401, False)
    assert forbidden == {
        "POST /t/{tenant}/rules/{agent}/evidence",
        *("GET /t/{tenant}/new-job", "POST /t/{tenant}/new-job"),
        *("GET /t/{tenant}/jobs/{name}/{control}", "POST /t/{tenant}/jobs/{name}/{control}"),
        *("POST /t/{tenant}/breakers/{agent}", "GET /t/{tenant}/audit", "GET /t/{tenant}/audit.csv"),
        *("POST /t/{tenant}/dead/{ending}", "POST /t/{tenant}/decisions/reverse"),
        *("POST /t/{tenant}/rules/{agent}/mine", "POST /t/{tenant}/rules/{agent}/{move}"),
    }
    assert walk.pipeline.breaker().state == "closed"


def test_another_tenants_operator_gets_nothing_and_changes_nothing(walk):
    key = walk.console.key("operator", "other")
    client, (browser, form) = walk.console.client(key), walk.console.signed_in(key)
    pages = [line for line in GUARDED_PAGES if "{tenant}" in line]
    before = walk.acmes()

    naming_acme = [walk.ask(client, line) for line in API] + [walk.ask(browser, line, form=form) for line in pages]
    as_their_own = [walk.ask(client, line, "other", named) for line in API for named in (True, False)]
    as_their_own += [walk.ask(browser, line, "other", form=form) for line in ("GET /", *pages)]

    assert {answer.status_code for answer in naming_acme} == {403}
    for answer in as_their_own:
        assert answer.status_code < 500
        assert not any(word in answer.text for word in (SECRET, "acme", '"status":"executed"')), answer.url
    assert walk.acmes() == before
    for line in ("POST /v1/revisions", "POST /v1/revisions/{number}/rollback"):
        assert walk.ask(client, line, "other").status_code == 403
    assert {each.tenant for each in walk.pipeline.ask(list_keys, None) if each.name == "new"} == {"other"}


def test_a_notice_is_shown_in_no_other_tenant(console):
    console.pipeline.apply("other")
    own, form = console.signed_in(console.key("operator"))
    other, _ = console.signed_in(console.key("operator", "other"))

    page = own.post("/t/acme/breakers/support", data=form | {"reason": "A test"}).headers["location"]

    assert "You stopped support" in own.get(page).text
    assert "You stopped support" not in other.get(page.replace("/acme/", "/other/")).text


def test_the_store_has_no_key_and_no_session_token(console):
    key = console.key("reviewer")
    client, _ = console.signed_in(key)

    stored = repr([console.pipeline.stored(f"SELECT * FROM {name}") for name in tables.metadata.tables])

    assert "reviewer of acme" in stored
    assert (key in stored, client.cookies["airlock_session"] in stored) == (False, False)


def test_a_session_ends_at_sign_out_and_after_its_time(console):
    (left, form), (stayed, _) = (console.signed_in(console.key("reviewer")) for _ in range(2))
    cookie = {"Cookie": f"airlock_session={left.cookies['airlock_session']}"}

    left.post("/sign-out", data=form)
    assert (left.get("/t/acme/", headers=cookie).status_code, stayed.get("/t/acme/").status_code) == (303, 200)
    console.pipeline.pass_time(hours=13)
    assert stayed.get("/t/acme/").status_code == 303

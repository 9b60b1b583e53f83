"""A tenant's system that hangs: each call has a deadline, only the first one waits, and the flows go on afterwards."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime

import pytest
from sqlalchemy import NullPool, create_engine

from airlock import app
from airlock.actions import sql
from airlock.actions.results import Failed, Retryable, Uncertain
from airlock.adapters import fail_fast
from airlock.adapters.facts import apis, databases
from airlock.adapters.facts.databases import Databases
from airlock.adapters.http import HttpClient, HttpRequest, RequestNotSent
from airlock.contract.cel.scope import Postponed, Unreachable
from airlock.contract.secrets import Address
from airlock.contract.tenant_keys.connections import Connection
from airlock.contract.tenant_keys.databases import database_url
from airlock.domain.claim import Statement
from airlock.domain.status import Stage
from airlock.domain.steps import Done
from tests.support import shop
from tests.support.crm import Crm
from tests.support.freezing import FreezingProxy
from tests.support.pipeline import outcomes
from tests.support.server import Reply
from tests.support.shop import claim
from tests.testbed.waiting import wait_until

INSERT = "INSERT INTO refunds (order_id, cents) SELECT 'o', 1"


@pytest.fixture
def crm(postgres_server):
    return Crm(postgres_server.new_database())


@pytest.fixture
def proxy(crm):
    with FreezingProxy(crm.url) as proxy:
        yield proxy


@pytest.fixture
def pools():
    with closing(Databases(writable=True)) as pools:
        yield pools


@pytest.fixture
def short_limits(monkeypatch):
    monkeypatch.setattr(fail_fast, "PATIENCE", 1)
    monkeypatch.setattr(databases, "TIME_LIMIT", 2)
    monkeypatch.setattr(apis, "TIME_LIMIT", 2)


def run(pools, url, *statements):
    acts = {f"d{n}": sql.SqlRequest(Statement("crm", text, {}), 1, False) for n, text in enumerate(statements)}
    with pools.connect("crm", database_url(url)) as connection:
        return list(sql.run_all(connection, acts, datetime.now(UTC)).values())


def failure_of(call, *arguments):
    try:
        call(*arguments)
    except (Unreachable, apis.TimedOut) as failure:
        return type(failure)
    return None


@contextmanager
def locked(crm):
    with create_engine(database_url(crm.url), poolclass=NullPool).connect() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if "sqlite" in crm.url else "LOCK TABLE refunds")
        yield


@pytest.mark.parametrize("is_pooled", [False, True])
def test_only_one_call_waits_for_a_silent_database_and_a_probe_finds_it_again(proxy, pools, short_limits, is_pooled):
    if is_pooled:
        run(pools, proxy.url, INSERT)
    proxy.freeze()

    assert failure_of(run, pools, proxy.url) is Postponed
    wait_until(lambda: failure_of(run, pools, proxy.url) is Unreachable, "the verdict")
    before = proxy.connections
    assert {failure_of(run, pools, proxy.url) for _ in range(100)} == {Unreachable}
    assert proxy.connections <= before + 2

    proxy.thaw()
    wait_until(lambda: not failure_of(run, pools, proxy.url, INSERT), "the database")


@pytest.mark.parametrize(
    ("at", "result", "rows"), [(b"INSERT INTO refunds", Retryable, 0), (b"COMMIT\0", Uncertain, 1)]
)
def test_silence_in_a_statement_is_retryable_and_in_its_commit_uncertain(
    crm, proxy, pools, short_limits, at, result, rows
):
    run(pools, proxy.url)
    with pools.connect("crm", database_url(proxy.url)) as connection:
        sql.markers.mark(connection, {}, datetime.now(UTC))
    proxy.freezes_after = at

    assert run(pools, proxy.url, INSERT) == [result("no answer within 3 s")]
    assert (len(crm.refunds()), failure_of(run, pools, proxy.url)) == (rows, Unreachable)

    proxy.thaw()
    wait_until(lambda: not failure_of(run, pools, proxy.url, INSERT), "the database")
    assert len(crm.refunds()) == 1


def test_silence_in_a_rollback_ends_too(proxy, pools, short_limits):
    proxy.freezes_after = b"nowhere"
    assert [type(each) for each in run(pools, proxy.url, "DELETE FROM nowhere")] == [Retryable]
    proxy.thaw()
    wait_until(lambda: not failure_of(run, pools, proxy.url), "the database")

    with pools.connect("crm", database_url(proxy.url)) as connection:
        connection.exec_driver_sql("BEGIN")
        connection.exec_driver_sql(INSERT)
        proxy.freeze()

    assert failure_of(run, pools, proxy.url) is Unreachable


def test_a_database_that_is_slow_to_connect_holds_no_flow(embedded, crm, proxy):
    proxy.connect_delay = 3
    embedded.apply(settings={"databases": {"crm": proxy.url}})

    (record,) = embedded.decide(claim())

    assert (record.status, record.seq, len(crm.refunds()), embedded.alerts()) == ("executed", 1, 1, [])


def test_a_name_that_never_resolves_is_an_outage(pools, short_limits, monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: ended.wait(30) and [])
    try:
        wait_until(lambda: failure_of(run, pools, "postgresql://me@localhost:1/crm") is Unreachable, "the verdict", 20)
    finally:
        pools.close()
        ended.set()


def test_a_lookup_that_hangs_takes_no_thread_of_the_callers_loop(api, monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: ended.wait(30) and [])

    async def send_and_use_the_thread():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        with pytest.raises(RequestNotSent):
            await (client := HttpClient()).send(HttpRequest("GET", f"http://localhost:{api.port}", {}, None, 1, 100))
        await client.close()
        return await asyncio.wait_for(asyncio.to_thread(ended.is_set), 10)

    try:
        assert asyncio.run(send_and_use_the_thread()) is False
    finally:
        ended.set()


def test_connections_that_others_keep_make_no_caller_fail(crm, pools):
    with ExitStack() as kept:
        for _ in range(16):
            kept.enter_context(pools.connect("crm", database_url(crm.url)))

        assert run(pools, crm.url, INSERT) == [sql.Committed(1)]


def test_slow_statements_are_committed_up_to_a_point_and_the_rest_are_left(crm, pools):
    results = run(pools, crm.url, *[f"{INSERT} FROM pg_sleep(0.2)"] * 50)

    done = len(crm.refunds())
    assert 0 < done <= 11
    assert results == [sql.Committed(1)] * done + [sql.NotReached()] * (50 - done)


def test_a_statement_that_always_times_out_fails_and_is_not_left_for_ever(crm, pools, short_limits):
    first, *rest = run(pools, crm.url, f"{INSERT} FROM pg_sleep(60)", INSERT, INSERT)

    assert (type(first), rest) == (Failed, [sql.NotReached()] * 2)


def test_a_locked_table_holds_one_agent_with_one_alert_and_not_the_other(embedded, crm, pools, monkeypatch):
    monkeypatch.setattr(app, "Databases", lambda **_: pools)  # `handle` would otherwise start with new ones
    crm.run("CREATE TABLE notes (dfid TEXT)")
    note = {"database": "crm", "sql": "INSERT INTO notes VALUES (:dfid)", "with": {"dfid": "dfid"}}
    other = shop.AGENT | {"handles": ["note"], "actions": {"refund": shop.REFUND | {"run": note}, "thank": {}}}
    embedded.apply(settings={"databases": {"crm": crm.url}}, files={"notes.yaml": other})

    with locked(crm):
        held, noted = embedded.decide(claim(), claim() | {"type": "note"})
        steps = embedded.handle(Stage.EXECUTOR, embedded.granted(claim(), claim() | {"type": "note"})).steps
        assert (outcomes([held, noted]), noted.seq) == (["TARGET_UNAVAILABLE", "executed"], 1)
        assert [type(step) is Done for step in steps] == [False, True]
        assert outcomes(embedded.decide(claim())) == ["TARGET_UNAVAILABLE"]
    embedded.pass_time(seconds=20)

    assert outcomes(embedded.moved_on(held)) == ["executed"]
    assert [(alert.kind, alert.agent) for alert in embedded.sounded()] == [("target.unavailable", "support")]


def test_a_locked_sqlite_file_is_retryable(tmp_path, pools):
    crm = Crm(f"sqlite:///{tmp_path}/crm.db")
    with locked(crm):
        assert run(pools, crm.url, INSERT, INSERT) == [Retryable("database is locked")] * 2

    assert run(pools, crm.url, INSERT) == [sql.Committed(1)]


def test_an_outage_has_one_alert_however_long_it_lasts_and_the_next_has_another(bench, monkeypatch):
    bench.apply(settings={"databases": {"crm": "${CRM}"}})
    for outages in (1, 2):
        monkeypatch.delenv("CRM", raising=False)
        held = bench.decide(claim(), claim())
        for _ in range(3):
            bench.pass_time(minutes=6)
            bench.call(bench.app.operations.carry)
        bench.restart()
        held += bench.decide(claim())
        assert bench.alerts() == ["facts.unavailable"] * outages
        assert "CRM" in bench.sounded()[-1].detail

        monkeypatch.setenv("CRM", bench.crm.url)
        bench.pass_time(minutes=2)
        assert outcomes(bench.moved_on(*held)) == ["executed"] * 3
        bench.pass_time(minutes=11)


def test_a_revision_that_cannot_be_compiled_raises_an_alert_with_no_flow_under_way(embedded, monkeypatch):
    embedded.apply()
    monkeypatch.setattr(app, "load_bundle", lambda *_: 1 / 0)
    embedded.restart()

    for _ in range(2):
        embedded.call(embedded.app.runner.run_periodic_tasks)

    (alert,) = embedded.sounded()
    assert (alert.kind, alert.tenant, "revision 1 of acme" in alert.detail) == ("stage.failed", "acme", True)


@pytest.fixture
def get(api, short_limits):
    with closing(apis.Apis()) as client:
        connection = Connection("crm", Address(api.url), (), None, None, None)
        yield lambda path: failure_of(client.get, connection, path)


def test_an_api_that_answers_nothing_is_down_until_a_probe_gets_an_answer(api, get):
    api.answers(Reply({}, after=30))

    assert get("/a") is Postponed
    wait_until(lambda: get("/a") is Unreachable, "the verdict")
    assert {get(f"/{n}") for n in range(100)} == {Unreachable}
    assert len(api.requests) < 10

    api.answers({})
    wait_until(lambda: not get("/a"), "the API")


def test_one_path_that_hangs_does_not_keep_an_api_down(api, get):
    api.answers(lambda request: Reply({}, after=30 * (request.path == "/hangs")))
    wait_until(lambda: get("/hangs") is Unreachable, "the verdict")

    wait_until(lambda: not get("/fine"), "the API")

    wait_until(lambda: get("/hangs") is apis.TimedOut, "the path to be blamed")
    assert not get("/fine")


def test_a_slow_api_is_waited_for_once_it_has_answered(api, get):
    api.answers(Reply({}, after=1.3))

    assert wait_until(lambda: (failure := get("/a")) is not Postponed and [failure], "an answer") == [None]


def test_requests_that_hang_take_no_thread_that_another_tenant_needs(api):
    api.answers({})
    ended = threading.Event()
    with closing(apis.Apis()) as client:
        for _ in range(200):
            client.threads.submit(ended.wait, 30)
        try:
            assert client.get(Connection("crm", Address(api.url), (), None, None, None), "/a") == {}
        finally:
            ended.set()


def test_a_locked_table_holds_the_facts_that_read_it_and_no_others(embedded, crm):
    spent = {"database": "crm", "sql": "SELECT count(*) AS n FROM refunds"}
    evidence = [
        {"name": "few", "actions": ["refund"], "require": "facts.spent.n < 9"},
        {"name": "known", "actions": ["thank"], "require": "facts.customer.max_refund > 0"},
    ]
    facts = {"spent": spent, "customer": shop.CUSTOMER}
    embedded.apply(settings={"databases": {"crm": crm.url}}, facts=facts, evidence=evidence)

    with locked(crm):
        records = embedded.decide(claim(), shop.event(text="Thank you"))

    assert outcomes(records) == ["FACTS_UNAVAILABLE", "executed"]

"""Lanes share threads and commits, and none pays for another's trouble."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import patch

import pytest
from psycopg.errors import LockNotAvailable, QueryCanceled
from sqlalchemy import text

from airlock.adapters.store import batch_claims, claims, waiting
from airlock.adapters.store.batch_claims import BatchClaim
from airlock.adapters.store.journal import BatchResult, Journal
from airlock.adapters.store.locks import Versions
from airlock.domain.errors import InternalError, Unavailable
from airlock.domain.message import Channel, Message
from airlock.domain.status import Stage
from airlock.domain.steps import Forward, Queue
from airlock.runtime import cohorts
from airlock.runtime.cohorts import SharedCommits, SharedThreads
from tests.pipeline.test_totals import limited, totals
from tests.support.pipeline import outcomes
from tests.support.shop import as_bytes, claim

TENANTS = ("acme", "bolt", "cask")


def at_once(*awaitables):
    async def gather():
        return await asyncio.gather(*awaitables, return_exceptions=True)

    return asyncio.run(gather())


def test_quick_calls_share_a_few_threads_and_each_has_its_own_result():
    def call(number):
        return threading.get_ident(), 60 // number

    with ThreadPoolExecutor(128) as threads, patch.object(cohorts, "_CALL_PATIENCE", 60):
        shared = SharedThreads(threads)
        failed, *results = at_once(*(shared.run(partial(call, number)) for number in range(60)))

    assert type(failed) is ZeroDivisionError
    assert [value for _, value in results] == [60 // number for number in range(1, 60)]
    assert len({thread for thread, _ in results}) <= 4


@pytest.mark.parametrize("hanging", [1, 4, 5, 99, 120])
def test_a_call_does_not_wait_for_those_that_hang_ahead_of_it(hanging):
    is_answered = threading.Event()

    async def neighbour():
        await shared.run(int)
        await shared.run(is_answered.set)

    with ThreadPoolExecutor(128) as threads:
        shared = SharedThreads(threads)
        results = at_once(*(shared.run(partial(is_answered.wait, 30)) for _ in range(hanging)), neighbour())

    assert results == [True] * hanging + [None]


def test_calls_that_leave_the_cpu_idle_all_get_a_thread_after_one_wait():
    everyone = threading.Barrier(100)

    with (
        ThreadPoolExecutor(128) as threads,
        patch("time.process_time", return_value=0),
        patch.object(asyncio, "wait", wraps=asyncio.wait) as waits,
    ):
        shared = SharedThreads(threads)
        places = at_once(*(shared.run(partial(everyone.wait, 30)) for _ in range(100)))

    assert sorted(places) == list(range(100))
    assert waits.call_count == 2


def test_a_call_that_has_not_begun_is_dropped_when_its_lane_is_cancelled():
    has_begun, may_end, acts = threading.Event(), threading.Event(), []

    def ahead():
        has_begun.set()
        return may_end.wait(30)

    async def scene():
        neighbour = asyncio.create_task(shared.run(ahead))
        lane = asyncio.create_task(shared.run(partial(acts.append, "paid")))
        await asyncio.to_thread(has_begun.wait, 30)
        lane.cancel()
        await asyncio.wait([lane])
        may_end.set()
        return await neighbour

    with ThreadPoolExecutor(1) as threads, patch.object(cohorts, "_CALL_PATIENCE", 60):
        shared = SharedThreads(threads)
        assert at_once(scene()) == [True]

    assert acts == []


def stored(*batches, error=None):
    """The answers, and each transaction's requests. A batch is a string, with a letter for each flow's tenant."""
    transactions = []

    def store(requests):
        transactions.append(requests)
        if error and "x" in requests:
            raise error
        return [request.upper() for request in requests]

    shared = SharedCommits(None, store)
    return at_once(*(shared.store(batch, batch) for batch in batches)), sorted(transactions)


def test_only_small_batches_of_different_tenants_share_a_transaction():
    batches = ["a", "bb", "c" * 101, "de", "f", "ff"]

    answers, transactions = stored(*batches)

    assert answers == [batch.upper() for batch in batches]
    assert transactions == [["a", "bb"], ["c" * 101], ["de"], ["f"], ["ff"]]


def test_an_error_in_a_shared_transaction_reaches_only_the_lane_that_causes_it():
    answers, _ = stored("a", "x", "b", error=(error := InternalError("a bad row")))

    assert answers == ["A", error, "B"]


@pytest.mark.parametrize("cause", [LockNotAvailable(), QueryCanceled()])
def test_a_shared_transaction_that_runs_out_of_time_is_no_outage(cause):
    (error := Unavailable("the store failed")).__cause__ = cause

    assert stored("a", "x", error=error)[0] == ["A", error]


def test_an_outage_reaches_every_lane_so_that_each_reads_its_facts_again():
    answers, transactions = stored("a", "x", error=(error := Unavailable("the store failed")))

    assert (answers, transactions) == ([error, error], [["a", "x"]])


def arrive(pipeline, *events):
    """Each tenant gets the same events, in one batch. Returns each tenant's DFIDs."""
    records = [Message(Channel.EVENTS, tenant, "", as_bytes(event)) for tenant in TENANTS for event in events]
    flows = [step.flow for step in pipeline.app.intake.admit(records)[1]]
    granted = pipeline._passed(Stage.GATE, pipeline._passed(Stage.ROUTER, flows))
    messages = [Message(Channel.EXECUTOR, flow.tenant, flow.dfid, flow) for flow in granted]
    return {tenant: [flow.dfid for flow in flows if flow.tenant == tenant] for tenant in TENANTS}, messages


def ended(pipeline, dfids):
    return {tenant: sorted(outcomes(pipeline.records(own, tenant=tenant))) for tenant, own in dfids.items()}


@pytest.fixture
def in_step():
    """A slow machine would otherwise split the cohort."""
    with patch.object(cohorts, "_CALL_PATIENCE", 60), patch.object(cohorts, "_COMMIT_PATIENCE", 60):
        yield


def test_tenants_share_a_claim_and_each_keeps_its_own_breaker_total_and_outbox_row(bench, in_step):
    for tenant, customer in zip(TENANTS, "abc", strict=True):
        spent = {
            "database": "crm",
            "sql": f"SELECT coalesce(sum(cents), 0) AS total FROM refunds WHERE dfid = '{customer}'",
        }
        pay = {"database": "crm", "sql": f"INSERT INTO refunds VALUES ('{customer}', '', 600)"}
        limited(bench, pay, spent, tenant=tenant)
    dfids, granted = arrive(bench, claim(600), claim(600))
    bench.trip(tenant="bolt")

    with (
        patch.object(claims, "claim", wraps=claims.claim) as claiming,
        patch.object(Journal, "send_later", autospec=True, side_effect=Journal.send_later) as sending,
    ):
        bench.call(bench.app.bus.send, granted)

    assert {flow.tenant for flow in claiming.call_args_list[0].args[2]} == set(TENANTS)
    rows = [[{message.tenant for message in row} for row in call.args[2:]] for call in sending.call_args_list]
    assert max(map(len, rows)) > 1
    assert all(len(tenants) <= 1 for call in rows for tenants in call)
    paid_once = ["STALE_CONTEXT", "executed"]
    assert ended(bench, dfids) == {"acme": paid_once, "bolt": ["BREAKER_OPEN"] * 2, "cask": paid_once}
    assert totals(bench) == {"a": 600, "c": 600}
    assert bench.stored("SELECT queue FROM waiting WHERE queue IN ('claim', 'outbox')") == []


def test_a_joined_claim_takes_each_tenants_lock_version_from_its_own_request(embedded):
    """A batch that mixed tenants has read all their versions, though only one tenant's flows may be left in it."""
    for tenant in TENANTS:
        embedded.apply(tenant)
    granted = {message.tenant: [message.flow()] for message in arrive(embedded, claim())[1]}
    seen = {"acme": {"acme": 3}, "bolt": {}, "cask": {"acme": 4, "bolt": 1, "cask": 7}}
    now = embedded.app.journal.clock()

    joined = batch_claims.joined([BatchClaim(claims.claim, granted[t], Versions(seen[t], now), ()) for t in TENANTS])

    assert [joined.seen.of.get(tenant, 0) for tenant in TENANTS] == [3, 0, 7]


def test_a_shared_record_that_fails_has_stored_nothing_and_so_can_be_repeated(embedded):
    for tenant in TENANTS:
        embedded.apply(tenant)
    (first, second, _), journal = arrive(embedded, claim())[1], embedded.app.journal
    with journal.transaction() as transaction:
        lease = waiting.keep(transaction, Queue.UNREADABLE, [first], journal.clock(), until=None)
    to_nowhere = Forward(flow=second.flow(), to=None)

    with pytest.raises(KeyError):
        journal.record_each(Stage.GATE, [BatchResult([], lease), BatchResult([to_nowhere])])

    assert len(embedded.stored("SELECT id FROM waiting WHERE queue = 'unreadable'")) == 1


def test_a_locked_row_of_one_tenant_stops_no_other(bench):
    for tenant in TENANTS:
        bench.apply(tenant)
    if bench.app.store.is_sqlite:
        pytest.skip("SQLite has one writer, and no locks on rows")
    dfids, granted = arrive(bench, claim())

    with patch.object(cohorts, "_CALL_PATIENCE", 60), bench.app.store.transaction() as frozen:
        frozen.connection.execute(text("SELECT 1 FROM breakers WHERE tenant = 'bolt' FOR UPDATE"))
        sent = bench.start(partial(bench.app.bus.send, granted))
        others = {tenant: dfids[tenant] for tenant in ("acme", "cask")}
        assert ended(bench, others) == {"acme": ["executed"], "cask": ["executed"]}
        assert len(bench.crm.refunds()) == 2

    sent.result(60)
    assert ended(bench, dfids) == {tenant: ["executed"] for tenant in TENANTS}
    assert len(bench.crm.refunds()) == 3


def test_the_router_holds_an_event_that_arrives_just_after_a_trip(embedded):
    embedded.apply()
    embedded.proposed(claim())
    embedded.trip()

    steps = embedded.handle(Stage.ROUTER, embedded.admitted(claim())).steps

    assert [step.refusal.reason for step in steps] == ["BREAKER_OPEN"]

from datetime import timedelta

import pytest

from airlock.flow.errors import Unavailable
from airlock.flow.message import Channel, Message
from airlock.flow.status import Stage
from airlock.flow.steps import Queue, Wait
from airlock.router import stage as router
from airlock.runner import catalog, health
from airlock.runner.service import Worker
from airlock.runner.shifts import Shift
from airlock.store.journal import Result
from tests.support.pipeline import outcomes
from tests.support.shop import as_bytes, claim, event


def test_a_flow_that_a_stage_fails_on_is_set_aside_and_its_neighbours_go_on(pipeline, monkeypatch):
    route = router.route

    def faulty(case, *rest):
        return 1 / 0 if case.flow.event.id == "cursed" else route(case, *rest)

    monkeypatch.setattr(router, "route", faulty)
    pipeline.apply()

    records = pipeline.decide(claim(), claim(id="cursed"), claim(), claim())

    assert [record.status for record in records] == ["executed", "dead", "executed", "executed"]
    assert "The router failed on this flow with ZeroDivisionError" in records[1].detail


def test_a_revision_that_this_release_crashes_on_is_an_outage_of_its_tenant_alone(pipeline, monkeypatch):
    pipeline.apply("acme")
    pipeline.apply("globex")
    load = catalog.load_bundle
    monkeypatch.setattr(catalog, "load_bundle", lambda b, n: 1 / 0 if b.tenant == "acme" else load(b, n))
    fresh = catalog.Catalog(pipeline.app.store, lambda _: None, pipeline.app.clock, timedelta(minutes=1))

    with pytest.raises(Unavailable, match="cannot run revision 1 of acme: division by zero"):
        fresh.tenant("acme")
    assert [tenant.name for tenant in fresh.tenants()] == ["globex"]


def test_an_outage_of_the_log_loses_nothing_and_kills_no_flow(bench, monkeypatch):
    bench.apply()
    once = claim()

    def down(records):
        raise Unavailable("the decision log failed")

    with monkeypatch.context() as patch:
        patch.setattr(bench.app.log, "append", down)
        with pytest.raises(Unavailable):
            bench.submit(once)
    bench.pass_time(seconds=31)

    assert outcomes(bench.decide(once)) == ["executed"]
    assert len(bench.crm.refunds()) == 1


def test_a_worker_serves_one_event_of_a_tenant_without_first_serving_thousands_of_another(bench):
    bench.apply("acme")
    bench.apply("zeta")
    for tenant, number in (("acme", 2000), ("zeta", 1)):
        _, steps = bench.app.intake.admit(
            [Message(Channel.EVENTS, tenant, "", as_bytes(event())) for _ in range(number)]
        )
        bench.commit(Stage.PROPOSER, Result([Wait(step.flow, Queue.MODEL, bench.now()) for step in steps]))
    served = []
    worker = Worker(Queue.MODEL, 10, lambda flows: served.extend(flow.tenant for flow in flows) or [])

    bench.call(Shift(bench.app.runner.batches("test", Stage.PROPOSER), bench.app.journal, worker).take_turn)

    assert sorted(served) == ["acme"] * 5 + ["zeta"]


def test_a_loop_that_stops_beating_is_stalled(monkeypatch):
    now = [0]
    monkeypatch.setattr(health.time, "monotonic", lambda: now[0])
    watched = health.Health()
    watched.beat("gate")
    now[0] = health.STALLED_AFTER + 1
    watched.beat("router")

    assert watched.stalled() == ["gate"]


def test_invented_event_types_make_no_new_metric_labels(bench):
    bench.apply()
    bench.decide(claim())

    def series():
        return {(s.name, *s.labels.values()) for family in bench.app.metrics.registry.collect() for s in family.samples}

    before = series()
    bench.decide(*(event() | {"type": f"invented.{n}"} for n in range(50)))

    assert series() == before
    assert bench.metric("airlock_decisions_total", tenant="acme", agent="", status="dead") == 50

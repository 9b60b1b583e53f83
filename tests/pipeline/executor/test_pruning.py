"""Old markers go, and no effect comes twice for that."""

from contextlib import closing
from functools import partial
from uuid import uuid4

import pytest
from structlog.testing import capture_logs

from airlock.actions import sql
from airlock.adapters.facts.databases import Databases
from airlock.adapters.store import flows
from airlock.domain.errors import StaleStore
from airlock.domain.status import Stage
from airlock.pipeline.executor import pruning
from tests.pipeline.executor.test_effects import Crash, crash
from tests.support.crm import Crm
from tests.support.pipeline import outcomes
from tests.support.shop import claim
from tests.testbed.waiting import wait_until


@pytest.fixture
def pools(monkeypatch):
    monkeypatch.setattr(pruning, "_SECONDS_PER_RUN", 600)
    with closing(Databases(writable=True, is_patient=True)) as pools:
        yield pools


def pruner(pipeline, pools):
    return pruning.MarkerPruner(pipeline.app.journal.guard, pipeline.app.contract_cache, pools, pipeline.now)


def marked(crm):
    return {dfid for (dfid,) in crm.run("SELECT dfid FROM airlock_effects")}


def add_markers(crm, count, at):
    """As another installation leaves them, or as they stay of flows that are forgotten."""
    dfids = {uuid4().hex for _ in range(count)}
    crm.run("INSERT INTO airlock_effects VALUES " + ", ".join(f"('{dfid}', 'act', 1, {at:.0f})" for dfid in dfids))
    return dfids


def interrupted(pipeline, monkeypatch, *, has_acted):
    """Returns the flow, as its executor had claimed it."""
    granted, claimed, act = pipeline.granted(claim(order="o")), [], sql.SqlAction.act
    with monkeypatch.context() as patch:
        patch.setattr(sql.SqlAction, "act", lambda self, own: crash(claimed.extend(own), has_acted and act(self, own)))
        with pytest.raises(Crash):
            pipeline.handle(Stage.EXECUTOR, granted)
    return claimed[0]


def forget_finished_flows(pipeline):
    pipeline.app.store.sweep(partial(flows.forget, ["acme"], pipeline.now()))


def test_the_executor_prunes_by_itself(embedded):
    embedded.apply()
    (record,) = embedded.decide(claim())
    add_markers(embedded.crm, 3, 0)

    wait_until(lambda: embedded.chores() or marked(embedded.crm) == {record.dfid}, "the old markers to go", 10)


def test_a_marker_goes_once_it_is_old_and_its_flow_is_forgotten(bench, pools, monkeypatch):
    monkeypatch.setattr(pruning, "_PAGE", 4)
    bench.apply()
    (finished,) = bench.decide(claim())
    waiting = interrupted(bench, monkeypatch, has_acted=True)
    add_markers(bench.crm, 21, bench.now().timestamp())
    bench.pass_time(days=2)
    recent = add_markers(bench.crm, 9, bench.now().timestamp())
    bench.pass_time(days=29)

    (task := pruner(bench, pools)).run()
    assert marked(bench.crm) == {finished.dfid, waiting.dfid, *recent}

    forget_finished_flows(bench)
    bench.pass_time(hours=23)
    pruner(bench, pools).run()
    assert marked(bench.crm) == {waiting.dfid, *recent}
    assert (outcomes(bench.records([waiting.dfid])), len(bench.crm.refunds())) == (["executed"], 2)

    bench.pass_time(days=2)
    task.run()
    assert marked(bench.crm) == {waiting.dfid}


def test_each_run_is_bounded_and_the_next_goes_on(embedded, pools, monkeypatch):
    embedded.apply()
    embedded.decide(claim())
    old, task = add_markers(embedded.crm, 30, 0), pruner(embedded, pools)
    monkeypatch.setattr(pruning, "_PAGE", 4)
    seconds = iter(range(0, 10**6, 250))  # so that a run has time for one page
    monkeypatch.setattr(pruning, "time", type("Time", (), {"monotonic": seconds.__next__}))

    left = [task.run() or len(marked(embedded.crm) & old) for _ in range(12)]

    assert (left[0] >= 26, left[-1]) == (True, 0)


def test_a_claim_whose_marker_another_installation_may_have_pruned_goes_to_a_person(embedded, monkeypatch):
    embedded.apply(valid_for="90d")
    flow = interrupted(embedded, monkeypatch, has_acted=True)
    embedded.pass_time(days=31)
    embedded.crm.run("DELETE FROM airlock_effects")

    (record,) = embedded.records([flow.dfid])

    assert (record.reason, embedded.crm.refunds()) == ("OUTCOME_UNKNOWN", [("o", 500)])
    assert (embedded.answer(record, "acted").status, len(embedded.crm.refunds())) == ("executed", 1)


def test_an_executor_that_was_frozen_until_its_successors_marker_was_pruned_does_not_act(embedded, pools, monkeypatch):
    embedded.apply()
    flow = interrupted(embedded, monkeypatch, has_acted=False)
    embedded.pass_time(seconds=31)
    assert outcomes(embedded.records([flow.dfid])) == ["executed"]
    embedded.pass_time(days=31)
    forget_finished_flows(embedded)
    pruner(embedded, pools).run()
    assert not marked(embedded.crm)

    sql.SqlAction(embedded.app.contract_cache, pools, embedded.now).act([flow])

    assert embedded.crm.refunds() == [("o", 500)]


def test_a_flow_that_waited_for_a_person_for_months_still_acts_after_a_crash(embedded, monkeypatch):
    embedded.apply()
    (record,) = embedded.decide(claim(3000, customer="c2"))
    embedded.pass_time(days=90)
    with monkeypatch.context() as patch:
        patch.setattr(sql, "run_all", lambda _, acts, __: dict.fromkeys(acts, sql.Uncertain("no answer")))
        held = embedded.answer(record, "approve")
    embedded.pass_time(minutes=2)

    assert outcomes([held, *embedded.moved_on(held)]) == ["TARGET_UNAVAILABLE", "executed"]


def test_nothing_is_pruned_by_a_store_that_was_restored(embedded, pools):
    embedded.apply()
    embedded.decide(claim())
    old = add_markers(embedded.crm, 3, 0)
    embedded.app.journal.guard.mark_stale(alert=False)

    with pytest.raises(StaleStore):
        pruner(embedded, pools).run()

    assert old <= marked(embedded.crm)


def test_a_user_that_may_not_delete_goes_on_acting_and_prunes_once_it_may(embedded, pools, postgres_server):
    crm, user = Crm(postgres_server.new_database()), f"app_{uuid4().hex}"
    crm.run(sql.markers._CREATE)
    crm.run(f"CREATE ROLE {user} LOGIN; GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO {user}")
    old = add_markers(crm, 3, 0)
    embedded.apply(settings={"databases": {"crm": crm.url.replace("airlock@", f"{user}@")}})

    with capture_logs() as said:
        (task := pruner(embedded, pools)).run()
        task.run()
    assert [(each["event"], "permission denied" in each["error"]) for each in said] == [("markers.not_pruned", True)]
    assert (outcomes(embedded.decide(claim())), old <= marked(crm)) == (["executed"], True)

    crm.run(f"GRANT DELETE ON airlock_effects TO {user}")
    embedded.pass_time(minutes=11)
    task.run()
    assert len(marked(crm)) == 1

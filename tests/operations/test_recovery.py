"""A store that is restored to an earlier time stops everything until it has been brought up to date."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

import psycopg
import pytest

from airlock.domain.codec import encode
from airlock.domain.errors import AirlockError, Unavailable, UsageError
from airlock.domain.identity import dfid_of
from airlock.domain.status import Stage
from airlock.operations.dead import Drop, Redrive, drop, list_dead, redrive
from airlock.operations.erasure import Erasure, erase
from airlock.pipeline.executor import sender
from airlock.pipeline.intake import stage as intake
from airlock.runtime.checkpoint import Checkpointer
from tests.actions import test_children
from tests.operations.review.test_post_review import UNDOABLE, reversal_of
from tests.pipeline.monitor.test_credit import no_evaluations
from tests.pipeline.proposer.test_budgets import ONE, THANK, by_the_answer, spent
from tests.pipeline.router.test_workflows import DEAR, SOUND, effects
from tests.pipeline.test_inherited_locks import ACTION, agent, locked
from tests.pipeline.test_order import update, writing, written
from tests.pipeline.test_totals import PAY, limited
from tests.support import backups, topics
from tests.support.actions import hook, running
from tests.support.bugs import bug
from tests.support.examples import RETURNS
from tests.support.pipeline import outcomes
from tests.support.scripted import Say, act
from tests.support.server import Reply
from tests.support.shop import CREEP, claim, event
from tests.testbed.waiting import wait_until

DAILY = {"name": "daily", "actions": ["refund"], "sum": "cents", "at_most": 1_000, "per": "1d"}


@pytest.fixture
def own_log(embedded):
    """An embedded pipeline that has its log to itself, in its state folder."""
    embedded.settings = replace(embedded.settings, clickhouse_url=None)
    return embedded


@pytest.fixture(params=["own_log", "embedded"])
def sqlite(request):
    """A SQLite store beside the embedded log, and then beside a ClickHouse server."""
    return request.getfixturevalue(request.param)


def back_up(pipeline):
    """Returns a function that restores the store, and leaves the pipeline stopped."""
    pipeline.stop()
    settings = pipeline.settings
    if settings.kafka:
        backup = backups.take(settings.database_url)
    else:
        backup = shutil.copy(settings.state / "store.db", settings.state / "backup.db")
    pipeline.restart()

    def restore():
        pipeline.stop()
        if settings.kafka:
            backups.restore(backup, settings.database_url)
        else:
            shutil.copy(backup, settings.state / "store.db")

    return restore


def recover(pipeline):
    return pipeline.call(pipeline.app.recover)


def dfid(name):
    return dfid_of("acme", "message", "", name)


def test_outcomes_keys_caps_reviews_and_breakers_come_back_and_nothing_is_sent_twice(pipeline, api):
    pipeline.apply(actions=running(hook(api)), caps=[DAILY])
    before = pipeline.decide(claim(100), event("answered"))
    restore = back_up(pipeline)
    events = [claim(600, id="paid", order="taken"), event("unrouted"), event("dead") | {"type": "other"}]
    after = [*pipeline.decide(*events), pipeline.answer(before[1], "reject")]
    pipeline.trip()
    held = pipeline.decide(claim(50))
    restore()

    pipeline.restart()
    with pytest.raises(Unavailable, match=r"older than the decisions .* until `airlock recover` has run"):
        pipeline.submit(*events)
    recovered = recover(pipeline)

    assert recovered.records == {"executed": 1, "escalated": 1, "dead": 1, "rejected": 1, "held": 1}
    assert (recovered.breakers, pipeline.breaker().state, pipeline.breaker().held) == (["acme/support"], "open", 1)
    assert pipeline.decide(*events) == after[:3]
    assert [each.dfid for each in pipeline.waiting()] == [dfid("unrouted")]
    pipeline.reset()
    later = pipeline.moved_on(*held) + pipeline.decide(claim(1, order="taken"), claim(251))
    assert outcomes(later) == ["executed", "ALREADY_DONE", "CAP_REACHED"]
    assert sorted(each.json["params"]["cents"] for each in api.requests) == [50, 100, 600]
    assert pipeline.alerts().count("store.stale") == 1


@pytest.mark.cluster
def test_a_line_that_formed_after_the_backup_goes_on_as_soon_as_its_head_does(cluster):
    writing(cluster, order={"by": "event.text", "wait_for_review": True})
    restore = back_up(cluster)
    (head,) = cluster.decide(update("k", 3000))
    line = cluster.decide(*(update("k", n) for n in (1, 2, 3)))
    cluster.stop_the_clock()  # so that no flow falls due by itself

    restore()
    cluster.restart()
    recover(cluster)
    cluster.until(lambda: cluster.stored("SELECT count(behind) FROM waiting WHERE owner IS NULL") == [(3,)])
    cluster.answer(head, "approve")

    assert (outcomes(cluster.moved_on(*line)), written(cluster)) == (["executed"] * 3, {"k": [3000, 1, 2, 3]})


def test_a_child_that_was_in_review_does_not_wait_for_the_lock_that_it_has_inherited(pipeline):
    asking = {"refund": ACTION | {"run": PAY, "needs_approval": "true"}, "thank": {}}
    limited(pipeline, {"agent": "payer"}, files={"payer.yaml": agent(actions=asking)})
    restore = back_up(pipeline)
    (parent,) = pipeline.decide(claim(400))
    (child,) = pipeline.records(parent.children)

    restore()
    pipeline.restart()
    recover(pipeline)

    assert (outcomes([pipeline.answer(child, "approve")]), locked(pipeline)) == (["executed"], [])


def test_a_child_that_was_handed_over_after_the_backup_keeps_its_lock_and_its_place(pipeline):
    asking = {"refund": ACTION | {"run": PAY, "needs_approval": "event.cents == 600"}, "thank": {}}
    limited(pipeline, {"agent": "payer"}, files={"payer.yaml": agent(actions=asking, facts=None, evidence=None)})
    restore = back_up(pipeline)
    (parent,) = pipeline.decide(claim(600) | {"partitionkey": "k"})
    (child,) = pipeline.records(parent.children)

    restore()
    pipeline.restart()
    recover(pipeline)

    assert outcomes(pipeline.decide(claim(601))) == ["ORDER_WAITING"]
    assert pipeline.stored("SELECT dfid FROM order_keys WHERE is_child") == [(child.dfid,)]


def test_a_child_that_ended_after_the_backup_keeps_no_lock(pipeline):
    limited(pipeline, {"agent": "payer"}, files={"payer.yaml": agent()})
    restore = back_up(pipeline)
    (parent,) = pipeline.decide(claim(400))
    pipeline.records(parent.children)

    restore()
    pipeline.restart()
    recover(pipeline)

    assert locked(pipeline) == []


def test_a_second_recovery_charges_nothing_twice_and_a_current_store_needs_none(pipeline):
    pipeline.apply(caps=[DAILY])
    restore = back_up(pipeline)
    pipeline.decide(claim(600))
    restore()
    pipeline.restart()

    assert [dict(recover(pipeline).records) for _ in range(2)] == [{"executed": 1}, {}]
    assert outcomes(pipeline.decide(claim(400)) + pipeline.decide(claim(1))) == ["executed", "CAP_REACHED"]


def test_the_days_spending_comes_back_once_and_cannot_be_spent_again(pipeline, llm):
    llm.answers(Say(THANK, usage=(100, 300)))
    pipeline.apply_models(by_the_answer(llm), per_day=0.001, judgment=ONE)
    pipeline.decide(event())
    restore = back_up(pipeline)
    pipeline.decide(event())
    pipeline.decide(event())
    restore()
    pipeline.restart()

    recover(pipeline)
    recover(pipeline)

    assert spent(pipeline) == 900
    assert (outcomes(pipeline.decide(event())), len(llm.requests)) == (["TENANT_BUDGET"], 3)


def test_calls_that_the_backup_had_counted_are_not_charged_again_and_each_day_keeps_its_own(pipeline, llm):
    llm.answers(Say(THANK, usage=(100, 400)))
    pipeline.apply_models(by_the_answer(llm), per_day=0.001)
    held = pipeline.decide(event())  # after two of its three samples
    restore = back_up(pipeline)
    pipeline.pass_time(days=1)
    pipeline.moved_on(*held)
    restore()
    pipeline.restart()

    recover(pipeline)

    assert pipeline.stored("SELECT nano_usd FROM spending ORDER BY day") == [(800_000,), (400_000,)]


def test_a_call_of_which_no_record_tells_is_noticed_and_charged_in_full(pipeline, llm):
    llm.answers(Say(THANK, usage=(100, 300)))
    pipeline.apply_models(by_the_answer(llm), per_day=0.0007, judgment=ONE)
    pipeline.stages.remove("proposer")
    pipeline.restart()
    pipeline.commit("proposer", pipeline.handle("proposer", flows := pipeline.proposed(event())))
    restore = back_up(pipeline)
    (worker,) = pipeline.app.service(Stage.PROPOSER).workers
    lease = pipeline.app.journal.lease(worker.queue, {"acme": 1})
    (consult,) = worker.prepare([each.flow() for each in lease.messages()], lease.owner).values()
    pipeline.call(consult)  # it gets its answer, and dies
    pipeline.call(worker.close)
    restore()
    pipeline.stages = list(Stage)
    pipeline.restart()

    with pytest.raises(Unavailable, match="airlock recover"):
        pipeline.submit(claim())
    recover(pipeline)
    recover(pipeline)

    assert outcomes(pipeline.records([flows[0].dfid])) == ["TENANT_BUDGET"]
    assert (spent(pipeline), len(llm.requests)) == (400, 1)


def test_the_other_spellings_of_a_key_come_back(pipeline):
    pipeline.apply()
    restore = back_up(pipeline)
    pipeline.decide(claim(order="007"))
    restore()
    pipeline.restart()
    recover(pipeline)

    assert outcomes(pipeline.decide(claim(order="7"))) == ["EVIDENCE_CONFLICT"]


def test_what_reversals_gave_back_is_given_back_again(pipeline):
    pipeline.apply(actions=UNDOABLE, caps=[DAILY])
    (before,) = pipeline.decide(claim(400, order="before"))
    restore = back_up(pipeline)
    released, repaid = pipeline.decide(claim(300, order="released"), claim(300, order="repaid"))
    reversal_of(pipeline, before)
    reversal_of(pipeline, released, release=True)
    reversal_of(pipeline, repaid, release=True)
    pipeline.decide(claim(100, order="repaid"))
    restore()
    pipeline.restart()
    recover(pipeline)

    sent = claim(1, order="before"), claim(1, order="repaid"), claim(900, order="released"), claim(1)
    later = [pipeline.decide(each)[0] for each in sent]
    assert outcomes(later) == ["APPROVAL_REQUIRED", "ALREADY_DONE", "executed", "CAP_REACHED"]


def test_a_tenant_that_the_backup_lacks_must_be_applied_first(pipeline):
    pipeline.apply()
    restore = back_up(pipeline)
    pipeline.apply("zeta")
    paid = pipeline.decide(sent := claim(), tenant="zeta")
    restore()
    pipeline.restart()

    with pytest.raises(UsageError, match="no contracts for zeta; apply them"):
        recover(pipeline)
    pipeline.apply("zeta")
    recover(pipeline)

    assert pipeline.decide(sent, tenant="zeta") == paid


def test_without_snapshots_a_call_that_was_waiting_to_be_sent_has_an_unknown_outcome(pipeline, api):
    pipeline.apply(actions=running(hook(api)))
    pipeline.stages.remove("executor")
    pipeline.restart()
    pipeline.commit("executor", pipeline.handle("executor", pipeline.granted(claim(id="waiting"))))
    if pipeline.settings.kafka:  # as in a backup from the first release
        pipeline.stop()
        with psycopg.connect(pipeline.settings.database_url) as store:
            store.execute("UPDATE store_state SET has_snapshots = false")
        pipeline.stages = []
        pipeline.restart()
    restore = back_up(pipeline)
    pipeline.decide(event()) if not pipeline.settings.kafka else pipeline.submit(event() | {"type": "other"})
    restore()
    pipeline.stages = ["intake", "router", "proposer", "gate", "executor", "monitor"]
    pipeline.restart()

    assert recover(pipeline).unknown == 1
    assert (outcomes(pipeline.records([dfid("waiting")])), api.requests) == (["OUTCOME_UNKNOWN"], [])


def test_a_record_that_does_not_say_what_it_claimed_still_gets_its_key_back(own_log, monkeypatch):
    own_log.apply()
    restore = back_up(own_log)
    with monkeypatch.context() as first_release:
        first_release.setattr("airlock.domain.record.Claimed", lambda *_: None)
        own_log.decide(claim(order="taken"))
    restore()
    own_log.restart()

    recover(own_log)

    assert outcomes(own_log.decide(claim(order="taken"))) == ["ALREADY_DONE"]


def test_flows_that_were_forgotten_on_purpose_are_no_sign_of_a_restore(pipeline):
    pipeline.apply()
    pipeline.decide(claim())
    pipeline.pass_time(days=31)
    pipeline.chores()
    assert pipeline.stored("SELECT 1 FROM flows") == []

    pipeline.restart()

    assert outcomes(pipeline.decide(claim())) == ["executed"]


@pytest.mark.cluster
def test_events_that_are_read_again_after_a_restore_send_no_webhook_again(cluster, api, airlock):
    cluster.apply(actions=running(hook(api)))
    restore = back_up(cluster)
    cluster.publish("acme.events", [claim(id=f"e{n}") for n in range(30)])
    paid = cluster.records([dfid(f"e{n}") for n in range(30)])
    restore()
    for stage in ("intake", "router", "gate", "executor"):
        topics.rewind(cluster.settings.kafka, cluster.topic(stage))

    cluster.restart()
    wait_until(lambda: "airlock recover" in cluster.app.runner.health.outages.get("executor", ""), "the refusal")
    assert [each.key for each in cluster.read("alerts", 1)] == [b"/"]
    names = ("kafka", "database_url", "clickhouse_url", "topic_prefix")
    airlock.use({name: getattr(cluster.settings, name) for name in names})
    said = airlock("recover").stdout

    assert "Restored 30 decision records: 30 executed." in said
    assert outcomes(cluster.decide(claim())) == ["executed"]
    cluster.until(lambda: cluster.lag("intake", "acme.events") == cluster.lag("executor", "acme.executor") == 0)
    assert (cluster.records([each.dfid for each in paid]), len(api.requests)) == (paid, 31)


@pytest.mark.cluster
def test_a_restore_under_running_services_repeats_no_call_in_flight_and_loses_no_waiting_flow(cluster, api, llm):
    llm.answers(Say(act("thank"), after=5))
    api.answers(Reply(after=5))
    cluster.apply_models({"m": llm.model()}, actions=running(hook(api, concurrency=1)), judgment={"samples": 1})
    cluster.decide(event(text="Thank you"))
    cluster.stop()
    backup = backups.take(cluster.settings.database_url)
    cluster.restart()
    dfids = cluster.submit(claim(), claim(), event())
    wait_until(lambda: api.in_flight and llm.in_flight, "both requests", 30, 0.01)

    backups.restore(backup, cluster.settings.database_url)
    api.answers(Reply())
    llm.answers(act("thank"))
    wait_until(lambda: "airlock recover" in "".join(cluster.app.runner.health.outages.values()), "the refusal")
    recovered = recover(cluster)

    records = cluster.records(dfids)
    assert (sorted(outcomes(records)), recovered.unknown) == (["OUTCOME_UNKNOWN", "executed", "executed"], 1)
    assert sorted(each.json["dfid"] for each in api.requests) == sorted(dfids[:2])


@pytest.mark.cluster
def test_a_claim_that_was_lost_with_its_executor_keeps_its_key_from_a_rival(cluster):
    cluster.apply()
    restore = back_up(cluster)
    granted = cluster.granted(claim(order="same"))
    cluster.handle("executor", granted)  # it acts, and dies
    rival = cluster.submit(claim(order="same"))
    restore()
    cluster.restart()

    recover(cluster)

    records = cluster.records([granted[0].dfid, *rival], lambda record: record.status != "held")
    assert (outcomes(records), len(cluster.crm.refunds())) == (["executed", "ALREADY_DONE"], 1)


@pytest.mark.cluster
@pytest.mark.parametrize("before", [0, 1], ids=["its first claims", "later claims"])
def test_claims_that_were_in_flight_keep_their_credit(cluster, before):
    cluster.apply(monitors=[CREEP], max_unchecked=20)
    with no_evaluations():
        for _ in range(before):
            cluster.decide(claim())
        restore = back_up(cluster)
        cluster.handle("executor", cluster.granted(*(claim() for _ in range(15))))  # it acts, and dies
        restore()
        cluster.restart()

        recover(cluster)
        later = cluster.submit(*(claim() for _ in range(30)))

        settled = """
            SELECT (SELECT count(*) FROM flows WHERE status = 'executed')
                + (SELECT count(*) FROM waiting WHERE behind >= 'credit ' AND behind < 'credit!')
        """
        cluster.until(lambda: cluster.stored(settled) == [(before + 45,)])
        assert len(cluster.crm.refunds()) == 20
    assert outcomes(cluster.records(later, lambda record: record.status != "held")) == ["executed"] * 30


@pytest.mark.cluster
def test_a_claim_that_ended_in_a_hold_after_the_backup_keeps_no_credit(cluster, api):
    api.answers(Reply(status=429, headers={"Retry-After": "900"}))
    cluster.apply(monitors=[CREEP], actions=running(hook(api)))
    restore = back_up(cluster)
    assert outcomes(cluster.decide(claim())) == ["TARGET_UNAVAILABLE"]
    cluster.stop_the_clock()
    restore()
    cluster.restart()

    with patch("airlock.adapters.store.waiting.wake_all"):  # so that it stays held
        recover(cluster)

    assert cluster.stored("SELECT count(*) FROM unchecked") == [(0,)]


@pytest.mark.cluster
def test_a_claim_that_was_never_published_is_published_before_a_successor_acts_on_it(cluster):
    cluster.apply()
    (granted,) = cluster.granted(claim())
    with patch.object(Checkpointer, "_publish_claims", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        cluster.handle("executor", [granted])

    cluster.pass_time(seconds=31)

    assert outcomes(cluster.records([granted.dfid])) == ["executed"]
    assert granted.dfid.encode() in cluster.read("recovery", 1)[0].value


@pytest.mark.cluster
def test_a_flow_that_a_stage_had_read_and_left_no_other_trace_of_is_resumed(cluster):
    cluster.apply()
    restore = back_up(cluster)
    (flow,) = cluster.admitted(event())
    cluster.app.journal.record("router", cluster.handle("router", [flow]))  # it dies before it sends the record
    cluster.publish("acme.router", [encode(flow)])
    wait_until(lambda: cluster.lag("router", "acme.router") == 0, "its successor to pass the copy over")
    restore()
    cluster.restart()

    assert recover(cluster).resumed == 1
    assert outcomes(cluster.records([flow.dfid])) == ["UNROUTED"]


@pytest.mark.cluster
@pytest.mark.parametrize(("was_reset", "state"), [(False, "open"), (True, "closed")])
def test_a_trip_that_no_decision_followed_is_noticed_and_counts_unless_it_was_reset(cluster, was_reset, state):
    cluster.apply()
    restore = back_up(cluster)
    cluster.trip()
    if was_reset:
        cluster.reset()
    cluster.read("alerts", 1 + was_reset)
    restore()
    cluster.restart()

    with pytest.raises(Unavailable, match="airlock recover"):
        cluster.submit(claim())
    recover(cluster)

    assert cluster.breaker().state == state
    assert outcomes(cluster.decide(claim())) == ["executed" if was_reset else "BREAKER_OPEN"]


@pytest.mark.cluster
def test_running_services_drop_the_revisions_that_a_restore_has_undone(cluster):
    cluster.apply()
    cluster.stop()
    backup = backups.take(cluster.settings.database_url)
    cluster.restart()
    for at_most in (9_000, 8_000):
        cluster.apply(caps=[DAILY | {"at_most": at_most}])
    cluster.decide(claim(100))
    backups.restore(backup, cluster.settings.database_url)
    wait_until(lambda: "airlock recover" in "".join(cluster.app.runner.health.outages.values()), "the refusal")

    cluster.apply(caps=[DAILY | {"at_most": 200}])
    recover(cluster)

    assert outcomes(cluster.decide(claim(150))) == ["CAP_REACHED"]


@pytest.mark.cluster
def test_an_event_that_waited_for_a_fix_to_intake_comes_back(cluster):
    cluster.apply()
    restore = back_up(cluster)
    with bug(intake, "arrive"):
        cluster.publish("acme.events", [claim(id="cursed")])
        cluster.read("alerts", 1)
        wait_until(lambda: cluster.lag("intake", "acme.events") == 0, "the offset")
        restore()
    cluster.restart()

    with pytest.raises(Unavailable, match="airlock recover"):
        cluster.submit(claim())
    recover(cluster)

    assert outcomes(cluster.records([dfid("cursed")])) == ["executed"]


@pytest.mark.cluster
def test_history_that_has_expired_is_refused_unless_the_gap_is_accepted(cluster):
    topics.create(cluster.settings.kafka, [cluster.topic("acme.decisions")], 1, {"retention.ms": "60000"})
    cluster.apply()
    restore = back_up(cluster)
    cluster.decide(claim(), claim())
    restore()
    topics.expire(cluster.settings.kafka, cluster.topic("acme.decisions"), before=1)
    cluster.restart()

    with pytest.raises(AirlockError, match=r"acme\.decisions may no longer have all"):
        recover(cluster)
    assert cluster.call(cluster.app.recover, despite_gaps=True).records == {"executed": 1}


@pytest.mark.cluster
def test_a_workflow_whose_step_waits_for_a_person_goes_on_and_acts_once(cluster):
    RETURNS.apply(cluster)
    restore = back_up(cluster)
    parents = cluster.decide(SOUND, DEAR)
    cluster.records([each.dfid for each in parents], lambda record: record.status == "executed" or cluster.waiting())
    restore()
    cluster.restart()

    recover(cluster)
    (step,) = cluster.waiting()
    cluster.answer(step, "approve")

    done = cluster.records([each.dfid for each in parents], lambda record: record.status != "held")
    assert (outcomes(done), effects(cluster)) == (["executed"] * 2, (2, 2, 0))


def test_without_snapshots_a_flow_that_was_held_after_its_call_is_not_sent_again(own_log, api):
    own_log.apply(actions=running(hook(api)), caps=[DAILY])
    restore = back_up(own_log)
    with bug(sender, "conclude"):
        held = own_log.decide(claim(300, id="cursed"))
        restore()
    own_log.restart()

    recover(own_log)

    assert (outcomes(own_log.moved_on(*held)), len(api.requests)) == (["OUTCOME_UNKNOWN"], 1)
    assert own_log.stored("SELECT total FROM cap_totals") == [("300",)]


def test_without_snapshots_a_child_that_left_no_trace_goes_to_a_person(own_log):
    test_children.apply(own_log)
    restore = back_up(own_log)
    own_log.submit(sent := event(cents=999, lines=[{"order": "a", "cents": 100}]))
    restore()
    own_log.restart()

    recover(own_log)

    assert outcomes(own_log.records(list(own_log.decide(sent)[0].children))) == ["OUTCOME_UNKNOWN"]


def test_a_recovery_that_is_cut_short_ends_the_same_when_it_is_run_again(own_log):
    own_log.apply()
    restore = back_up(own_log)
    own_log.trip()
    own_log.decide(claim())
    restore()
    own_log.restart()
    with patch("airlock.operations.recovery.reopen", side_effect=RuntimeError), pytest.raises(RuntimeError):
        recover(own_log)
    with pytest.raises(Unavailable):
        own_log.submit(claim())

    assert (recover(own_log).breakers, own_log.breaker().held) == (["acme/support"], 1)


def test_a_sqlite_store_that_is_older_than_its_log_stops_until_it_is_recovered(sqlite, api):
    sqlite.apply(actions=running(hook(api)))
    restore = back_up(sqlite)
    paid = sqlite.decide(sent := claim())
    restore()
    sqlite.restart()

    with pytest.raises(Unavailable, match="airlock recover"):
        sqlite.submit(sent)
    recover(sqlite)

    assert (sqlite.decide(sent), len(api.requests), sqlite.alerts()) == (paid, 1, ["store.stale"])


def test_a_sqlite_store_that_is_restored_under_a_running_process_stops_it(embedded):
    embedded.apply()
    with closing(sqlite3.connect(embedded.settings.state / "store.db")) as store, closing(sqlite3.connect("")) as copy:
        store.backup(copy)
        embedded.decide(sent := claim())
        copy.backup(store)

    with pytest.raises(Unavailable, match="airlock recover"):
        embedded.submit(sent)


@pytest.mark.parametrize(("was_reset", "outcome"), [(False, "BREAKER_OPEN"), (True, "executed")])
def test_without_kafka_a_trip_that_held_no_flow_outlasts_a_restore_unless_it_was_reset(sqlite, was_reset, outcome):
    sqlite.apply()
    restore = back_up(sqlite)
    sqlite.trip()
    if was_reset:
        sqlite.reset()
    restore()
    sqlite.restart()

    with pytest.raises(Unavailable, match="airlock recover"):
        sqlite.submit(claim())

    assert recover(sqlite).breakers == ([] if was_reset else ["acme/support"])
    assert outcomes(sqlite.decide(claim())) == [outcome]


def test_an_agent_that_was_added_and_stopped_after_the_backup_is_still_stopped_when_it_is_applied_again(pipeline):
    pipeline.apply()
    restore = back_up(pipeline)
    pipeline.apply(name="later")
    pipeline.trip("later")
    pipeline.until(lambda: not pipeline.stored("SELECT 1 FROM waiting WHERE queue = 'outbox'"))
    restore()
    pipeline.restart()

    assert recover(pipeline).breakers == ["acme/later"]
    pipeline.apply(name="later")

    assert outcomes(pipeline.decide(claim())) == ["BREAKER_OPEN"]


def test_without_kafka_accepted_events_that_had_no_record_yet_come_back(sqlite, llm, api):
    llm.answers(THANK)
    sqlite.apply_models(by_the_answer(llm), judgment=ONE, actions=running(hook(api)))
    restore = back_up(sqlite)
    accepted = sqlite.submit(event(), claim())  # one waits for a model, and one to be sent
    restore()
    sqlite.restart()

    with pytest.raises(Unavailable, match="airlock recover"):
        sqlite.submit(claim())
    recover(sqlite)

    assert (outcomes(sqlite.records(accepted)), api.requests) == (["executed", "OUTCOME_UNKNOWN"], [])


@pytest.mark.parametrize("by", ["erasure", "retention"])
def test_a_snapshot_in_the_log_goes_with_its_flows_records(embedded, llm, by):
    llm.answers(THANK)
    embedded.apply_models(by_the_answer(llm), judgment=ONE)
    embedded.decide(event(text="A private matter"))
    copies = "SELECT count() FROM published WHERE body LIKE '%private%'"
    assert embedded.app.log.query(copies) == [(1,)]

    if by == "erasure":
        embedded.ask(erase, "acme", Erasure(field="text", value="A private matter", by="ops", reason="Asked."))
    else:
        embedded.apply(settings={"retention": {"log": "2d"}})
        embedded.pass_time(days=4)
        embedded.chores()

    assert embedded.app.log.query(copies) == [(0,)]


def test_sqlite_stores_that_share_a_log_do_not_take_each_others_records_for_a_restore(embedded, tmp_path):
    embedded.apply()
    embedded.decide(claim())
    embedded.trip()

    embedded.configure(database_url=f"sqlite:///{tmp_path}/another.db")
    embedded.apply()

    assert outcomes(embedded.decide(claim())) == ["executed"]
    embedded.configure(database_url=None)
    assert outcomes(embedded.decide(claim())) == ["BREAKER_OPEN"]


def test_a_group_that_was_stopped_after_the_backup_is_stopped_again(sqlite):
    greedy = {"name": "greedy", "sum": "cents", "by": "event.customer", "above": 900, "window": "1h"}
    sqlite.apply(monitors=[greedy | {"then": "trip_group"}])
    sqlite.decide(claim(100))
    restore = back_up(sqlite)
    sqlite.decide(claim(900))

    restore()
    sqlite.restart()
    recover(sqlite)

    assert outcomes(sqlite.decide(claim(), claim(customer="c2"))) == ["BREAKER_OPEN", "executed"]


@pytest.mark.parametrize(("has_overflowed", "left_open"), [(True, 0), (False, 2)])
def test_the_reset_of_an_agent_frees_the_same_groups_after_a_restore(sqlite, monkeypatch, has_overflowed, left_open):
    monkeypatch.setattr("airlock.pipeline.monitor.trips.MOST_OPEN_GROUPS", 2)
    greedy = {"name": "greedy", "sum": "cents", "by": "event.customer", "above": 900, "window": "1h"}
    sqlite.apply(facts=None, evidence=None, monitors=[greedy | {"then": "trip_group"}])
    sqlite.decide(claim(1000, customer="before"))
    restore = back_up(sqlite)
    sqlite.decide(claim(1000, customer="after"))
    sqlite.decide(claim(1000, customer="one too many")) if has_overflowed else sqlite.trip()

    restore()
    sqlite.restart()
    recover(sqlite)
    assert (sqlite.breaker().state, len(sqlite.breaker().groups)) == ("open", 2)

    sqlite.reset()
    assert len(sqlite.breaker().groups) == left_open


def test_dead_letters_that_were_dropped_or_redriven_do_not_come_back(embedded):
    embedded.apply()
    events = [claim(cents) | {"type": "complaint"} for cents in (100, 200, 300)]
    dropped, redriven, left = embedded.decide(*events)
    embedded.apply(handles=["complaint"])
    restore = back_up(embedded)
    embedded.ask(drop, "acme", Drop(by="ops", dfids=[dropped.dfid]))
    embedded.ask(redrive, "acme", Redrive(by="ops", dfids=[redriven.dfid]))
    embedded.decide(events[1])
    restore()

    embedded.restart()
    recover(embedded)
    embedded.restart()

    assert embedded.ask(list_dead, "acme").records == [left]
    assert outcomes(embedded.decide(*events[:2])) == ["skipped", "executed"]
    assert [cents for _, cents in embedded.crm.refunds()] == [200]

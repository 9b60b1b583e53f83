"""Events with one key take effect in the order of their arrival."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from airlock.adapters.store import credit, restoring
from airlock.adapters.store.waiting import flows_of
from airlock.domain.clock import to_micros
from airlock.domain.identity import dfid_of, digest
from airlock.domain.message import Channel, Message
from airlock.domain.selection import Selection
from airlock.domain.snapshot import Snapshot
from airlock.domain.status import Stage
from airlock.domain.steps import Queue
from airlock.operations.bulk import BulkRequest, in_bulk
from airlock.operations.events import submit
from airlock.pipeline.intake import stage as intake
from tests.support.actions import desk, hook, running
from tests.support.bugs import bug
from tests.support.pipeline import outcomes
from tests.support.scripted import Say, act
from tests.support.server import Reply
from tests.support.shop import AGENT, CREEP, REFUND, as_bytes, claim, event, write_tenant
from tests.testbed.waiting import wait_until

SET = {
    "database": "crm",
    "sql": "INSERT INTO written (k, cents) VALUES (:k, :cents)",
    "with": {"k": "event.text", "cents": "params.cents"},
}


def update(key, cents, **data):
    return claim(cents, text=key, **data) | {"partitionkey": key}


def writing(pipeline, run=SET, **changes):
    serial = "INTEGER PRIMARY KEY" if pipeline.crm.url.startswith("sqlite") else "serial"
    pipeline.crm.run(f"CREATE TABLE IF NOT EXISTS written (n {serial}, k TEXT, cents INTEGER)")
    pipeline.apply(**{"actions": running(run), "evidence": None} | changes)


def by_key(pairs):
    found = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found


def written(pipeline):
    return by_key(pipeline.crm.run("SELECT k, cents FROM written ORDER BY n"))


def called(api):
    return by_key((each.json["event"]["text"], each.json["params"]["cents"]) for each in api.requests)


def executed(pipeline, dfids):
    return pipeline.records(dfids, lambda record: record.status == "executed")


def calling_for(bench, api, cents):
    """Updates of these amounts go to a webhook, and the others to SQL."""
    actions = running(hook(api)) | {"write": REFUND | {"run": SET}}
    rules = [
        {"name": name, "when": when, "action": name, "params": {"cents": "event.cents"}}
        for name, when in (("refund", f"event.cents == {cents}"), ("write", "true"))
    ]
    writing(bench, actions=actions, rules=rules)


def due_within(bench, seconds):
    until = to_micros(bench.now() + timedelta(seconds=seconds))
    rows = bench.stored(f"SELECT dfid FROM waiting WHERE behind IS NOT NULL AND due_at <= {until} ORDER BY due_at, id")
    return [dfid for (dfid,) in rows]


def to_the_executor(bench, *flows):
    bench.commit("executor", bench.handle("executor", flows))


def test_updates_with_one_kafka_key_are_written_in_order(cluster):
    writing(cluster)
    sent = [claim(n, text=f"k{key}") for n in range(1, 11) for key in range(100)]

    cluster.publish("acme.events", sent, keys=[each["data"]["text"].encode() for each in sent])

    executed(cluster, [dfid_of("acme", "message", "", each["id"]) for each in sent])
    assert written(cluster) == {f"k{key}": list(range(1, 11)) for key in range(100)}
    assert cluster.stored("SELECT * FROM order_keys") == []


def test_calls_of_one_key_never_overlap_and_other_keys_run_meanwhile(pipeline, api):
    api.answers(Reply(after=0.1))
    writing(pipeline, hook(api))

    records = executed(pipeline, pipeline.submit(*(update(f"k{key}", n) for n in range(1, 6) for key in range(8))))

    assert called(api) == {f"k{key}": [1, 2, 3, 4, 5] for key in range(8)}
    assert 1 < api.most_in_flight <= 8
    assert {record.seq for record in records} == {1}


def test_any_shuffle_of_batches_and_copies_over_two_executors_keeps_the_order(bench):
    writing(bench)
    granted = bench.granted(*(update(f"k{key}", n) for n in range(1, 9) for key in range(5)))
    copies = granted * 2
    random.Random(1).shuffle(copies)

    with ThreadPoolExecutor(2) as executors:
        batches = [copies[start : start + 7] for start in range(0, len(copies), 7)]
        list(executors.map(lambda batch: bench.commit("executor", bench.handle("executor", batch)), batches))

    executed(bench, [flow.dfid for flow in granted])
    assert written(bench) == {f"k{key}": list(range(1, 9)) for key in range(5)}


def test_a_claim_locks_its_flows_in_the_order_of_their_dfids_so_that_copies_cannot_deadlock(bench):
    writing(bench)
    if bench.app.store.is_sqlite:
        pytest.skip("SQLite has one writer, and no locks on rows")
    granted = bench.granted(*(update(f"k{key}", n) for n in (1, 2) for key in range(5)))
    first = min(granted[:5], key=lambda flow: flow.dfid)
    later = [flow for flow in granted if flow.order.key != first.order.key]
    blocked = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"

    with ThreadPoolExecutor(1) as executor, bench.app.store.transaction() as other:
        other.connection.exec_driver_sql(f"SELECT 1 FROM flows WHERE dfid = '{first.dfid}' FOR UPDATE")
        executor.submit(bench.handle, "executor", [first, *later])
        wait_until(lambda: bench.stored(blocked), "the claim", 30)
        free = other.connection.exec_driver_sql("SELECT dfid FROM flows FOR UPDATE SKIP LOCKED").scalars().all()

    assert {flow.dfid for flow in later if flow.dfid > first.dfid} <= set(free)


def test_a_rules_flow_waits_for_an_earlier_one_that_is_at_a_model(pipeline, llm):
    writing(pipeline)
    llm.answers(Say(act("refund", cents=1), after=1))
    pipeline.apply_models({"m": llm.model()}, actions=running(SET), evidence=None)

    executed(pipeline, pipeline.submit(event(text="k", order="a") | {"partitionkey": "k"}, update("k", 2)))

    assert written(pipeline) == {"k": [1, 2]}


def test_a_flow_behind_a_held_one_is_held_and_names_it_and_both_go_on_in_order(pipeline, api):
    api.answers(lambda request: Reply(status=429, headers={"Retry-After": "20"}))
    calling_for(pipeline, api, 1)
    (first,) = pipeline.decide(update("k", 1))

    second, third, other = pipeline.decide(update("k", 2), update("k", 3), update("other", 4))

    assert outcomes([first, second, third, other]) == [
        "TARGET_UNAVAILABLE",
        "ORDER_WAITING",
        "ORDER_WAITING",
        "executed",
    ]
    assert f"behind {first.dfid}" in second.trail[-1].note
    assert f"behind {second.dfid}" in third.detail
    assert written(pipeline) == {"other": [4]}
    api.answers(Reply())
    pipeline.restart()  # which forgets the target's Retry-After
    pipeline.pass_time(seconds=21)
    records = executed(pipeline, [first.dfid, second.dfid, third.dfid])
    assert written(pipeline)["k"] == [2, 3]
    assert records[0].at <= records[1].at


def test_in_a_long_line_only_the_next_flow_looks_again_soon_and_a_head_that_ends_wakes_only_who_can_go_on(bench, api):
    calling_for(bench, api, 4)
    bench.stop_the_clock()
    head, *line = bench.granted(*(update("k", n) for n in range(1, 8)))

    bench.pass_time(seconds=61)
    for flow in line:
        to_the_executor(bench, flow)
        bench.carry()
    assert due_within(bench, 60) == [line[0].dfid]

    to_the_executor(bench, head)
    assert due_within(bench, -60) == [line[0].dfid, line[1].dfid]  # ahead of all that only fell due
    bench.carry()
    assert (written(bench), called(api)) == ({"k": [1, 2, 3, 5, 6, 7]}, {"k": [4]})
    assert {record.seq for record in bench.records([flow.dfid for flow in line])} == {1}  # none was ever held


def test_a_head_that_ends_wakes_nobody_beyond_a_flow_that_has_yet_to_come(bench):
    writing(bench)
    bench.stop_the_clock()
    head, second, third, _, *later = bench.granted(*(update("k", n) for n in range(1, 8)))
    to_the_executor(bench, second, third, *later)

    to_the_executor(bench, head)

    assert due_within(bench, 0) == [second.dfid, third.dfid]


@pytest.mark.parametrize("reason", ["ORDER_WAITING", "BREAKER_OPEN"])
def test_a_long_line_is_held_within_a_minute_of_its_head(bench, api, reason):
    api.answers(Reply(status=429, headers={"Retry-After": "600"}))
    calling_for(bench, api, 1)
    bench.stop_the_clock()
    head, *line = bench.granted(*(update("k", n) for n in range(1, 6)))
    to_the_executor(bench, *line)
    if reason == "BREAKER_OPEN":
        bench.trip()

    assert bench.finish(Stage.EXECUTOR, [head])[0].status == "held"
    bench.pass_time(seconds=60)

    assert outcomes(bench.records([flow.dfid for flow in line])) == [reason] * 4


def test_a_long_line_is_held_when_a_flow_that_had_stopped_becomes_its_head(bench):
    writing(bench, order={"by": "event.text", "wait_for_review": True})
    bench.stop_the_clock()
    (head,) = bench.granted(update("k", 1))
    assert outcomes(bench.decide(update("k", 3000))) == ["APPROVAL_REQUIRED"]
    to_the_executor(bench, *bench.granted(*(update("k", n) for n in range(2, 6))))

    to_the_executor(bench, head)
    for _ in range(2):
        bench.pass_time(seconds=60)
        bench.carry()

    assert bench.stored("SELECT reason FROM flows WHERE status = 'held' OR status IS NULL") == [("ORDER_WAITING",)] * 4


def test_credit_that_returns_wakes_no_more_flows_while_an_executor_has_those_that_it_is_for(bench):
    writing(bench, monitors=[CREEP], max_unchecked=1)
    paid, first, *others = bench.granted(*(update(key, 1) for key in "abcd"))
    to_the_executor(bench, paid, first, *others)
    with bench.app.store.transaction() as transaction:
        credit.settle(transaction, ("acme", "support"), [credit.Logged(paid.dfid, 0)], bench.now(), "keep", None)
    lease = bench.app.journal.lease(Queue.TURN, {"acme": 10})

    with bench.app.store.transaction() as transaction:
        credit.wake(transaction, ["credit acme/support"], bench.now())

    assert ([message.key for message in lease.messages()], due_within(bench, 0)) == ([first.dfid], [])


def test_only_flows_whose_turn_has_come_queue_for_credit(bench):
    writing(bench, monitors=[CREEP], max_unchecked=1)
    paid, _, behind, first, second = bench.granted(*(update(key, 1) for key in ("a", "b", "b", "c", "c")))

    result = bench.handle("executor", [paid, behind, first, second])

    awaited = {step.flow.dfid: step.behind for step in result.steps if step.flow.dfid != paid.dfid}
    account = "credit acme/support"
    assert awaited == {behind.dfid: behind.order.key, first.dfid: account, second.dfid: account}


def test_a_long_line_behind_a_missing_flow_is_stored_at_once_and_not_in_portions_of_credit(embedded):
    writing(embedded, monitors=[CREEP], max_unchecked=5)
    _, *line = embedded.granted(*(update("k", 1) for _ in range(61)))

    assert [step.behind for step in embedded.handle("executor", line).steps] == [line[0].order.key] * 60


def test_an_approval_that_was_overtaken_comes_back_once(bench):
    writing(bench)
    waiting, later = bench.decide(update("k", 3000), update("k", 2))
    assert outcomes([waiting, later]) == ["APPROVAL_REQUIRED", "executed"]

    stale = bench.answer(waiting, "approve")

    assert (stale.reason, written(bench)) == ("STALE_CONTEXT", {"k": [2]})
    assert f"{later.dfid} ran refund" in stale.detail
    assert bench.answer(stale, "approve").status == "executed"
    assert (written(bench), bench.stored("SELECT * FROM order_keys")) == ({"k": [2, 3000]}, [])


def test_an_approval_that_nothing_overtook_runs_at_once(bench):
    writing(bench)
    _, waiting, _, _ = bench.decide(update("k", 1), update("k", 3000), update("k", 4000), update("other", 2))

    assert bench.answer(waiting, "approve").status == "executed"


def test_an_approval_waits_for_the_call_that_is_passing_it(pipeline, api):
    api.answers(Reply(after=1.5))
    writing(pipeline, hook(api))
    (waiting,) = pipeline.decide(update("k", 3000))
    pipeline.submit(update("k", 2))
    passing = pipeline.start(pipeline.app.operations.carry)
    wait_until(lambda: api.requests, "the later call", 30)

    stale = pipeline.answer(waiting, "approve")

    passing.result()
    assert (stale.reason, called(api)) == ("STALE_CONTEXT", {"k": [2]})


@pytest.mark.parametrize(("verdict", "expected"), [("approve", [3000, 2]), ("reject", [2])])
def test_wait_for_review_stops_the_key_until_a_person_answers(bench, verdict, expected):
    writing(bench, order={"by": "event.text", "wait_for_review": True})
    waiting, later = bench.decide(claim(3000, text="k"), claim(2, text="k"))
    assert outcomes([waiting, later]) == ["APPROVAL_REQUIRED", "ORDER_WAITING"]

    bench.answer(waiting, verdict)

    executed(bench, [later.dfid])
    assert written(bench) == {"k": expected}


@pytest.mark.parametrize(("order", "expected"), [(None, [1, 2]), ("none", [2, 1]), ({"by": "event.order"}, [2, 1])])
def test_order_none_gives_it_up_and_by_gives_another_key(bench, order, expected):
    writing(bench, order=order)
    first, second = bench.granted(update("k", 1), update("k", 2))

    for flow in (second, first):
        bench.commit("executor", bench.handle("executor", [flow]))

    executed(bench, [first.dfid, second.dfid])
    assert written(bench) == {"k": expected}


def test_a_claim_that_is_resumed_goes_before_the_flows_behind_it(bench):
    writing(bench)
    first, second, third = bench.granted(update("k", 1), update("k", 2), update("k", 3))
    with patch("airlock.actions.sql.run_all", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        bench.handle("executor", [first, second])
    bench.commit("executor", bench.handle("executor", [third]))
    assert written(bench) == {}

    bench.pass_time(seconds=31)

    executed(bench, [third.dfid])
    assert written(bench) == {"k": [1, 2, 3]}


def test_an_event_whose_request_died_after_it_took_its_place_does_not_stop_its_key(bench):
    writing(bench)
    with patch.object(bench.app.runner, "commit", side_effect=OSError), pytest.raises(OSError):  # noqa: PT011
        bench.ask(submit, "acme", [as_bytes(update("k", 1))])
    later = bench.submit(update("k", 2))

    bench.pass_time(seconds=31)

    executed(bench, later)
    assert written(bench) == {"k": [1, 2]}


def test_a_row_that_a_finished_flow_left_behind_does_not_stop_its_key(bench):
    writing(bench)
    first, second = bench.granted(update("k", 1), update("k", 2))

    bench.finish(Stage.EXECUTOR, [replace(first, order=None)])

    assert outcomes(bench.finish(Stage.EXECUTOR, [second])) == ["executed"]


def test_no_flow_passes_a_call_that_timed_out_until_that_has_had_time_to_land(bench, api):
    api.answers(Reply(after=2), Reply())
    writing(bench, hook(api, timeout="1s"))
    bench.stop_the_clock()

    unknown, behind = bench.decide(update("k", 1)) + bench.decide(update("k", 2))

    assert (outcomes([unknown, behind]), called(api)) == (["OUTCOME_UNKNOWN", "ORDER_WAITING"], {"k": [1]})
    bench.pass_time(seconds=11)
    assert outcomes(bench.moved_on(behind)) == ["executed"]


def test_a_flow_that_has_acted_overtakes_even_while_its_verify_is_held(embedded, api):
    api.answers(Reply(status=503))
    facts = {"seen": {"http": {"connection": "desk", "path": "/seen"}, "stable": True}}
    actions = running(SET) | {"write": REFUND | {"run": SET, "verify": "facts.seen.ok"}}
    rules = [
        {"name": name, "when": when, "action": name, "params": {"cents": "event.cents"}}
        for name, when in (("refund", "event.cents > 2000"), ("write", "true"))
    ]
    writing(embedded, actions=actions, rules=rules, facts=facts, settings=desk(api))
    waiting, later = embedded.decide(update("k", 3000), update("k", 2))

    assert outcomes([later, embedded.answer(waiting, "approve")]) == ["FACTS_UNAVAILABLE", "STALE_CONTEXT"]


def test_a_workflow_whose_step_waits_for_a_person_is_passed_and_told_so_once(bench):
    steps = [
        {"name": "pay", "action": "refund", "params": {"cents": "event.cents"}},
        {"name": "note", "action": "note", "params": {"cents": "event.cents + 1"}},
    ]
    note = {"params": REFUND["params"], "run": SET}
    writing(
        bench,
        actions=running(SET) | {"note": note, "go": {"run": {"workflow": "w"}}},
        rules=[{"name": "all", "when": "true", "action": "go"}],
        workflows={"w": {"steps": steps, "success": "true"}},
    )
    first, second = bench.submit(update("k", 3000), update("k", 2))
    executed(bench, [second])
    (step,) = bench.waiting()

    stale = bench.answer(step, "approve")

    assert (stale.reason, written(bench)) == ("STALE_CONTEXT", {"k": [2, 3]})
    bench.answer(stale, "approve")
    executed(bench, [first])
    assert (written(bench), bench.stored("SELECT * FROM order_keys")) == ({"k": [2, 3, 3000, 3001]}, [])


def test_a_lost_flow_that_stops_its_key_raises_an_alert_and_can_be_given_up(bench):
    writing(bench)
    (lost,) = bench.granted(update("k", 1))
    later = bench.submit(update("k", 2))

    bench.pass_time(minutes=6)

    assert outcomes(bench.records(later)) == ["ORDER_WAITING"]
    assert [(alert.kind, lost.dfid in alert.detail) for alert in bench.sounded()] == [("order.stuck", True)]
    request = BulkRequest(selection=Selection(dfids=[lost.dfid]), by="ops", note="Its topic was deleted.")
    assert bench.ask(in_bulk, "acme", "cancel", request).count == 1
    bench.pass_time(minutes=2)
    executed(bench, later)


def test_a_restore_does_not_forget_that_an_approval_was_overtaken(embedded):
    writing(embedded)
    escalated, _ = embedded.decide(update("k", 3000), update("k", 2))

    with embedded.app.store.transaction() as transaction:
        (flow,) = flows_of(transaction, [escalated.dfid])
        restoring.overwrite(transaction, [Snapshot(flow, embedded.now(), Queue.REVIEW)], embedded.now(), lambda _: 0)

    assert embedded.answer(escalated, "approve").reason == "STALE_CONTEXT"


def test_an_event_that_intake_fails_on_keeps_the_later_ones_of_its_kafka_key_behind_it(embedded):
    def arrive(*events):
        records = [Message(Channel.EVENTS, "acme", digest(e["data"]["text"].encode()), as_bytes(e)) for e in events]
        embedded.call(embedded.app.bus.send, records)

    writing(embedded)
    with bug(intake, "arrive"):
        arrive(claim(1, text="k"), claim(2, text="k", id="cursed"), claim(3, text="k"), claim(9, text="other"))
        arrive(claim(4, text="k"))
        embedded.pass_time(seconds=5)
        embedded.carry()
        arrive(claim(5, text="k"))
        assert written(embedded) == {"k": [1], "other": [9]}

    embedded.pass_time(minutes=2)
    embedded.carry()

    assert (written(embedded)["k"], embedded.alerts()) == ([1, 2, 3, 4, 5], ["stage.failed"])


def test_a_hand_over_keeps_the_order_in_the_agent_that_takes_over(embedded, api):
    api.answers(Reply(after=0.05))
    payer = {key: AGENT[key] for key in ("event", "rules")} | {"actions": running(hook(api))}
    rules = [{"name": "all", "when": "true", "action": "pass"}]
    writing(embedded, actions={"pass": {"run": {"agent": "payer"}}}, rules=rules, files={"payer.yaml": payer})

    embedded.decide(*(update("k", n) for n in range(1, 7)))

    assert (called(api), api.most_in_flight) == ({"k": [1, 2, 3, 4, 5, 6]}, 1)


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
def test_a_files_partitionkey_orders_its_rows(airlock, tmp_path, api, name):
    api.answers(Reply(after=0.05))
    agent = {key: AGENT[key] for key in ("handles", "event", "rules")} | {"actions": running(hook(api))}
    write_tenant(tmp_path / "contracts/acme", {"a.yaml": agent})
    rows = [
        {"id": f"e{n}", "partitionkey": 7, "text": "k", "customer": "c", "order": f"o{n}", "cents": n}
        for n in range(1, 6)
    ]
    csv = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (tmp_path / name).write_text("\n".join(csv if name == "in.csv" else (as_bytes(row).decode() for row in rows)))

    airlock("run", name, "--contracts", "contracts")

    assert (called(api), api.most_in_flight) == ({"k": [1, 2, 3, 4, 5]}, 1)


def test_a_file_that_is_published_straight_to_kafka_keeps_its_partitionkey(cluster, airlock, api):
    api.answers(Reply(after=0.05))
    writing(cluster, hook(api))
    settings = cluster.app.settings
    airlock.use({"kafka": settings.kafka, "topic_prefix": settings.topic_prefix, "tenant": "acme"})

    sent = airlock.json("publish", airlock.write_events([update("k", n) for n in range(1, 7)]))

    executed(cluster, [each["dfid"] for each in sent])
    assert (called(api), api.most_in_flight) == ({"k": [1, 2, 3, 4, 5, 6]}, 1)

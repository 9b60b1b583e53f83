"""A check on a fact still holds when its action lands."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from tests.support.actions import desk, hook, running
from tests.support.pipeline import outcomes
from tests.support.server import Reply
from tests.support.shop import AGENT, REFUND, claim, write_tenant

SPENT = {
    "database": "crm",
    "sql": "SELECT coalesce(sum(cents), 0) AS total FROM refunds WHERE dfid = :customer",
    "with": {"customer": "event.customer"},
}
PAY = REFUND["run"] | {"with": REFUND["run"]["with"] | {"dfid": "event.customer"}}
LIMIT = [{"name": "total", "actions": ["refund"], "require": "facts.spent.total + params.cents <= 1000"}]


def limited(pipeline, run=PAY, spent=SPENT, **changes):
    pipeline.apply(**{"facts": {"spent": spent}, "actions": running(run), "evidence": LIMIT} | changes)


def totals(pipeline):
    return dict(pipeline.crm.run("SELECT dfid, sum(cents) FROM refunds GROUP BY dfid"))


def paying(pipeline, api, reply):
    def pay(request):
        decision = request.json
        pipeline.crm.run(
            f"INSERT INTO refunds VALUES ('{decision['event']['customer']}', '', {decision['params']['cents']})"
        )
        return reply

    api.answers(pay)


def test_webhooks_take_turns_for_one_customer_and_not_between_customers(pipeline, api):
    paying(pipeline, api, Reply(after=0.1))
    limited(pipeline, hook(api))

    records = pipeline.decide(*(claim(250, customer=f"c{n % 3}") for n in range(30)))

    assert totals(pipeline) == {"c0": 1000, "c1": 1000, "c2": 1000}
    assert outcomes(records).count("executed") == 12
    assert 1 < api.most_in_flight <= 3


def test_an_amount_that_a_rule_takes_from_a_fact_is_worked_out_again_when_the_fact_has_changed(bench):
    half_of_the_rest = {"name": "r", "action": "refund", "params": {"cents": "(800 - facts.spent.total) / 2"}}
    limited(bench, rules=[half_of_the_rest], evidence=None)

    records = bench.decide(claim(), claim(), claim())

    assert sorted(record.params["cents"] for record in records) == [100, 200, 400]
    assert totals(bench) == {"c1": 700}


def test_an_http_fact_is_a_total_too(pipeline, api):
    def answer(request):
        paid = sum(each.json["params"]["cents"] for each in api.requests if each.method == "POST")
        return Reply({"total": paid}, after=0.05)

    api.answers(answer)
    limited(
        pipeline, hook(api), {"http": {"connection": "desk", "path": "/spent/{event.customer}"}}, settings=desk(api)
    )

    assert outcomes(pipeline.decide(*(claim(400) for _ in range(8)))).count("executed") == 2


def test_a_value_that_only_narrows_a_total_does_not_split_its_lock(embedded, api):
    paying(embedded, api, Reply(after=0.05))
    others = SPENT | {"sql": SPENT["sql"] + " AND order_id <> :o", "with": SPENT["with"] | {"o": "event.order"}}
    limited(embedded, hook(api), others)

    embedded.decide(*(claim(250) for _ in range(12)))

    assert totals(embedded) == {"c1": 1000}


def test_a_stable_fact_makes_no_flow_wait(embedded, api):
    api.answers(Reply(after=0.3))
    limited(embedded, hook(api), SPENT | {"stable": True})

    embedded.decide(*(claim(250) for _ in range(6)))

    assert api.most_in_flight == 6


def test_two_executors_keep_a_total_by_sql(bench):
    limited(bench)
    granted = bench.granted(*(claim(100) for _ in range(24)))

    with ThreadPoolExecutor(3) as executors:
        batches = [granted[start::6] for start in range(6)]
        list(executors.map(lambda batch: bench.commit("executor", bench.handle("executor", batch)), batches))

    assert outcomes(bench.records([flow.dfid for flow in granted])).count("executed") == 10
    assert totals(bench) == {"c1": 1000}
    assert bench.stored("SELECT * FROM locks WHERE released IS NULL") == []


def test_a_fact_is_read_again_if_another_flow_acted_between_the_read_and_the_claim(bench):
    limited(bench)
    slow, quick = bench.granted(claim(600), claim(600))
    take, others = bench.app.journal.claim, [quick]

    def after_the_other(*arguments):
        if others:
            bench.commit("executor", bench.handle("executor", [others.pop()]))
        return take(*arguments)

    with patch.object(bench.app.journal, "claim", after_the_other):
        records = bench.finish("executor", [slow])

    assert (outcomes(records), totals(bench)) == (["STALE_CONTEXT"], {"c1": 600})


def test_agents_of_one_tenant_share_a_total_and_tenants_do_not(embedded, api):
    paying(embedded, api, Reply(after=0.1))
    spent = SPENT | {
        "sql": "select coalesce(sum(cents), 0) total from refunds where dfid = :c",
        "with": {"c": "event.customer"},
    }
    other = AGENT | {"handles": ["other"], "facts": {"spent": spent}, "actions": running(hook(api)), "evidence": LIMIT}
    limited(embedded, hook(api), files={"other.yaml": other})
    limited(embedded, hook(api), tenant="globex")

    embedded.decide(*(claim(250) | {"type": kind} for kind in ("message", "other") * 5))

    assert totals(embedded) == {"c1": 1000}
    keys = {key for (key,) in embedded.stored("SELECT lock_key FROM locks")}
    embedded.crm.run("DELETE FROM refunds")
    embedded.decide(claim(250), tenant="globex")
    assert len({key for (key,) in embedded.stored("SELECT lock_key FROM locks")} - keys) == len(keys) == 1


def test_a_call_that_timed_out_has_time_to_land_before_the_next_flow_reads(bench, api):
    api.answers(Reply(after=2))
    limited(bench, hook(api, timeout="1s"))
    (unknown,) = bench.decide(claim(600))
    bench.stop_the_clock()

    (behind,) = bench.decide(claim(600))
    assert outcomes([unknown, behind]) == ["OUTCOME_UNKNOWN", "ORDER_WAITING"]
    assert f"behind {unknown.dfid}, which has read facts.spent" in behind.detail
    bench.crm.run("INSERT INTO refunds VALUES ('c1', '', 600)")
    bench.pass_time(seconds=11)

    assert (outcomes(bench.moved_on(behind)), len(api.requests)) == (["FACT_VIOLATION"], 1)


def test_settling_an_unknown_outcome_ends_its_lock(bench, api):
    api.answers(Reply(after=2), Reply())
    limited(bench, hook(api, timeout="1s"))
    bench.stop_the_clock()
    (unknown,) = bench.decide(claim(100))

    bench.answer(unknown, "acted")

    assert bench.stored("SELECT * FROM locks WHERE lingers") == []
    assert outcomes(bench.decide(claim(100))) == ["executed"]


def test_a_dead_executors_lock_lasts_until_its_claim_is_finished(bench):
    limited(bench)
    first, second = bench.granted(claim(600), claim(600))
    with patch("airlock.actions.sql.run_all", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        bench.handle("executor", [first])
    bench.commit("executor", bench.handle("executor", [second]))
    assert totals(bench) == {}

    bench.pass_time(seconds=31)

    assert outcomes(bench.records([first.dfid, second.dfid])) == ["executed", "STALE_CONTEXT"]


def test_check_says_which_facts_make_flows_take_turns(airlock, tmp_path, api):
    everything = {"database": "crm", "sql": "SELECT sum(cents) AS total FROM refunds"}
    facts = AGENT["facts"] | {"spent": SPENT, "all": everything}
    evidence = [*AGENT["evidence"], *LIMIT, {"name": "all", "actions": ["refund"], "require": "facts.all.total < 9"}]
    agent = AGENT | {"facts": facts, "actions": running(hook(api)), "evidence": evidence}
    write_tenant(tmp_path / "c/acme", {"a.yaml": agent, "tenant.yaml": {"databases": {"crm": "sqlite:///x.db"}}})

    said = " ".join(airlock("check", "c").stdout.split())

    assert "Flows of refund with the same event.customer take turns, one at a time: it could change facts.spent" in said
    assert "ALL flows of refund take turns, one at a time: it could change facts.all" in said
    assert "facts.customer." not in said

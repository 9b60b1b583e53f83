"""A hand-over with `wait`: the parent ends when its children have."""

import pytest

from airlock.contract.problems import ContractError
from tests.support import shop
from tests.support.jobs import Jobs

LINE = {"type": "object", "properties": {"cents": {"type": "integer"}, "order": {"type": "string"}}}
FIELDS = shop.AGENT["event"] | {"lines": {"type": "array", "maxItems": 10, "items": LINE}, "due": {"type": "integer"}}
ADDS_UP = "sum(result.results.map(r, r.status == 'executed' ? r.params.cents : 0)) == event.due"


def apply(pipeline, verify=ADDS_UP, wait=True, **keys):
    run = {"agent": "support", "for_each": "event.lines", "wait": wait}
    actions = {"pay": {"run": run} | ({"verify": verify} if verify else {})}
    rules = [{"name": "all", "when": "true", "action": "pay"}]
    invoices = {"handles": ["message"], "event": FIELDS, "actions": actions, "rules": rules} | keys
    pipeline.apply(handles=None, files={"invoices.yaml": invoices})


def invoice(*amounts, **data):
    lines = [shop.claim(cents)["data"] for cents in amounts]
    lines = [{"cents": line["cents"], "order": line["order"]} for line in lines]
    return shop.event(**{"lines": lines, "due": sum(amounts)} | data)


def test_the_parents_verify_gets_its_childrens_counts_and_results_in_order(pipeline):
    apply(pipeline, f"result.counts.executed == result.total && {ADDS_UP}")

    paid, short, empty = pipeline.decide(invoice(100, 200, 300), invoice(100, due=150), invoice())

    assert [(each.status, each.reason, each.seq) for each in (paid, short, empty)] == [
        ("executed", None, 1),
        ("escalated", "VERIFICATION_FAILED", 1),
        ("executed", None, 1),
    ]
    assert [each["params"]["cents"] for each in paid.result["results"]] == [100, 200, 300]
    children = pipeline.records(list(paid.children))
    assert (len(children), max(child.at for child in children) <= paid.at) == (3, True)
    assert pipeline.stored("SELECT count(*) FROM job_tallies") == [(0,)]


def test_a_parent_is_held_while_a_child_waits_for_a_person_and_keeps_its_keys_order(pipeline):
    apply(pipeline, "result.counts.rejected == 1", order={"by": "event.customer"})
    first, second = pipeline.submit(invoice(100, 4_000, 4_001), invoice(300))

    (held,) = pipeline.records([first])
    doubted = pipeline.records(list(held.children))[1:]
    pipeline.answer(doubted[0], "reject")

    assert (held.reason, pipeline.records([first])[0].seq, len(pipeline.crm.refunds())) == ("STEP_WAITING", 1, 1)
    pipeline.answer(doubted[1], "change", action="refund", params={"cents": 50})
    (ended,) = pipeline.moved_on(held)
    assert (ended.status, ended.result["counts"]["executed"]) == ("executed", 2)
    pipeline.records([second], lambda record: record.reason == "VERIFICATION_FAILED")


def test_waiting_parents_give_their_credit_back_and_a_job_waits_for_them(embedded):
    monitors = [{"name": "many", "count": True, "above": 1_000, "window": "1h"}]
    apply(embedded, None, monitors=monitors, max_unchecked=2)
    jobs = Jobs(embedded)

    job = jobs.run("march", [invoice(4_000) for _ in range(4)] + [invoice(100, 200) for _ in range(4)])

    assert (job.state, job.counts, job.reasons) == ("waiting", {"executed": 4, "held": 4}, {"STEP_WAITING": 4})
    assert (job.children, job.sums) == ({"executed": 8, "escalated": 4}, {"support.refund.cents": 1_200})
    for child in embedded.waiting():
        embedded.answer(child, "reject")
    assert (jobs.follow("march").state, jobs.show("march").counts) == ("done", {"executed": 8})


def test_results_that_would_not_fit_a_record_are_unknown(embedded, monkeypatch):
    monkeypatch.setattr("airlock.domain.tally.MAX_RESULTS_BYTES", 200)
    apply(embedded)

    (parent,) = embedded.decide(invoice(100, 200, 300))

    assert (parent.reason, "results" in parent.result) == ("VERIFICATION_FAILED", False)
    assert parent.result["counts"]["executed"] == 3


@pytest.mark.parametrize(
    ("keys", "error"),
    [({"wait": False}, "or waits for its children"), ({"verify": "result.counts.done > 0"}, "unknown field")],
)
def test_a_verify_that_could_never_hold_is_refused_at_load(embedded, keys, error):
    with pytest.raises(ContractError, match=error):
        apply(embedded, **keys)


@pytest.mark.parametrize("verify", [ADDS_UP, None])
def test_a_parent_whose_children_were_all_cancelled_is_cancelled_too_and_frees_its_key(embedded, verify):
    run = {"agent": "support", "for_each": "event.lines", "wait": True}
    pay = {"run": run, "once_per": "event.due"} | ({"verify": verify} if verify else {})
    apply(embedded, actions={"pay": pay}, monitors=[{"name": "many", "count": True, "above": 99, "window": "1h"}])
    jobs = Jobs(embedded)
    jobs.run("march", [invoice(4_000, due=100), invoice(200, 4_000)])

    jobs.cancel("march")

    jobs.follow("march")
    assert jobs.outcomes("march") == ["CANCELLED", "VERIFICATION_FAILED" if verify else "executed"]
    assert embedded.decide(invoice(100))[0].status == "executed"

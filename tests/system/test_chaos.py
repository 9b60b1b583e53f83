"""A short run of `make chaos`, and the checker itself."""

from collections import Counter

import pytest

from tests.chaos.checker import Evidence, Logged, violations
from tests.chaos.job_checker import JobEvidence, JobRow, job_violations
from tests.chaos.run import run
from tests.conftest import missing
from tests.testbed import Missing

DONE = Logged("t", "e", 1, "executed", "", 1)


@pytest.mark.cluster
@pytest.mark.long
@pytest.mark.timeout(2400)
def test_each_event_has_one_outcome_and_at_most_one_effect_whatever_fails(tmp_path):
    try:
        evidence = run(tmp_path, 2_000, tenants=4, seed=0, is_short=True)
    except Missing as error:
        missing(error)

    assert list(violations(evidence)) == []
    assert (list(evidence.trips), evidence.effects.total() > 1_500) == (["t3"], True)
    assert max(evidence.leads.values()) > 0
    assert [job.shown["state"] for job in evidence.jobs] == ["done", "done", "cancelled", "done"]


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, []),
        ({"effects": Counter(e=2)}, ["an effect twice"]),
        ({"effects": Counter()}, ["executed, with no effect"]),
        ({"logged": []}, ["no outcome"]),
        ({"logged": [DONE, DONE._replace(seq=2)]}, ["more than one outcome"]),
        (
            {"logged": [DONE._replace(status="escalated", reason="EXECUTION_FAILED")]},
            ["a sound event that ended as EXECUTION_FAILED", "an effect that its record denies"],
        ),
        ({"logged": [DONE._replace(last_look=0)]}, ["executed, with no last look"]),
        ({"logged": [DONE._replace(last_look=3)]}, ["an effect after a trip"]),
        ({"last_claims": {"t": 3}}, ["a claim after a trip"]),
        ({"last_claims": {}}, ["no claim was seen"]),
        ({"invalid": {"bad"}}, ["an invalid event that is not one dead letter"]),
        ({"leads": {"t": 501}}, ["more than max_unchecked effects ahead of the monitor"]),
        ({"drifted": {"e": "t"}, "max_unchecked": 0}, ["more than max_unchecked effects after the threshold"]),
        (
            {"miscounts": [("march", {"executed": 2}, {"executed": 1})]},
            ["counts that are not those of the job's flows"],
        ),
        ({"trips": {}}, ["a trip without drift, or drift without a trip"]),
    ],
)
def test_the_checker_finds_each_kind_of_violation(change, found):
    sound = Evidence({"e"}, [DONE], Counter(e=1), {"t": 2}, {"t": 1.5}, {"t"})

    assert [what for what, _ in violations(sound._replace(**change))] == found


def evidence_of(executed, others=(), **more):
    """The effects landed in the order of `executed`."""
    logged = [*(DONE._replace(event=each) for each in executed), *others]
    landed = {each: (at, "SQL") for at, each in enumerate(executed)}
    return Evidence({row.event for row in logged}, logged, Counter(executed), {}, {}, set(), landed=landed, **more)


@pytest.mark.parametrize(("executed", "found"), [("abc", []), ("cab", []), ("bac", ["b before a"])])
def test_the_checker_demands_order_within_a_key_only(executed, found):
    assert [which for _, which in violations(evidence_of(executed, keys=["ab", "c"]))] == found


@pytest.mark.parametrize(
    ("paid", "found"),
    [
        ("abc", []),
        ("abcd", ["a total over its limit, by SQL"]),
        ("ab", ["a sound event that ended as FACT_VIOLATION"]),
    ],
)
def test_the_checker_demands_that_an_account_pays_up_to_its_limit_and_no_more(paid, found):
    refused = DONE._replace(event="z", status="escalated", reason="FACT_VIOLATION")
    evidence = evidence_of(paid, [refused], accounts=dict.fromkeys(paid + "z", "account"))

    assert [what for what, _ in violations(evidence)] == found


SHOWN = {"name": "march", "state": "done", "ended_at": "now", "total": 1, "pending": 0, "counts": {"executed": 1}}
SHOWN |= {"reasons": {}, "sums": {"a.pay.cents": "5"}, "cost_usd": 0}


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, []),
        ({"effects": {"march-1": 2}, "done_events": [2]}, ["with 2 effects", "a count that is not the targets'"]),
        ({"rows": [JobRow("march-1", {"id": "e", "data": {}}, is_wrong=True)]}, ["a wrong row that ended as executed"]),
        ({"paid": 6}, ["a sum that is not the target's"]),
        ({"shown": SHOWN | {"ended_at": None}}, ["did not end"]),
        ({"shown": SHOWN | {"counts": {"dead": 1}}}, ["counts that are not the log's", "not the targets'"]),
        ({"shown": SHOWN | {"reasons": {"UNROUTED": 1}}}, ["reasons that are not the log's"]),
        ({"shown": SHOWN | {"cost_usd": 0.01}}, ["a cost that is not the log's"]),
        ({"results": []}, ["results that are not"]),
        ({"looks": [SHOWN | {"pending": -1, "counts": {"executed": 2}}]}, ["do not add up"]),
        ({"claims": []}, ["no claim"]),
        ({"claims": [1, 3]}, ["a claim after a pause"]),
        ({"done_alerts": 2}, ["job.done"]),
        ({"done_events": []}, ["job.done"]),
        ({"is_cancelled": True}, ["did not end", "skipped nothing", "job.done"]),
    ],
)
def test_the_checker_finds_each_kind_of_violation_by_a_job(change, found):
    rows, results = [JobRow("march-1", {"id": "e", "data": {}})], [{"row": 1, "input": {}, "status": "executed"}]
    sound = JobEvidence(rows, SHOWN, results, [DONE], {"march-1": 1}, 5, [], [1, 5], (2, 4), False, 1, [1])

    reported = [what for what, _ in job_violations(sound._replace(**change))]

    assert all(part in what for part, what in zip(found, reported, strict=True)), reported

"""`share: wrong`: the monitor of the error that spot checks imply."""

from datetime import timedelta
from unittest.mock import AsyncMock

import pytest

from airlock.adapters.decision_log.automatic import AutomaticDecisions
from airlock.domain.selection import Selection
from airlock.learning.review_statistics import agent_error
from airlock.operations.breakers import list_curves
from airlock.operations.bulk_reversal import ReversalRequest, reverse_in_bulk
from airlock.operations.review.history import list_statistics
from airlock.operations.review.queue import list_spot_checks
from tests.support.pipeline import outcomes
from tests.support.shop import CREEP, UNDOABLE, claim, event

ERRORS = {"name": "errors", "share": "wrong", "above": 0.3, "window": "1h", "min_decisions": 3}
ALL_DRAWN = {"reviews": {"spot_checks": 1}}


def watch(pipeline, *others, mode="live", **keys):
    pipeline.apply(settings=ALL_DRAWN, actions=UNDOABLE, mode=mode, monitors=[ERRORS | keys, *others])


def offered(pipeline):
    return pipeline.ask(list_spot_checks, "acme")


def checked(pipeline, *events):
    """Their records, once all are on offer."""
    records = pipeline.decide(*events)
    pipeline.until(lambda: {record.dfid for record in records} <= {record.dfid for record in offered(pipeline)})
    return records


def mark(pipeline, *, wrong=(), right=()):
    for record in right:
        pipeline.look_back(record, "right")
    for record in wrong:
        pipeline.look_back(record, "wrong", action="unrouted")


def seen(pipeline):
    breaker = pipeline.breaker()
    return breaker.state, breaker.observations["errors"].value, breaker.observations["errors"].decisions


def claims(number, **data):
    return [claim(**data) for _ in range(number)]


def test_a_verdict_alone_trips_the_agent_and_the_trip_says_who_erred(pipeline):
    watch(pipeline)
    *refunds, thanks = checked(pipeline, *claims(9), event(text="thank you"))

    mark(pipeline, right=[refunds[0], thanks], wrong=[refunds[1]])

    breaker = pipeline.until(lambda: (found := pipeline.breaker()).split and found)
    assert (breaker.state, breaker.value, breaker.decisions) == ("open", 0.45, 3)
    assert "the error rate at 0.45, above 0.3, over 3 spot checks within 1h. Its 95% interval is 0.0" in breaker.detail
    assert [(p.decider, p.value, p.decisions) for p in breaker.split] == [("rule claim", 0.5, 2), ("rule praise", 0, 1)]
    assert breaker.sample_dfids == (refunds[1].dfid,)
    assert outcomes(pipeline.decide(claim())) == ["BREAKER_OPEN"]


def test_a_small_rule_that_errs_weighs_little_in_the_monitor_and_in_the_statistics(embedded):
    watch(embedded)
    records = checked(embedded, *claims(12), *(event(text="thank you") for _ in range(3)))

    mark(embedded, right=records[:2], wrong=records[12:])

    assert seen(embedded) == ("closed", 0.2, 5)
    since, app = embedded.now() - timedelta(hours=1), embedded.app
    (agent,) = embedded.ask(list_statistics, "acme", since).agents
    assert (agent.decisions, agent.spot_checks, agent.wrong, agent.error_rate) == (15, 5, 3, 0.2)
    assert agent == agent_error(app.store, app.log, app.contract_cache.tenant("acme"), "support", since, embedded.now())
    assert embedded.metric("airlock_monitor_value", tenant="acme", agent="support", monitor="errors") == 0.2
    assert embedded.ask(list_curves, "acme")["support"][0].points[-1][1] == 0.2


def test_errors_that_people_volunteer_count_only_as_the_checks_around_them_are_answered(bench):
    watch(bench, above=0.6)
    records = sorted(bench.decide(*claims(8)), key=lambda record: (record.at, record.dfid))
    mark(bench, wrong=records[1::2])

    assert offered(bench) == records[::2]
    assert seen(bench) == ("closed", None, 0)

    mark(bench, right=records[::2])
    assert seen(bench) == ("closed", 0.5, 8)


def test_a_reversal_answers_a_check_as_wrong_and_the_last_word_counts(embedded):
    watch(embedded, min_decisions=10)
    first, second = checked(embedded, *claims(2))

    assert embedded.look_back(first, "reverse").occasion == "spot check"
    assert (offered(embedded), seen(embedded)[1:]) == ([second], (1, 1))

    mark(embedded, right=[first, second])
    assert seen(embedded)[1:] == (0, 2)

    mark(embedded, wrong=[second])
    assert seen(embedded)[1:] == (0.5, 2)


def test_a_bulk_reversal_does_not_go_ahead_of_the_checks_that_nobody_has_answered(embedded):
    watch(embedded)
    (first,), rest = checked(embedded, claim()), checked(embedded, *claims(3))

    selection = Selection(dfids=[record.dfid for record in rest])
    embedded.ask(reverse_in_bulk, "acme", ReversalRequest(selection=selection, by="ops"))
    embedded.carry()
    assert seen(embedded) == ("closed", None, 0)

    mark(embedded, right=[first])
    assert seen(embedded) == ("open", 0.75, 4)


def test_the_window_is_of_answers_so_a_late_check_counts_until_its_draw_lapses(embedded):
    watch(embedded, mode="shadow")
    records = checked(embedded, *claims(4))

    embedded.pass_time(days=3)
    mark(embedded, wrong=records[:2])
    assert seen(embedded) == ("closed", 1, 2)

    embedded.pass_time(hours=2)
    mark(embedded, right=records[2:3])
    assert seen(embedded) == ("closed", 0, 1)

    embedded.pass_time(days=4)
    assert (embedded.look_back(records[3], "right").occasion, offered(embedded)) == ("hindsight", [])


def test_after_a_reset_no_check_of_an_earlier_decision_counts(embedded):
    watch(embedded, min_decisions=1)
    first, second = checked(embedded, *claims(2))
    mark(embedded, wrong=[first])
    assert seen(embedded) == ("open", 1, 1)

    embedded.reset()
    embedded.carry()
    assert seen(embedded) == ("closed", None, 0)
    mark(embedded, wrong=[second])
    assert seen(embedded) == ("closed", None, 0)

    mark(embedded, wrong=checked(embedded, claim()))
    assert seen(embedded) == ("open", 1, 1)


def test_a_new_monitor_judges_the_checks_from_before_it_by_its_actions_and_groups(embedded, monkeypatch):
    monkeypatch.setattr("airlock.pipeline.monitor.evaluation._MARKED_AT_ONCE", 3)
    monkeypatch.setattr("airlock.adapters.decision_log.decisions._LIST_BYTES", 40)
    embedded.apply(settings=ALL_DRAWN)
    records = checked(embedded, *claims(2, customer="c2"), event(text="thank you"), *claims(2))
    mark(embedded, wrong=records[:3], right=records[3:])

    watch(embedded, actions=["refund"], by="event.customer", then="trip_group", min_decisions=2)
    embedded.carry()

    (group,) = embedded.breaker().groups
    assert (group.group, group.value, group.decisions) == ({"event.customer": "c2"}, 1, 2)
    assert outcomes(embedded.decide(claim(), claim(customer="c2"))) == ["executed", "BREAKER_OPEN"]

    embedded.reset(group="c2")
    mark(embedded, right=checked(embedded, claim()))
    assert (embedded.breaker().groups, seen(embedded)) == ([], ("closed", 0, 3))


def test_a_warning_clears_once_its_checks_have_left_the_window(embedded):
    watch(embedded, then="warn", min_decisions=1)
    mark(embedded, wrong=checked(embedded, *claims(2)))
    assert (embedded.alerts(), embedded.breaker().state) == (["monitor.warned"], "closed")

    embedded.pass_time(hours=2)
    embedded.carry()
    assert embedded.alerts() == ["monitor.warned", "monitor.cleared"]


@pytest.mark.parametrize("others", [[], [CREEP]])
def test_traffic_waits_for_no_verdict_and_does_not_have_the_checks_weighed_again(embedded, monkeypatch, others):
    monkeypatch.setattr("airlock.pipeline.monitor.error_readings._REUSED_FOR", timedelta(hours=1))
    watch(embedded, *others)
    mark(embedded, right=checked(embedded, claim()))
    monkeypatch.delattr(AutomaticDecisions, "locate")

    assert outcomes(embedded.decide(*claims(45))) == ["executed"] * 45
    assert (embedded.errors(), seen(embedded)) == (0, ("closed", 0, 1))
    assert (embedded.breaker().credit is not None) == bool(others)


def test_a_verdict_that_waited_longer_than_the_window_for_its_evaluation_still_trips(embedded, monkeypatch):
    watch(embedded)
    records = checked(embedded, *claims(3))
    with monkeypatch.context() as patched:
        patched.setattr("airlock.operations.review.post_review.after_spot_checks", AsyncMock())
        mark(embedded, wrong=records)
    assert embedded.breaker().state == "closed"

    embedded.pass_time(hours=2)
    embedded.carry()
    assert seen(embedded) == ("open", 1, 3)

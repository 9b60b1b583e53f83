"""The log, on the embedded engine and over HTTP."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from airlock.flow.flow import Event, Flow, Proposal
from airlock.flow.message import encode
from airlock.flow.record import record_of
from airlock.flow.status import Decider, Status
from airlock.log import connection, migrate
from airlock.log.decisions import COLUMNS, DecisionLog

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.fixture(params=["embedded", "server"])
def log(request, tmp_path):
    if request.param == "embedded":
        log = DecisionLog(lambda: connection.embedded(tmp_path))
    else:
        url = request.getfixturevalue("clickhouse_server").new_database()
        log = DecisionLog(lambda: connection.server(url))
    migrate.migrate(log.open())
    yield log
    log.close()


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "TZ", "Pacific/Kiritimati")
        time.tzset()
        yield
    time.tzset()


def entry(number, value, *, seq=1, at=NOON, status=Status.EXECUTED, tenant="acme", param="pct"):
    proposal = Proposal("give", {param: value}, Decider.RULE, at, "r")
    flow = Flow(1, f"{number:032x}", tenant, "a", 1, Event("e", "m", {}, "0" * 32), seq=seq, proposal=proposal)
    record = record_of(replace(flow, status=status), at, "Why.")
    return record, encode(record)


def test_the_migrated_table_is_the_declared_one(log):
    migrate.migrate(log.open())

    assert {row[0]: row[1] for row in log.open().query("DESCRIBE TABLE decisions").result_rows} == COLUMNS


def test_a_redelivered_record_is_counted_once(log):
    log.append([entry(1, 10), entry(2, 40)])
    log.append([entry(2, 40)])

    assert log.average("acme", "a", ["give"], "pct", NOON) == (25, 2)
    assert len(log.history(f"{2:032x}", None)) == 1


@pytest.mark.usefixtures("far_from_utc")
def test_an_average_counts_only_its_own_tenants_executed_decisions_within_the_window(log):
    before = NOON - timedelta(microseconds=1)
    log.append([entry(1, 10), entry(2, 99, at=before), entry(3, 99, status=Status.HELD), entry(4, 99, tenant="b")])
    log.append([entry(5, 99, param="other")])

    assert log.average("acme", "a", ["give"], "pct", NOON) == (10, 1)


def test_rounding_does_not_lift_an_average_past_its_threshold(log):
    log.append([entry(n, 0.1) for n in range(999)])

    assert log.average("acme", "a", ["give"], "pct", NOON) == (0.1, 999)


def test_the_highest_sequence_number_is_current_whatever_the_order_of_arrival(log):
    log.append([entry(1, 5, seq=2), entry(1, 5, seq=1, status=Status.HELD, at=NOON + timedelta(hours=1))])

    assert [record.status for record in log.history(f"{1:032x}", "acme")] == [Status.HELD, Status.EXECUTED]
    assert log.history(f"{1:032x}", "another") == []


def test_names_stay_text_in_queries(log):
    log.append([entry(1, 7, param="x'); DROP TABLE decisions --\\\n")])

    assert log.average("acme", "a", ["give", "it's"], "x'); DROP TABLE decisions --\\\n", NOON) == (7, 1)

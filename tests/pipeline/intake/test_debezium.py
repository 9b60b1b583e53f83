"""What the real Debezium connector makes of changes in a real PostgreSQL."""

import json

import pytest

from airlock.domain.instants import instant_of
from tests.conftest import missing
from tests.support.changes import CONNECTORS, KINDS, LARGE, STATEMENTS, TABLES, as_avro
from tests.testbed import Missing, debezium, postgres

pytestmark = pytest.mark.cluster

SOURCE = {"format": "debezium", "type": "row"}
HANDLES = ["row.created", "row.updated", "row.deleted"]
ID = {"id": {"type": "integer"}}
EXPECTED = {"id": 1} | {name: value for name, (*_, value) in KINDS.items()}
FORMS = ["with_schema", "without_schema", "avro"]


@pytest.fixture(scope="module")
def changes():
    try:
        debezium.require_jars()
        with postgres.postgres(options=postgres.UNSYNCED + debezium.LOGICAL) as server:
            return debezium.capture(server.new_database(is_kept=True), TABLES, STATEMENTS, CONNECTORS)
    except Missing as error:
        missing(error)


@pytest.fixture
def change(changes, read, api):
    def change(table, operation, form="with_schema", connector="usual", event=ID, **keys):
        (found,) = (
            each
            for each in changes[connector]
            if each.topic.endswith(f".{table}")
            and each.without_schema
            and json.loads(each.without_schema)["op"] == operation
        )
        if form == "avro":
            schema, body = as_avro(found.with_schema)
            api.answers({"schema": json.dumps(schema)})
            record, keys = b"\0\0\0\0" + bytes([len(api.requests)]) + body, keys | {"registry": "registry"}
        else:
            record = getattr(found, form)
        return read(SOURCE | keys, record, key=found.key, handles=HANDLES, event=event)[0]

    return change


def data_of(arrival):
    assert arrival.refusal is None
    return arrival.flow.event.data


@pytest.mark.parametrize("form", ["with_schema", "avro"])
def test_every_logical_type_is_decoded_by_its_schema(change, form):
    single = {"small_ratio": pytest.approx(0.1)} if form == "avro" else {}  # which has 32 bits there

    assert data_of(change("kinds", "c", form)) == EXPECTED | single


def test_a_time_is_the_same_in_every_precision_mode(change):
    exact = ("day", "old_day", "days", "no_end", "no_start", "never", "always", "zoned_never", "times")
    instants = ("stamp3", "stamp6", "old_stamp", "zoned")
    for mode in CONNECTORS:
        data, is_cut = data_of(change("kinds", "c", connector=mode)), mode == "connect"  # which keeps milliseconds
        expected = EXPECTED | ({"stamp6": "2026-04-30T09:30:01.123Z", "time6": "09:30:01.123000"} if is_cut else {})

        assert [data[name] for name in (*exact, "time6")] == [expected[name] for name in (*exact, "time6")], mode
        assert [instant_of(data[name]) for name in instants] == [instant_of(expected[name]) for name in instants], mode
        assert data["span"] == ("P0Y0M1DT2H0M3.5S" if mode in ("isostring", "structured") else "PT93603.5S")


def test_with_no_schema_the_declared_type_decides_where_it_leaves_no_doubt(change):
    day, numbers = {"type": "string", "format": "date"}, {"type": "array", "items": {"type": "number"}}
    event = {
        "day": day,
        "days": {"type": "array", "items": day},
        "docb": {"type": "object"},
        "docs": {"type": "array", "items": {"type": "object"}},
        "amounts": {"type": "array"},
        "frees": numbers,
    }
    moment = {"stamp6": {"type": "string", "format": "date-time"}}

    usual = data_of(change("kinds", "c", "without_schema", event=event, decimals={"amounts": 2}))
    assert {name: usual[name] for name in event} == {name: EXPECTED[name] for name in event}
    for mode in ("isostring", "structured"):
        data = data_of(change("kinds", "c", "without_schema", mode, moment | {"day": day}))
        assert (data["day"], instant_of(data["stamp6"])) == ("2026-04-30", instant_of(EXPECTED["stamp6"]))
    for doubtful, setting in (
        (moment, "time.precision.mode"),
        ({"day": {"type": "string"}}, "schemas.enable"),
        ({"amounts": numbers}, "decimal.handling.mode"),
    ):
        assert setting in change("kinds", "c", "without_schema", event=doubtful).refusal.detail


def test_a_field_that_is_declared_as_the_count_or_the_text_gets_that(change):
    data = data_of(change("kinds", "c", event={"day": {"type": "integer"}, "doc": {"type": "string"}}))

    assert (data["day"], data["doc"]) == (20573, '{"a": [1, 0.1]}')


@pytest.mark.parametrize("form", FORMS)
def test_a_large_value_that_was_not_sent_is_in_no_event_and_takes_no_default(change, form):
    data = data_of(change("tickets", "u", form))
    text = change("tickets", "u", form, event={"text": {"type": "string", "default": "fine"}})
    amounts = change("tickets", "u", form, event={"amounts": {"type": "array", "default": []}})

    assert {name: value for name, value in data.items() if value is not None} == {"id": 1, "status": "closed"}
    assert form == "without_schema" or len(data) == 2
    assert "text was not sent" in text.refusal.detail
    assert "amounts may not have been sent" in amounts.refusal.detail


def test_a_placeholder_is_known_in_every_mode_and_when_it_is_the_connectors_own(change):
    numbers = {"amounts": {"type": "array", "items": {"type": "number"}, "default": []}}
    for mode, settings in CONNECTORS.items():
        keys = {"placeholder": own} if (own := settings.get("unavailable.value.placeholder")) else {}
        data = data_of(change("tickets", "u", connector=mode, **keys))

        assert {name: value for name, value in data.items() if value} == {"id": 1, "status": "closed"}, mode
        assert "amounts may not" in change("tickets", "u", connector=mode, event=numbers, **keys).refusal.detail


def test_with_a_full_identity_large_values_are_sent(change):
    before, after = (data_of(change("full_tickets", operation)) for operation in "cu")

    assert {name: after[name] for name in LARGE} == {name: before[name] for name in LARGE}
    assert after["text"].startswith("lawyer")


@pytest.mark.parametrize("form", FORMS)
def test_a_deletes_fillers_are_unknown(change, form):
    amount = change("orders", "d", form, event={"amount": {"type": "number", "optional": True}}, decimals={"amount": 2})

    for mode in ("usual", "isostring"):
        assert data_of(change("orders", "d", form, mode)) == {"id": 7}
    assert "REPLICA IDENTITY" in amount.refusal.detail


@pytest.mark.parametrize("form", FORMS)
def test_a_delete_with_a_full_identity_has_its_zeros_too(change, form):
    event = {"cents": {"type": "integer"}, "paid": {"type": "boolean"}, "credit": {"type": "integer"}}
    keys = {"replica_identity": "full"} if form == "without_schema" else {}

    data = data_of(change("full_orders", "d", form, event=event, **keys))

    assert [data[name] for name in event] == [14990, False, 0]
    assert not keys or "replica_identity: full" in change("full_orders", "d", form, event=event).refusal.detail

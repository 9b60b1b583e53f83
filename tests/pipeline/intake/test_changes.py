"""Made-up change events: what is unknown in them, and how a copy is known."""

import json

import pytest

from airlock.domain.identity import event_digest

DEBEZIUM = {"format": "debezium"}
PLACEHOLDER = "__debezium_unavailable_value"
TEXT = {"text": {"type": "string", "optional": True}}
COLUMNS = [
    {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "day", "name": "io.debezium.time.Date"},
    {"field": "doc", "name": "io.debezium.data.Json"},
]
ROW = {"id": 7, "amount": "Oo4=", "day": 20573, "doc": '{"a": 1}', "text": PLACEHOLDER}


def change(op="u", **parts):
    payload = {"op": op, "before": ROW | {"day": 20572}, "after": ROW, "source": {"table": "orders", "lsn": 1}}
    return {"schema": {"fields": [{"field": "after", "fields": COLUMNS}]}, "payload": payload | parts}


def document(op, after, **parts):
    source = {"connector": "mongodb", "db": "shop", "collection": "orders", "ts_ms": 1798623262000, "ord": 2}
    return {"op": op, "before": None, "after": after and json.dumps(after), "source": source} | parts


def test_a_change_has_the_dfid_and_the_digest_that_are_already_stored_for_it(read):
    (arrival,) = read(DEBEZIUM, change())

    assert (arrival.flow.dfid, arrival.flow.event.digest) == (
        "4d85e8096b9901d41773cbee0416a65a",
        "543cd747dd2e139fc870db6171801a27",
    )
    assert arrival.flow.event.data["before"] == {"id": 7, "amount": 149.9, "day": "2026-04-29", "doc": {"a": 1}}


@pytest.mark.parametrize("since", ["nothing", "a recovery", "its text was declared"])
def test_a_change_that_was_decided_is_a_repeat(embedded, translate, since):
    first = translate(DEBEZIUM, change())
    flow = embedded.app.intake.admit(first).steps[0].flow
    stored = event_digest(flow.event.data) if since == "a recovery" else flow.event.digest
    with embedded.app.store.transaction() as transaction:
        transaction.connection.exec_driver_sql("UPDATE flows SET status = 'executed', digest = ?", (stored,))

    again = translate(DEBEZIUM, change(), **({"event": TEXT} if since == "its text was declared" else {}))
    (receipt,), steps, _ = embedded.app.intake.admit(again)

    assert (receipt.dfid, receipt.repeat, steps) == (flow.dfid, True, [])


def test_a_value_that_was_not_sent_is_dead_if_an_agent_further_on_declares_it(read):
    child = {"event": TEXT, "actions": {"pay": {}}}

    (arrival,) = read(DEBEZIUM, change(), actions={"on": {"run": {"agent": "desk"}}}, files={"desk.yaml": child})

    assert "text was not sent" in arrival.refusal.detail


def test_a_filter_neither_takes_nor_drops_a_record_by_a_value_that_was_not_sent(read):
    for when in ["has(event.text)", "!('text' in event)", "event.text != 'x'", "has(event.before.text)"]:
        assert "when cannot be evaluated" in read(DEBEZIUM | {"when": when}, change())[0].refusal.detail


def test_a_record_that_is_not_wanted_is_no_dead_letter_for_what_it_lacks(read):
    assert read(DEBEZIUM | {"when": "event.day < '2020-01-01'"}, change(), event=TEXT) == [None]


def test_a_placeholder_is_unknown_in_an_unwrapped_row_too(read):
    source, row = {"format": "json", "type": "message", "id": "id"}, {"id": 7, "amount": 5, "text": PLACEHOLDER}

    event = read(source, row)[0].flow.event

    assert (event.data, event.digest) == ({"id": 7, "amount": 5}, event_digest(row))
    assert "text was not sent" in read(source, row, event=TEXT)[0].refusal.detail


def test_with_no_schema_a_delete_has_its_key_or_the_columns_that_the_source_names(read):
    delete = change("d", before={"line": 2, "id": "å7", "state": "new", "amount": 0}, after=None)["payload"]
    agent = {"handles": ["orders.deleted"], "event": {"id": {"type": "string"}}}

    (keyed,) = read(DEBEZIUM, delete, key='{"id":"å7","line":2}'.encode(), **agent)
    (named,) = read(DEBEZIUM | {"replica_identity": ["id", "amount"]}, delete, **agent)
    (by_filler,) = read(DEBEZIUM | {"id": ["id", "amount"]}, delete, **agent)

    assert (keyed.flow.event.data, named.flow.event.data) == ({"id": "å7", "line": 2}, {"id": "å7", "amount": 0})
    assert "its amount, which makes its id, may be a filler" in by_filler.refusal.detail


def test_a_column_that_cannot_be_read_is_unknown(read):
    record = change("c", after=ROW | {"day": 10**7, "doc": '{"a": 1, "a": 2}'})

    assert read(DEBEZIUM, record)[0].flow.event.data == {"id": 7, "amount": 149.9}
    assert "day is no valid Date" in read(DEBEZIUM, record, event={"day": {"type": "string"}})[0].refusal.detail


def test_a_mongodb_document_is_read_from_its_extended_json(read):
    cases = [
        ({"$oid": "6b34d01ecb485863d3e98641"}, "6b34d01ecb485863d3e98641"),
        ([{"n": {"$numberLong": "9007199254740993"}}], [{"n": 9007199254740993}]),
        ({"$date": 1777541401250}, "2026-04-30T09:30:01.250000+00:00"),
        ({"$date": {"$numberLong": "-315619200000"}}, "1960-01-01T00:00:00+00:00"),
        ({"$date": "2026-04-30T09:30:01Z"}, "2026-04-30T09:30:01+00:00"),
        ({"$binary": "oO68mZwLTvi7bWu5vTgKEQ==", "$type": "04"}, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ({"$binary": {"base64": "AP8=", "subType": "00"}}, "AP8="),
        ({"$numberDecimal": "NaN"}, None),
    ]
    records = (document("c", {"amount": {"$numberDecimal": "149.90"}, "x": sent}) for sent, _ in cases)

    arrivals = read(DEBEZIUM, *records)

    assert {(each.flow.event.type, each.flow.event.data["amount"]) for each in arrivals} == {("orders.created", 149.9)}
    assert [each.flow.event.data.get("x") for each in arrivals] == [value for _, value in cases]


def test_a_mongodb_update_is_one_event_whatever_document_the_connector_finds_later(read):
    updates = (
        document("u", {"_id": 1, "amount": found}, updateDescription={"updatedFields": json.dumps({"amount": set_to})})
        for set_to, found in ((6, 6), (6, 7), (7, 7))
    )

    first, again, next_in_its_transaction, delete = read(DEBEZIUM, *updates, document("d", None))

    assert (first.flow.dfid, first.flow.event.digest) == (again.flow.dfid, again.flow.event.digest)
    assert first.flow.dfid != next_in_its_transaction.flow.dfid
    assert "capture.mode to change_streams_update_full_with_pre_image" in delete.refusal.detail

"""Records as upstream systems write them."""

import io
import json
from decimal import Decimal

import fastavro
import pytest

from airlock.adapters.bus.base import Source
from airlock.domain.errors import Unavailable
from airlock.domain.flow import Origin
from airlock.domain.message import Channel, Message
from tests.support.server import Api, Reply
from tests.testbed.certificates import Authority

PLAIN = {"format": "json", "type": "message", "id": "id"}
DECIMAL = {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
MONEY = {
    "type": "record",
    "name": "Money",
    "fields": [{"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}],
}
ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": "id", "type": "long"}, {"name": "total", "type": "Money"}],
}


def change(amount, op="c", lsn=1, **more):
    return {
        "op": op,
        "before": None,
        "after": {"id": 7, "amount": amount},
        "source": {"table": "orders", "lsn": lsn},
    } | more


def test_plain_json_has_paths_to_its_type_its_data_and_an_id_of_several_fields(read):
    source = {"format": "json", "type_at": "meta.kind", "id": ["order", "line"], "data": "body"}
    ids = [(1, 23), (12, 3), (70000000000000000001, 1), (70000000000000000002, 1), (1, None), (1, 1.5)]

    *good, missing, fraction = read(
        source, *({"meta": {"kind": "message"}, "order": a, "line": b, "body": {"amount": 1}} for a, b in ids)
    )

    assert (len({each.flow.dfid for each in good}), {each.refusal for each in good}) == (4, {None})
    assert (good[0].flow.event.id, good[0].flow.event.data) == ('["1", "23"]', {"amount": 1})
    assert ("its line, which makes its id" in missing.refusal.detail, missing.dead_dfid == fraction.dead_dfid) == (
        True,
        False,
    )


def test_a_filter_passes_records_over_and_one_that_cannot_be_evaluated_makes_a_dead_letter(read):
    records = [{"id": 1, "amount": 5, "paid": True}, {"amount": "x", "paid": False}, {"id": 3, "amount": 5}]

    wanted, unwanted, unknown = read(PLAIN | {"when": "event.paid == true"}, *records)

    assert (wanted.refusal, unwanted, "event.paid has no value" in unknown.refusal.detail) == (None, None, True)


@pytest.mark.parametrize(("named", "is_read"), [({"org": "acme"}, True), ({"org": "other"}, False), ({}, False)])
def test_on_a_shared_topic_only_the_header_says_whose_a_record_is(read, named, is_read):
    arrivals = read(PLAIN | {"tenant_header": "org"}, {"id": 1, "amount": 5, "org": "acme"}, b"junk", headers=named)

    assert list(map(bool, arrivals)) == [is_read] * 2


def test_a_cloud_event_is_read_with_no_content_type_and_is_dead_with_no_id(read):
    attributes = {"specversion": "1.0", "type": "message", "source": "/shop"}
    headers = {f"ce_{name}": value for name, value in attributes.items()}

    (binary,) = read({"format": "cloudevents"}, {"amount": 5}, headers=headers | {"ce_id": "1"})
    (nameless,) = read({"format": "cloudevents"}, {"amount": 5}, headers=headers)
    structured = read(
        {"format": "cloudevents"},
        *(
            attributes | {"id": "1"} | data
            for data in ({"data": {"amount": 5}}, {"data_base64": "eyJhbW91bnQiOiA1fQ=="})
        ),
    )

    assert [(each.refusal, each.flow.event) for each in structured] == [(None, binary.flow.event)] * 2
    assert ("it has no id" in nameless.refusal.detail, nameless.raw) == (True, b'{"amount": 5}')


@pytest.mark.parametrize(
    ("keys", "record", "amount"),
    [
        ({}, {"schema": {"fields": [{"field": "after", "fields": [DECIMAL]}]}, "payload": change("Oo4=")}, 149.9),
        ({"decimals": {"amount": 2}}, change("Oo4="), 149.9),
        ({"decimals": {"amount": 2}}, change("xXI="), -149.9),
        ({}, change({"scale": 2, "value": "Oo4="}), 149.9),
        ({"decimals": "string"}, change("149.90"), 149.9),
        ({}, change("Oo4="), "decimal.handling.mode"),
        ({}, change("1234"), "decimal.handling.mode"),
        ({"decimals": "string"}, change("0.12345678901234567891"), Decimal("0.12345678901234567891")),
        ({}, {"id": 7, "amount": 5}, "for unwrapped rows use the format json"),
    ],
)
def test_a_debezium_decimal_is_read_by_its_scale_and_never_guessed(read, keys, record, amount):
    (arrival,) = read({"format": "debezium"} | keys, record)

    if isinstance(amount, str):
        assert amount in arrival.refusal.detail
    else:
        assert (arrival.refusal, arrival.flow.event.type, arrival.flow.event.data["amount"]) == (
            None,
            "orders.created",
            amount,
        )


def test_a_change_that_is_sent_again_is_one_event_and_a_snapshot_is_none(read):
    updates = [
        change(5, "u", lsn, before={"id": 7, "amount": 4}, ts_ms=sent) for lsn, sent in ((1, 10), (1, 20), (2, 30))
    ]
    source = {"format": "debezium", "types": ["orders.created", "orders.updated"]}

    first, again, later, *passed_over = read(
        source, *updates, change(5, "r"), change(5, "d", before={"id": 7}), {"op": "t"}
    )

    assert first.flow.dfid == again.flow.dfid != later.flow.dfid
    assert (first.flow.event.data["before"]["amount"], passed_over) == (4, [None] * 3)


def test_framed_json_and_avro_are_read_where_the_source_says_so_and_are_dead_and_whole_elsewhere(read, api):
    references = [{"name": "Money", "subject": "money/value", "version": 1}]
    registry = {
        "/schemas/ids/42": {"schema": json.dumps(ORDER), "references": references},
        "/subjects/money%2Fvalue/versions/1": {"schema": json.dumps(MONEY)},
        "/schemas/ids/43": {"schemaType": "JSON", "schema": "{}"},
    }
    api.answers(lambda request: registry.get(request.path) or Reply({"error_code": 40403}, 404))
    whole = ORDER | {"fields": [ORDER["fields"][0], {"name": "total", "type": MONEY}]}
    fastavro.schemaless_writer(body := io.BytesIO(), whole, {"id": 7, "total": {"amount": Decimal("149.90")}})
    avro, as_json = b"\0\0\0\0\x2a" + body.getvalue(), b'\0\0\0\0\x2b{"id": 7, "total": {"amount": 149.90}}'

    one, other, *dead = read(
        PLAIN | {"registry": "registry", "data": "total"}, avro, as_json, avro[:-1], avro + b"x", b"\0\0\0\0\1{}", b"{}"
    )
    (undeclared,) = read(PLAIN, avro)

    assert (one.flow.event, one.flow.event.data, one.refusal) == (other.flow.event, {"amount": 149.9}, None)
    for arrival, cause in zip(
        dead, ("not Avro of schema 42", "longer than Avro", "no schema 1", "does not start with"), strict=True
    ):
        assert cause in arrival.refusal.detail
    assert ("Confluent-framed" in undeclared.refusal.detail, undeclared.raw) == (True, avro)
    assert [each.path for each in api.requests if each.path != "/schemas/ids/1"] == list(registry)


@pytest.mark.parametrize(
    "reply",
    [
        *(Reply({}, status) for status in (403, 500, 503)),
        *(Reply(body, 404) for body in (b"", b"<html>", {"error_code": 404, "message": "HTTP 404 Not Found"})),
        Reply({"status": "ok"}),
    ],
)
def test_a_registry_that_is_down_or_at_another_url_makes_no_dead_letters(read, api, reply):
    api.answers(reply)

    with pytest.raises(Unavailable):
        read(PLAIN | {"registry": "registry"}, b"\0\0\0\0\x2a{}")


def test_a_registry_is_reached_with_the_connections_own_certificates(read, tmp_path):
    authority = Authority(tmp_path, "company")
    files = dict(zip(("ca_file", "cert_file", "key_file"), (authority.file, *authority.issue("airlock")), strict=True))
    source, records = PLAIN | {"registry": "registry"}, [b'\0\0\0\0%c{"id": 1, "amount": 5}' % n for n in (1, 2)]
    with Api(authority.server_context(clients=authority)) as api:
        api.answers({"schemaType": "JSON", "schema": "{}"}, *[Reply({"error_code": 40403}, 404)] * 2)
        registry = {"base_url": api.url} | {name: str(file) for name, file in files.items()}

        known, unknown = read(source, *records, registry=registry)
        with pytest.raises(Unavailable, match="certificate"):
            read(source, *records, registry={"base_url": api.url})

    assert (known.refusal, "no schema 2" in unknown.refusal.detail) == (None, True)
    assert {each.client for each in api.requests} == {"airlock"}


@pytest.mark.parametrize("stale", [Source("acme", "s", "t", None, "old"), Source("acme", "gone", "t", None, "org")])
def test_a_reader_whose_source_has_changed_takes_nothing(read, embedded, stale):
    read(PLAIN | {"tenant_header": "org"})

    with pytest.raises(Unavailable):
        embedded.app.intake.translator.of_a_source(
            stale, [Message(Channel.EVENTS, "acme", "", b"{}", origin=Origin("s"))]
        )


def test_no_depth_of_nesting_stalls_a_source(read):
    records = (b'{"id": 1, "amount": 5, "x": %s%s}' % (b"[" * depth, b"]" * depth) for depth in range(880, 1_010))

    assert {"nested more than 32" in each.refusal.detail for each in read(PLAIN, *records)} == {True}


def test_a_record_with_no_timestamp_is_not_taken_to_be_after_the_start(read):
    assert "no timestamp" in read(PLAIN, {"id": 1, "amount": 5}, timestamp=-1)[0].refusal.detail


def test_a_structured_cloud_event_may_have_headers_too(read):
    event = {"specversion": "1.0", "id": "1", "type": "message", "data": {"amount": 5}}

    assert read({"format": "cloudevents"}, event, headers={"ce_id": "1"})[0].refusal is None


def test_a_snapshot_that_starts_again_gives_the_same_events(read):
    first, again = read({"format": "debezium", "snapshots": True}, change(5, "r", 1), change(5, "r", 2))

    assert (first.flow.dfid, first.refusal) == (again.flow.dfid, None)

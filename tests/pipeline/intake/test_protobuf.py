"""serialized.json has what confluent-kafka 2.16.2's serializer registered and wrote for the files beside it."""

import json
from pathlib import Path

import pytest

from tests.support.server import Reply

FILES = Path(__file__).with_name("protobuf")
SERIALIZED = json.loads((FILES / "serialized.json").read_text())
FULL, EMPTY, FIRST = (bytes.fromhex(SERIALIZED["records"][name]) for name in ("full", "empty", "first"))
SOURCE = {"format": "json", "type": "message", "id": "id", "registry": "registry"}
OPTIONAL = {"amount": {"type": "number", "optional": True}}
LINE = "/subjects/shop%2Fline.proto/versions/1"


def register(api, schema=SERIALIZED["schema"], line=SERIALIZED["line"], line_at=LINE):
    references = [{"name": "shop/line.proto", "subject": "shop/line.proto", "version": 1}]
    found = {
        "/schemas/ids/2": {"schemaType": "PROTOBUF", "schema": schema, "references": references},
        line_at: {"schemaType": "PROTOBUF", "schema": line},
    }
    api.answers(lambda request: found.get(request.path) or Reply({"error_code": 40402}, 404))


@pytest.mark.parametrize("as_text", [True, False])
def test_a_message_is_read_by_its_indexes_with_references_and_well_known_types(read, api, as_text):
    register(api, *((FILES / name).read_text() for name in ("order.proto", "line.proto") if as_text))

    full, first = read(SOURCE, FULL, FIRST)

    assert full.flow.event.data == {
        "id": 2**64 - 1,
        "amount": 149.9,
        "state": "PAID",
        "points": -(2**53 + 1),
        "discount": 0,
        "gift": False,
        "at": "2026-04-30T09:30:01.123456789+00:00",
        "wait": "-PT90.5S",
        "day": "2026-04-30",
        "fee": {"currency_code": "EUR", "amount": 1.1},
        "lines": [{"sku": "a", "weight": 0.1}],
        "seals": {"1": "AP8="},
        "extra": {"a": [1.5, None, "x", {"b": True}]},
        "iban": "",
    }
    assert (full.refusal, first.flow.event.data, len(api.requests)) == (None, {"id": "p", "amount": 5}, 2)


def test_a_field_that_was_never_set_is_absent_unless_protobuf_says_that_it_is_zero(read, api):
    register(api)

    assert read(SOURCE, EMPTY, event=OPTIONAL)[0].flow.event.data == {"id": 1, "points": 0, "lines": [], "seals": {}}


def test_bytes_that_do_not_fit_the_schema_are_dead(read, api):
    register(api)
    causes = {
        FULL[:-8]: "not Protobuf of shop.Orders.Placed",
        FULL[:5]: "does not name a message",
        FULL[:5] + b"\2\x10": "does not name a message",
        FULL[:5] + b"\2\1": "does not name a message",
        FULL[:5] + b"\0\x0a\1p\x12\1x": "shop.Ping.amount is not of the type",
        EMPTY + b"\x3a\x09\x08" + b"\xff" * 7 + b"\x7f": "Timestamp that is not valid",
    }

    for arrival, cause in zip(read(SOURCE, *causes, event=OPTIONAL), causes.values(), strict=True):
        assert cause in arrival.refusal.detail


def test_a_schema_that_does_not_compile_makes_dead_letters_and_is_compiled_once(read, api):
    register(api, 'syntax = "proto3"; message Ping { Money amount = 1; }')

    details = {each.refusal.detail for each in read(SOURCE, FIRST, FIRST)}

    assert (['"Money" is not defined' in each for each in details], len(api.requests)) == ([True], 2)


def test_a_reference_is_found_after_its_version_was_deleted_and_named_when_it_is_gone(read, api):
    register(api, line_at="/gone")
    assert "does not have shop/line.proto" in read(SOURCE, FIRST)[0].refusal.detail

    register(api, line_at=f"{LINE}?deleted=true")
    assert read(SOURCE, FIRST)[0].refusal is None

"""Publishing over HTTP: CloudEvents, rate limits, and the Python client."""

from decimal import Decimal

import pytest
from cloudevents.v1.conversion import to_binary, to_structured
from cloudevents.v1.http import CloudEvent

from airlock.client import Client, Event, Refused
from tests.support.server import Reply
from tests.support.shop import claim


def test_the_cloudevents_sdks_two_modes_give_one_event(console):
    client = console.client(console.key("publisher"))
    event = CloudEvent({"id": "1", "type": "message", "source": "/shop"}, claim()["data"])

    first, again = (
        client.post("/v1/events?wait=5s", headers=headers, content=body).json()
        for headers, body in (to_binary(event), to_structured(event))
    )

    assert (first["decisions"][0]["status"], again["dfids"], again["repeats"]) == ("executed", first["dfids"], [True])


def test_a_tenant_over_its_rate_is_told_when_to_come_back_and_others_are_not(console):
    console.pipeline.apply(settings={"rate_limit": {"per_second": 0.01, "burst": 2}})
    ours, theirs = (console.client(console.key("publisher", tenant)) for tenant in ("acme", "other"))

    answers = [client.post("/v1/events", json=[claim(), claim(), claim()]) for client in (ours, ours, theirs)]

    assert [each.status_code for each in answers] == [202, 429, 202]
    assert 150 < int(answers[1].headers["Retry-After"]) <= 200
    console.pipeline.pass_time(seconds=200)
    assert ours.post("/v1/events", json=claim()).status_code == 202


def test_the_client_gives_a_result_for_each_event(console):
    good = Event("1", "message", claim(Decimal(500))["data"])

    with Client(console.url, console.key("publisher")) as airlock:
        executed, repeat, dead = airlock.publish(good, good, Event("2", "mesage", {}), wait=5)

        assert (executed.decision.params, executed.reason, repeat.repeat) == ({"cents": 500}, None, True)
        assert (dead.reason, "did you mean message" in dead.detail) == ("UNKNOWN_TYPE", True)
        assert "finite" in airlock.publish(Event("3", "message", claim(float("nan"))["data"]))[0].detail
        assert (airlock.decision(executed.dfid), airlock.decision("0" * 32)) == (executed.decision, None)
    with pytest.raises(Refused, match="Bearer") as refused:
        Client(console.url, "wrong").publish(good)
    assert refused.value.status == 401


def test_the_client_sends_the_same_events_again_until_its_patience_ends(api):
    accepted = Reply({"results": [{"dfid": "d", "repeat": True}]}, 202)
    api.answers(Reply(hangs_up=True), Reply({}, 429, headers={"Retry-After": "0.01"}), accepted)

    assert [each.dfid for each in Client(api.url, "key").publish(Event("1", "m", {}))] == ["d"]
    assert [each.json for each in api.requests] == [[{"id": "1", "type": "m", "data": {}}]] * 3

    api.answers(Reply({"detail": "Later"}, 429, headers={"Retry-After": "600"}))
    with pytest.raises(Refused, match="Later"):
        Client(api.url, "key").publish(Event("1", "m", {}))

"""Compression, and the limits of services that speak Kafka's protocol. A real broker stands in for them."""

import asyncio
import os
from uuid import uuid4

import pytest
from aiokafka import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest

from airlock.adapters.bus.base import NotSent
from airlock.adapters.bus.kafka import access, bus
from airlock.adapters.bus.kafka.brokers import brokers_at
from airlock.adapters.bus.kafka.limits import EVENT_HUBS, limits_of
from airlock.settings import Settings
from tests.support import topics


@pytest.fixture
def topic(kafka_server):
    topics.create(kafka_server.bootstrap, [name := uuid4().hex], 8)
    return name


@pytest.fixture
def requests(monkeypatch):
    """The record batches of each request to produce."""
    seen, send = [], AIOKafkaClient.send

    def watched(client, node, request, **keywords):
        if isinstance(request, ProduceRequest):
            seen.append([bytes(batch) for _, partitions in request._topics for _, batch in partitions])
        return send(client, node, request, **keywords)

    monkeypatch.setattr(AIOKafkaClient, "send", watched)
    return seen


def publish(server, topic, values, codec=None):
    async def send():
        kafka = bus.KafkaBus(Settings(kafka=server.bootstrap, kafka_compression=codec))
        try:
            await kafka.publish(topic, [(str(number), value) for number, value in enumerate(values)])
        finally:
            await kafka.stop()

    asyncio.run(send())


def test_event_hubs_is_known_by_its_name_and_the_setting_comes_first():
    hubs = ["shop.servicebus.windows.net:9093"]

    assert (limits_of(hubs, None), limits_of(hubs, "gzip").compression) == (EVENT_HUBS, "gzip")
    assert (EVENT_HUBS.compression, limits_of(["kafka:9092"], None).compression) == ("none", "zstd")


@pytest.mark.cluster
def test_each_codec_is_used_as_it_is_set(kafka_server, topic, requests):
    for codec in ("none", "gzip", "snappy", "lz4", "zstd", None):
        publish(kafka_server, topic, [b"x" * 1_000], codec)

    batches = dict.fromkeys(batch for (batch,) in requests)  # a new partition's leader may have one sent again
    assert [batch[22] & 7 for batch in batches] == [0, 1, 2, 3, 4, 4]
    assert [each.value for each in topics.consume(kafka_server.bootstrap, topic, lambda read: read[5:])] == [
        b"x" * 1_000
    ] * 6


@pytest.mark.cluster
def test_a_broker_that_refuses_the_codec_names_the_setting(kafka_server, topic, monkeypatch):
    """Kafka takes zstd only from version 7 of the request."""
    monkeypatch.setattr(ProduceRequest, "_CLASSES", [each for each in ProduceRequest._CLASSES if each.API_VERSION < 7])

    with pytest.raises(NotSent, match="does not take zstd; set AIRLOCK_KAFKA_COMPRESSION to gzip or none"):
        publish(kafka_server, topic, [b"x" * 1_000])
    publish(kafka_server, topic, [b"x" * 1_000], "gzip")


@pytest.mark.cluster
def test_no_request_is_larger_than_event_hubs_takes(kafka_server, topic, requests, monkeypatch):
    monkeypatch.setattr(bus, "limits_of", lambda *_: EVENT_HUBS)

    publish(kafka_server, topic, [os.urandom(100_000) for _ in range(40)])
    with pytest.raises(NotSent, match="MessageSizeTooLarge"):
        publish(kafka_server, topic, [bytes(1_045_000)])

    assert max(sum(map(len, batches)) for batches in requests) < 1_046_528
    assert len(topics.consume(kafka_server.bootstrap, topic, lambda read: read[39:])) == 40


@pytest.mark.cluster
def test_topics_are_found_at_a_broker_that_is_too_old_to_tell_the_acls(kafka_server, topic, monkeypatch):
    monkeypatch.setattr(access._Struct, "API_VERSION", 999)

    found = asyncio.run(access.access_to(brokers_at(kafka_server.bootstrap), [topic, "missing"], 30))

    assert (found[topic].fault("Write"), found["missing"].is_missing) == (None, True)

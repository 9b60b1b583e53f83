"""OpenTelemetry spans, as a collector receives them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from airlock.domain.errors import UsageError
from tests.support import shop
from tests.support.actions import hook, running
from tests.support.scripted import act, error
from tests.support.server import Api, Reply
from tests.support.shop import claim, event
from tests.testbed.ports import free_port

TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACED = {"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01"}
RULE_PATH = ["intake", "router", "gate", "executor", "act refund", "monitor"]
PRIVATE = "jx7-private-words"


class Collector(Api):
    def spans(self, dfid=None):
        return spans_in((ExportTraceServiceRequest.FromString(each.content) for each in self.requests), dfid)


def spans_in(requests, dfid=None):
    scopes = (scope for request in requests for each in request.resource_spans for scope in each.scope_spans)
    found = (span for scope in scopes for span in scope.spans if dfid in (None, attributes(span)["airlock.dfid"]))
    return sorted(found, key=lambda span: span.start_time_unix_nano)


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def names(spans):
    return [span.name for span in spans]


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        collector.answers(Reply(b""))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector


def test_each_stage_and_act_has_a_span_under_the_events_traceparent_with_nothing_of_the_event(collector, pipeline):
    pipeline.apply()

    paid, doubted, dead = pipeline.decide(
        claim(text=PRIVATE) | TRACED | {"id": PRIVATE}, claim(4_000, text=PRIVATE), event(text=[PRIVATE])
    )
    pipeline.stop()

    spans = collector.spans(paid.dfid)
    assert names(spans) == RULE_PATH
    assert {(span.trace_id.hex(), span.parent_span_id.hex()) for span in spans} == {(TRACE_ID, PARENT_ID)}
    assert all(span.start_time_unix_nano < span.end_time_unix_nano and not span.status.code for span in spans)
    assert attributes(spans[3]) == {
        "airlock.dfid": paid.dfid,
        "airlock.tenant": "acme",
        "airlock.agent": "support",
        "airlock.status": "executed",
    }
    spans = collector.spans(doubted.dfid)
    assert (names(spans), attributes(spans[2])["airlock.reason"]) == (
        ["intake", "router", "gate", "monitor"],
        "FACT_VIOLATION",
    )
    assert {span.trace_id.hex() for span in spans} == {doubted.dfid}
    assert names(collector.spans(dead.dfid)) == ["intake", "monitor"]
    assert not [each for each in collector.requests if PRIVATE.encode() in each.content]


def test_a_failed_webhook_shows_as_failed_without_its_answer(collector, embedded, api):
    api.answers(Reply({"error": PRIVATE}, status=422))
    embedded.apply(actions=running(hook(api)))

    embedded.decide(claim())
    embedded.stop()

    assert names(spans := collector.spans()) == RULE_PATH
    assert (spans[4].status.code, attributes(spans[4])["error.type"]) == (spans[4].status.STATUS_CODE_ERROR, "Failed")
    assert not [each for each in collector.requests if PRIVATE.encode() in each.content]


def test_each_call_to_a_model_has_a_span_with_its_cost_and_none_of_its_words(collector, embedded, llm):
    llm.answers(error(500, PRIVATE), *[act("thank", reason=PRIVATE)] * 3)
    embedded.apply_models({"small": llm.model()})

    (record,) = embedded.decide(event(text=PRIVATE) | TRACED)
    embedded.stop()

    calls = [span for span in collector.spans() if span.name == "model small"]
    assert sorted(attributes(span)["airlock.outcome"] for span in calls) == ["answer"] * 3 + ["failed"]
    assert sum(attributes(span)["airlock.tokens"] for span in calls) == record.tokens > 0
    assert (names(collector.spans()).count("proposer"), {span.trace_id.hex() for span in calls}) == (1, {TRACE_ID})
    assert not [each for each in collector.requests if PRIVATE.encode() in each.content]


def test_the_senders_sampling_decision_is_kept_and_a_ratio_takes_whole_flows(collector, embedded, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    embedded.apply()
    unsampled = claim() | {"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-00"}

    records = embedded.decide(unsampled, claim() | TRACED, *(claim() | {"id": f"n{n}"} for n in range(20)))
    embedded.stop()

    counts = [len(collector.spans(record.dfid)) for record in records]
    assert (counts[:2], set(counts[2:])) == ([0, 6], {0, 6})


def test_spans_go_over_grpc_too(embedded, monkeypatch):
    received, server = [], grpc.server(ThreadPoolExecutor(1))

    class Receiver(service.TraceServiceServicer):
        def Export(self, request, context):  # noqa: N802
            received.append(request)
            return ExportTraceServiceResponse()

    service.add_TraceServiceServicer_to_server(Receiver(), server)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "payments")
    server.start()
    try:
        embedded.apply()
        embedded.decide(claim())
        embedded.stop()
    finally:
        server.stop(0)

    assert names(spans_in(received)) == RULE_PATH
    assert attributes(received[0].resource_spans[0].resource)["service.name"] == "payments"


def test_a_collector_that_is_down_stops_no_decision(embedded, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    embedded.apply()

    assert [record.status for record in embedded.decide(claim())] == ["executed"]


def test_a_protocol_that_cannot_be_spoken_is_refused_at_the_start(collector, embedded, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")

    with pytest.raises(UsageError, match="must be http/protobuf or grpc, not http/json"):
        embedded.apply()


@pytest.mark.parametrize("switch", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_the_standard_switches_turn_it_off(collector, embedded, monkeypatch, switch):
    monkeypatch.setenv(*next(iter(switch.items())))
    embedded.apply()

    embedded.decide(claim() | TRACED)
    embedded.stop()

    assert collector.requests == []


def test_without_a_collector_the_sdk_is_not_loaded(airlock):
    shop.write_tenant(airlock.folder / "c/acme", {"support.yaml": shop.AGENT | shop.rule_only(facts={}, evidence=[])})
    airlock.write_events([claim() | TRACED])
    command = [sys.executable, "-X", "importtime", "-m", "airlock", "run", "events.jsonl", "--contracts", "c"]

    run = subprocess.run(command, cwd=airlock.folder, capture_output=True, text=True, check=True)

    assert ("executed" in run.stdout, "airlock.adapters.spans" in run.stderr) == (True, True)
    assert "opentelemetry.sdk" not in run.stderr

"""The OpenTelemetry SDK, behind `spans`. It is slow to import."""

import os
import threading
from collections.abc import Mapping
from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from airlock.domain.errors import UsageError
from airlock.domain.tracing import TRACEPARENT

_QUEUE = 32_768
"""The SDK's own default, 2,048, is less than the spans of one batch."""
_FLUSH_WITHIN = 5


class _DfidAsTraceId(RandomIdGenerator, threading.local):
    """An event with no `traceparent` still gets one trace, and one sampling decision, in every process."""

    dfid = ""

    def generate_trace_id(self) -> int:
        return int(self.dfid, 16)


class Exporter:
    """Its provider is not made the global one, since libraries would then add spans with URLs and queries."""

    def __init__(self, service: str) -> None:
        self._ids = _DfidAsTraceId()
        defaults = {"service.name": service, "service.version": version("decision-airlock")}
        resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        queue = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUE
        try:
            self._provider.add_span_processor(BatchSpanProcessor(_exporter(), max_queue_size=queue))
        except (ValueError, OSError) as error:
            raise UsageError(f"the OTEL_ variables cannot be used: {error}") from None
        self._tracer = self._provider.get_tracer("airlock")
        self._propagator = TraceContextTextMapPropagator()

    def emit(
        self,
        name: str,
        dfid: str,
        parent: str | None,
        began: int,
        ended: int,
        attributes: Mapping[str, str | int | float | None],
    ) -> None:
        self._ids.dfid = dfid
        context = self._propagator.extract({TRACEPARENT: parent}, Context()) if parent else Context()
        span = self._tracer.start_span(name, context, start_time=began)
        if span.is_recording():
            span.set_attributes({"airlock.dfid": dfid} | {k: v for k, v in attributes.items() if v is not None})
            if attributes.get("error.type"):
                span.set_status(StatusCode.ERROR)
            span.end(ended)

    def close(self) -> None:
        """With the collector down, the SDK would keep the process for half a minute."""
        flushing = threading.Thread(target=self._provider.shutdown, name="spans", daemon=True)
        flushing.start()
        flushing.join(_FLUSH_WITHIN)


def _exporter() -> SpanExporter:
    named = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    match (named or "http/protobuf").strip():
        case "http/protobuf":
            from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

            return http.OTLPSpanExporter()
        case "grpc":
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

            return grpc.OTLPSpanExporter()
    raise ValueError(f"the OTLP protocol must be http/protobuf or grpc, not {named}")

"""OpenTelemetry spans, sent over OTLP as the standard OTEL_ variables say. Without an endpoint nothing is loaded.

A span holds names from contracts and the DFID, and never anything from an event or a model's answer.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from airlock.domain.flow import Flow
from airlock.domain.record import Record

if TYPE_CHECKING:
    from airlock.adapters.otlp import Exporter

Attributes = Mapping[str, str | int | float | None]

now = time.time_ns
"""Spans use the machine's clock, as those of the systems around us do."""

_exporter: "Exporter | None" = None


def start(service: str) -> None:
    """Raises UsageError."""
    global _exporter
    if _is_asked_for(os.environ):
        from airlock.adapters.otlp import Exporter

        _exporter = Exporter(service)


def stop() -> None:
    """Send the last spans. It blocks, for a few seconds at most."""
    global _exporter
    if exporter := _exporter:
        _exporter = None
        exporter.close()


def are_on() -> bool:
    return _exporter is not None


def emit(name: str, about: Flow | Record, began: int, attributes: Attributes, ended: int | None = None) -> None:
    """One finished span, under the event's `traceparent`. With an `error.type` attribute it shows as failed."""
    if _exporter:
        parent = about.event.traceparent if isinstance(about, Flow) else about.traceparent
        flow = {"airlock.tenant": about.tenant, "airlock.agent": about.agent or None, "airlock.parent": about.parent}
        _exporter.emit(name, about.dfid, parent, began, ended or now(), {**flow, **attributes})


@contextmanager
def around(name: str, about: Flow) -> Iterator[dict[str, str | int | float | None]]:
    """A span for the block, with the attributes that the block adds. Of an error it shows only the kind."""
    began, attributes = now(), dict[str, str | int | float | None]()
    try:
        yield attributes
    except BaseException as error:
        attributes["error.type"] = type(error).__name__
        raise
    finally:
        emit(name, about, began, attributes)


def _is_asked_for(environment: Mapping[str, str]) -> bool:
    if environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    if exporters := environment.get("OTEL_TRACES_EXPORTER", "").strip():
        return "otlp" in exporters.lower().replace(",", " ").split()
    return bool(environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or environment.get("OTEL_EXPORTER_OTLP_ENDPOINT"))

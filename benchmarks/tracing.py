"""What tracing costs on the rule path, with six service processes on Kafka. It fails if a flow lacks a span.

Only Airlock's own processes are counted, and not the collector.
"""

import argparse
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from airlock.cli.output import columns, say
from airlock.domain.status import Stage
from benchmarks.cluster import cluster, publish
from benchmarks.cpu import cpu_seconds
from benchmarks.workload import Workload, expect_refunds, late_orders
from tests.support.server import Api, Reply

_WORKLOAD = Workload(tenants=2)
_WARM_UP = 2_000
_SPANS = {"intake", "router", "gate", "executor", "act refund", "monitor"}
_QUIET_SECONDS = 7
"""Longer than the SDK waits before it sends a batch that is not full."""


def measure(events: int, share: float) -> tuple[float, int]:
    """CPU-seconds for each decision with this share of the flows traced, and how many of them were."""
    with Api() as collector, TemporaryDirectory(prefix="airlock-bench-") as folder:
        collector.answers(Reply(b""))
        variables = {
            "OTEL_SDK_DISABLED": str(not share).lower(),
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": str(share),
        }
        with patch.dict(os.environ, variables), cluster(Path(folder), _WORKLOAD) as airlock:

            def decide(more: int, in_all: int) -> float:
                each = more // _WORKLOAD.tenants
                publish(airlock.bootstrap, {f"airlock.{name}.events": late_orders(each) for name in _WORKLOAD.names})
                airlock.wait_until_logged(in_all)
                sent = None
                while sent != (sent := len(collector.requests)):
                    time.sleep(_QUIET_SECONDS)
                return cpu_seconds(airlock.pids[stage] for stage in Stage)

            before = decide(_WARM_UP, _WARM_UP)
            seconds = decide(events, total := _WARM_UP + events) - before
            expect_refunds(airlock.shop, total)
    traces = _traces(collector)
    if lacking := Counter(name for names in traces.values() for name in _SPANS - names):
        sys.exit(f"spans are missing: {dict(lacking)}")
    if not (len(traces) == total if share == 1 else share / 2 <= len(traces) / total <= 2 * share):
        sys.exit(f"{len(traces):,} of {total:,} flows were traced, at a share of {share}")
    return seconds / events, len(traces)


def _traces(collector: Api) -> dict[bytes, set[str]]:
    traces = defaultdict(set)
    for request in collector.requests:
        for resource in ExportTraceServiceRequest.FromString(request.content).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                traces[span.trace_id].add(span.name)
    return traces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000, help="an even number")
    parser.add_argument("--share", type=float, action="append", help="of the flows to trace; 0 turns tracing off")
    arguments = parser.parse_args()
    rows = [("SHARE", "CPU FOR A DECISION", "FLOWS TRACED")]
    for share in arguments.share or (0, 0.01, 1):
        seconds, traced = measure(arguments.events, share)
        rows.append((f"{share:.0%}" if share else "off", f"{seconds * 1e6:,.0f} µs", f"{traced:,}"))
        print(*rows[-1], sep=", ", file=sys.stderr)
    say(*columns(rows))


if __name__ == "__main__":
    main()

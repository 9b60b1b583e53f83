"""Real Kafka, PostgreSQL, ClickHouse and Ollama for tests and benchmarks.

Each but Ollama runs in a container where a Docker engine answers, and otherwise as a local program in a
temporary folder. All listen on loopback. Benchmarks use this package too, so it does not import pytest.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"


class Missing(Exception):
    """A component cannot be had on this machine. The message says which, and how to get it."""

"""A server logs JSON. A command says the same things as plain notices."""

import logging
import sys
from collections.abc import MutableMapping
from typing import Any

import structlog

from airlock.cli.output import plain


def for_a_server() -> None:
    shared: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", utc=True),
    ]
    rendering: list[Any] = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    structlog.configure([*shared, *rendering], logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *shared, *rendering]))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def for_a_command() -> None:
    structlog.configure([_notice], logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))
    # Libraries log each try of an outage. The command reports it once, as its error.
    logging.disable(logging.ERROR)


def _notice(_logger: object, _level: str, entry: MutableMapping[str, Any]) -> str:
    event = entry.pop("event")
    return plain(f"{event} ({', '.join(f'{key}: {value}' for key, value in entry.items())})" if entry else event)

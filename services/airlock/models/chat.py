"""What a provider promises: exactly one request, and a plain account of how it ended."""

import json
import ssl
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Literal, Protocol

import httpx2

from airlock.contract.prices import Tokens
from airlock.flow.clock import system_clock
from airlock.flow.deliberation import Outcome
from airlock.models.answers import storable
from airlock.models.prompts import Prompt

CONNECT_WITHIN = 10
CALLS_A_CLIENT = 4
"""An SDK's pool looks through all its connections for every request. With 200 that is half of all the CPU."""

_LONGEST_RETRY_AFTER = 3_600
_MOST_TOKENS = 10_000_000
_ABOUT_THIS_INPUT = ("content_filter", "content_policy", "context_length", "context length", "prompt is too long")
_OUT_OF_CREDIT = ("insufficient_quota", "credit balance")


@dataclass(frozen=True)
class Reply:
    text: str
    stop: Literal["finished", "cut off", "refused", "empty"]
    tokens: Tokens | None
    """None when the server did not say."""
    served_by: str | None = None


@dataclass(frozen=True)
class NoReply:
    outcome: Outcome
    cause: str
    retry_after: float | None = None
    needs_a_person: bool = False
    """A key, a quota or a setting is wrong, so trying again in a moment is pointless."""


class Provider(Protocol):
    async def complete(self, prompt: Prompt) -> Reply | NoReply: ...

    async def close(self) -> None: ...


def connections() -> dict[str, Any]:
    """A redirect could take the prompt and the key elsewhere, and would be a request that nobody booked."""
    limits = httpx2.Limits(max_connections=CALLS_A_CLIENT, max_keepalive_connections=CALLS_A_CLIENT, keepalive_expiry=4)
    return {"limits": limits, "follow_redirects": False, "verify": _trusted()}


@cache
def _trusted() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def body_of(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def at(value: Any, *path: str | int) -> Any:
    """What stands at a path, or None. Compatible servers leave out any part of a response."""
    for step in path:
        try:
            value = None if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return None
    return value


def text_at(value: Any, *path: str | int) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def tokens_of(prompt: Any, answer: Any, cache_read: Any, cache_write: Any) -> Tokens | None:
    """None unless the counts could be true. A server that reports no prompt at all has not counted."""
    counts = (prompt, answer, cache_read or 0, cache_write or 0)
    if not all(type(count) is int and 0 <= count <= _MOST_TOKENS for count in counts):
        return None
    tokens = Tokens(*counts)
    return tokens if tokens.input and tokens.cache_read + tokens.cache_write <= tokens.input else None


def no_connection(error: BaseException) -> NoReply:
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.UnsupportedProtocol):
        return NoReply(Outcome.UNSENT, "its server cannot be reached")
    return NoReply(Outcome.LOST, "the connection was lost before it answered")


def rejection(response: httpx2.Response, api_key: str) -> Reply | NoReply:
    status, said = response.status_code, response.text[:10_000]
    message = text_at(body_of(response.content), "error", "message") or said
    cause = storable(f"its server answered {status}: {' '.join(message.replace(api_key, '***').split())}", 300)
    if status == 413 or (status == 400 and any(mark in said for mark in _ABOUT_THIS_INPUT)):
        return Reply(cause, "refused", Tokens(0, 0))
    is_passing = (status in (408, 409, 429) or status >= 500) and not any(mark in said for mark in _OUT_OF_CREDIT)
    # Behind a gateway that timed out, the model may have gone on and been paid.
    outcome = Outcome.LOST if status == 504 else Outcome.FAILED
    return NoReply(outcome, cause, _retry_after(response.headers.get("retry-after", "")), not is_passing)


def _retry_after(header: str) -> float | None:
    try:
        seconds = (
            float(header) if header[:1].isdigit() else (parsedate_to_datetime(header) - system_clock()).total_seconds()
        )
    except (ValueError, TypeError):
        return None
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)

"""What the providers share: their connections, the one request, and the reading of a response that may be anything."""

import json
import re
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import aiohttp
import httpx2

from airlock.contract.prices import Tokens
from airlock.flow.clock import retry_after
from airlock.flow.deliberation import Outcome
from airlock.flow.flow import Json
from airlock.flow.message import encode
from airlock.models.answers import storable
from airlock.models.chat import NoReply, Reply

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

CONNECT_WITHIN = 10
_MOST_TOKENS = 10_000_000
_ABOUT_THIS_INPUT = re.compile(r"content.(filter|policy)|context.(length|size|window)|too long", re.IGNORECASE)
_HARMLESS_HEADERS = ("host", "accept", "connection", "content-", "user-agent", "anthropic-version", "x-stainless-")
_OUT_OF_CREDIT = ("insufficient_quota", "credit balance")


def connections(concurrency: int, credentials: dict[str, str] | None) -> dict[str, Any]:
    """Options for an SDK's aiohttp client, which takes half the CPU of its default one at 200 calls in flight.

    A server that a contract names is sent `credentials` and no others.
    """

    async def replace_credentials(request: httpx2.Request) -> None:
        # The SDKs add headers from the environment, which are meant for their makers' own APIs.
        for name in [name for name in request.headers if not name.startswith(_HARMLESS_HEADERS)]:
            del request.headers[name]
        request.headers.update(credentials)

    return {
        "limits": httpx2.Limits(max_connections=concurrency, keepalive_expiry=4),
        "follow_redirects": False,  # a redirect would be a request that nobody booked
        "event_hooks": {"request": [replace_credentials] if credentials else []},
    }


async def post(
    sdk: ModuleType,
    client: "AsyncOpenAI | AsyncAnthropic",
    api_key: str,
    path: str,
    request: Json,
    read: Callable[[Any], Reply],
) -> Reply | NoReply:
    """`read` is given the body of a completion. The SDKs' errors have the same names, but no class in common."""
    try:
        # The typed methods would walk the schema anew for each call, and choke on a loose server's reply.
        response = await client.post(path, content=encode(request), cast_to=httpx2.Response)
    except sdk.APIStatusError as error:
        return _rejection(error.response, api_key)
    except sdk.APIConnectionError as error:
        return _no_connection(error)
    body = _body_of(response.content)
    return _not_a_completion(body) or read(body)


def _body_of(content: bytes) -> Any:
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


def _no_connection(error: BaseException) -> NoReply:
    # The SDKs report a server that hangs up as a failure to connect. Only aiohttp's own error tells them apart.
    cause = error.__cause__ and error.__cause__.__cause__
    if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.InvalidURL):
        return NoReply(Outcome.UNSENT, "its server cannot be reached")
    return NoReply(Outcome.LOST, "the connection was lost before it answered")


def _rejection(response: httpx2.Response, api_key: str) -> Reply | NoReply:
    status, said = response.status_code, response.text[:10_000]
    message = text_at(_body_of(response.content), "error", "message") or said
    cause = storable(f"its server answered {status}: {' '.join(message.replace(api_key, '***').split())}", 300)
    if status == 413 or (status in (400, 422) and _ABOUT_THIS_INPUT.search(said)):
        return Reply(cause, "refused", Tokens(0, 0))
    is_out_of_credit = any(mark in said for mark in _OUT_OF_CREDIT)
    is_passing = (status in (408, 409, 429) or status >= 500) and not is_out_of_credit
    pause = retry_after(response.headers.get("retry-after"))
    return NoReply(Outcome.FAILED, cause, pause, not is_passing, status in (400, 422) and not is_out_of_credit)


def _not_a_completion(body: Any) -> NoReply | None:
    """Gateways report an outage with status 200. Nothing says that the call was free, so it is charged."""
    if isinstance(body, dict) and not body.get("error"):
        return None
    return NoReply(Outcome.LOST, "its server answered 200, but with an error or with no JSON")

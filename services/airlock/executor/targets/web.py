"""Webhooks and HTTP calls: exactly one request a try, and no redirect followed."""

import asyncio
from contextlib import suppress
from functools import cached_property, lru_cache

import aiohttp
from yarl import URL

from airlock.contract.cel.scope import Unreachable
from airlock.contract.connections import Connection
from airlock.contract.secrets import Address
from airlock.executor.targets.results import (
    MAX_RESULT_BYTES,
    NotTaken,
    Refused,
    Result,
    Taken,
    Unclear,
    as_result,
    body_of,
)
from airlock.facts.credentials import Access, Credentials, http_url
from airlock.facts.signatures import webhook_headers
from airlock.flow.claim import Request, Target
from airlock.flow.clock import retry_after
from airlock.flow.errors import UsageError
from airlock.flow.flow import Flow, Json
from airlock.flow.message import encode
from airlock.flow.tracing import TRACEPARENT
from airlock.flow.values import read_json

_CONNECT_WITHIN = 5
_SHOWN = 2_000
_MOVED = (301, 307, 308)
_GONE = (404, 405, 410)
_JSON = {"Content-Type": "application/json"}


class Web:
    def __init__(self) -> None:
        self._credentials = Credentials()

    async def webhook(self, flow: Flow, target: Target) -> Result:
        body = body_of(flow)
        try:
            url, secret = _url(Address(target.address).resolve()), Address(target.secret or "").resolve()
            headers = webhook_headers(flow.dfid, body, secret)
        except UsageError as error:
            return NotTaken(str(error))
        access = Access(str(url), {}, secret)
        return (await self._exchange(flow, target, "POST", url, access, headers, body))[1]

    async def call(self, flow: Flow, target: Target, request: Request, connection: Connection | None) -> Result:
        try:
            if connection and connection.oauth:
                access = await asyncio.to_thread(self._credentials.access, connection)
            else:
                access = self._credentials.access(connection)
        except Unreachable as unreachable:
            return NotTaken(str(unreachable))
        body, url = None if request.body is None else encode(request.body), URL(access.url(request.path), encoded=True)
        headers = {"Accept": "application/json"} | (_JSON if body else {}) | access.headers
        status, result = await self._exchange(flow, target, request.method, url, access, headers, body)
        if status == 401:
            self._credentials.renews(connection, access)
        return result

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # A server that closes an idle connection as a request sets out makes that request's outcome unknown.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1)
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_never_again],
            headers={"User-Agent": "Airlock"},
        )

    async def _exchange(
        self,
        flow: Flow,
        target: Target,
        method: str,
        url: URL,
        access: Access,
        headers: dict[str, str],
        body: bytes | None,
    ) -> tuple[int | None, Result]:
        timeout = aiohttp.ClientTimeout(total=target.timeout, connect=min(_CONNECT_WITHIN, target.timeout / 2))
        trace = flow.event.traceparent
        headers = headers | {"Idempotency-Key": flow.dfid} | ({TRACEPARENT: trace} if trace else {})
        try:
            async with self._session.request(
                method, url, headers=headers, data=body, timeout=timeout, allow_redirects=False
            ) as response:
                text = (await _read(response)).decode("utf-8-sig", errors="replace")
        except _NotConnected:
            return None, NotTaken("its server cannot be reached")
        except TimeoutError:
            return None, Unclear(f"it gave no answer within {target.timeout:g} s")
        except _Broken:
            return None, Unclear("the connection was lost before it answered")
        except ValueError as error:  # aiohttp refuses such a URL or header before it connects
            return None, NotTaken(f"its address or credentials cannot be used ({type(error).__name__})")
        return response.status, _result(response, access.hide(text, and_url=response.status >= 300), target)


class _NotConnected(Exception):
    pass


class _Broken(Exception):
    pass


async def _never_again(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """On its own errors aiohttp sends a PUT or a DELETE a second time. On ours it does not."""
    try:
        return await send(request)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
        raise _NotConnected from None
    except aiohttp.ClientError:
        raise _Broken from None


async def _read(response: aiohttp.ClientResponse) -> bytes:
    """The status is the answer. A body that breaks off does not take it back."""
    content = bytearray()
    with suppress(aiohttp.ClientError, TimeoutError):
        while len(content) <= MAX_RESULT_BYTES and (chunk := await response.content.readany()):
            content += chunk
    return bytes(content)


def _result(response: aiohttp.ClientResponse, text: str, target: Target) -> Result:
    status, pause = response.status, retry_after(response.headers.get("Retry-After"))
    if 200 <= status < 300:
        return Taken(f"it answered {status}", _kept(text))
    said = " ".join(text[:300].replace("\0", "").split())
    cause = f"it answered {status}" + (f": {said}" if said else "")
    # A webhook has one URL, so a fault in that URL may be every flow's. An API's path is the flow's own.
    if status in (401, 407, 429) or (target.kind == "webhook" and status in _MOVED):
        return NotTaken(cause, pause)
    if status in (403, 408, 425) or (target.kind == "webhook" and status in _GONE):
        return NotTaken(cause, pause, is_the_targets=False)
    if status in _MOVED or 400 <= status < 500:
        return Refused(cause)
    # A proxy may give any 5xx after the server has acted, and 302 or 303 is how a form says "done".
    return Unclear(cause, pause)


def _kept(text: str) -> Json | None:
    if not text.strip():
        return None
    with suppress(ValueError, RecursionError):
        if (result := as_result(read_json(text))) is not None:
            return result
    return {"body": text[:_SHOWN].replace("\0", "")}


@lru_cache(maxsize=1024)
def _url(written: str) -> URL:
    return URL(http_url(Address(written)), encoded=True)

"""Airlock's one HTTP client, and the rules that hold for every request.

- A call makes exactly one request. Nothing is retried, no redirect is followed, and no cookie is kept.
- No proxy is used unless the caller passes one.
- A response has a deadline and a largest size.
- A failure says whether the request may have reached the server, and never quotes the URL, which may hold a secret.

It is built on aiohttp, which needs far less CPU than httpx with hundreds of requests in flight. aiohttp takes a fifth
of a second to import, so it is imported only when a request is made.
"""

import asyncio
import atexit
import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlsplit

from yarl import URL

from airlock.adapters.threads import on_own_thread
from airlock.adapters.tls import awaits_verdict, refusal, tls_context, was_asked_for_certificate
from airlock.domain.clock import retry_after
from airlock.domain.errors import UsageError
from airlock.domain.tls import TlsFiles

if TYPE_CHECKING:
    import aiohttp

_CONNECT_TIMEOUT = 5
_LONGEST_HEADER = 64 * 1024
_VERDICT_WITHIN = 1
_SILENT_FOR = 300
"""A server that gave no verdict may only have been slow, so it is waited for again after this many seconds."""
_REFUSED = "its server refused the client certificate, or asks for one (cert_file)"
_NGINX_REFUSAL = re.compile(
    rb"\A<html>\s*<head><title>400 (No required SSL certificate was sent|(?P<given>The SSL certificate error))</title>"
)
"""nginx ends the handshake whatever the certificate, and then gives its own page in place of passing the request on."""
_LEFT_AS_WRITTEN = "/%?&=:@+,;$!*'()[]|^\\"


class HttpRequest(NamedTuple):
    method: str
    url: str
    """It is sent as it is, so it must be percent-encoded already: see `http_url`."""
    headers: Mapping[str, str]
    body: bytes | None
    timeout: float | None
    """Seconds for the whole exchange. None is for a caller that cancels the request at a deadline of its own."""
    max_bytes: int
    """Of the response's body, after decompression. With 0 the body is not read."""
    allow_partial: bool = False
    """For a caller that goes by the status: a body that is too large, late or broken is cut short, and no error."""
    connect_timeout: float | None = None
    """By default 5 s, or half of `timeout` if that is less. Past it the request is known not to have been sent."""
    proxy: str | None = None
    tls: TlsFiles | None = None
    """Its authorities and client certificate. An unusable file or a refused certificate is RequestNotSent."""


class HttpResponse(NamedTuple):
    status: int
    body: bytes
    retry_after: float | None
    headers: Mapping[str, str] = {}
    """By lower-case name. The values of a repeated header are joined with commas."""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


class RequestFailed(Exception):
    """No usable response came. Unless this is a RequestNotSent, the server may have acted on the request."""


class RequestNotSent(RequestFailed):
    """The request certainly did not reach the server."""


class InvalidRequest(RequestNotSent):
    """Its URL or one of its headers is malformed."""


class ResponseTimeout(RequestFailed):
    pass


class ConnectionLost(RequestFailed):
    def __init__(self) -> None:
        super().__init__("the connection was lost before it answered")


class UnreadableResponse(RequestFailed):
    """It is malformed, or its body is too large or cannot be decompressed."""


class HttpClient:
    """A pool of connections, for use on one event loop. Callers limit how many requests are in flight."""

    def __init__(self, keep_alive: float = 1) -> None:
        # Short, because a request's outcome is unknown if the server closes an idle connection just as it is reused.
        self._keep_alive = keep_alive
        self._silent: dict[object, float] = {}
        """The servers that accept a client certificate without a sign, and until when none is waited for."""

    async def send(self, request: HttpRequest) -> HttpResponse:
        """Raises RequestFailed."""
        import aiohttp

        connect_timeout = request.connect_timeout or min(_CONNECT_TIMEOUT, (request.timeout or float("inf")) / 2)
        try:
            response = await self._session.request(
                request.method,
                URL(request.url, encoded=True),
                headers=request.headers,
                data=request.body,
                timeout=aiohttp.ClientTimeout(total=request.timeout, connect=connect_timeout),
                allow_redirects=False,
                proxy=request.proxy,
                ssl=await _context_for(request),
                middlewares=[partial(_send_once, request.tls, self._silent)],
            )
        except TimeoutError:
            raise _timed_out(request) from None
        except (ValueError, aiohttp.NonHttpUrlClientError) as error:  # raised before anything is written
            raise InvalidRequest(f"its address or credentials cannot be used ({type(error).__name__})") from None
        body = bytearray()
        async with response:
            try:
                await _read_into(body, response, request)
            except RequestFailed:
                if not request.allow_partial:
                    raise
        if response.status in (400, 495, 496) and (page := _NGINX_REFUSAL.search(body, 0, 200)):
            raise RequestNotSent(_REFUSED if page["given"] else "its server asks for a client certificate (cert_file)")
        headers = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
        return HttpResponse(response.status, bytes(body), retry_after(response.headers.get("Retry-After")), headers)

    async def close(self) -> None:
        if session := vars(self).pop("_session", None):
            await session.close()

    @cached_property
    def _session(self) -> "aiohttp.ClientSession":
        import aiohttp

        return aiohttp.ClientSession(
            connector=_connector(self._keep_alive, self._silent),
            cookie_jar=aiohttp.DummyCookieJar(),  # tenants share the pool, and must not share sessions
            headers={"User-Agent": "Airlock"},
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )


def send_blocking(request: HttpRequest) -> HttpResponse:
    """`HttpClient.send` for any thread. The request runs on a background loop that the whole process shares."""
    loop, client = _background()
    response = asyncio.run_coroutine_threadsafe(client.send(request), loop)
    try:
        return response.result()
    finally:
        response.cancel()  # in case the caller was interrupted


def reach(url: str, tls: TlsFiles | None = None) -> bool:
    """Connect to a URL's server, exchange certificates, and send no request. Raises RequestNotSent.

    Returns whether the server asked for a client certificate.
    """
    parts = URL(url, encoded=True)
    try:
        context = tls_context(tls).result() if parts.scheme == "https" else None
        with socket.create_connection((parts.raw_host, parts.port or 0), _CONNECT_TIMEOUT) as connection:
            if context is None:
                return False
            with context.wrap_socket(connection, server_hostname=parts.raw_host) as secured:
                secured.settimeout(_VERDICT_WITHIN)
                with suppress(TimeoutError):
                    if awaits_verdict(secured) and not secured.recv(1):
                        raise RequestNotSent(_REFUSED)
                return was_asked_for_certificate(secured)
    except UsageError as error:
        raise RequestNotSent(str(error)) from None
    except (socket.gaierror, UnicodeError):
        raise RequestNotSent("its host's name is not known") from None
    except OSError as error:
        raise _not_connected(error, tls) from None


@lru_cache(maxsize=1024)
def http_url(written: str) -> str:
    """The URL, ready to send. Escapes stay as they are, since some URLs are signed. Raises UsageError."""
    try:
        parts = urlsplit(url := written.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            origin = str(URL(f"{parts.scheme}://{parts.netloc}"))
            return origin + quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe=_LEFT_AS_WRITTEN)
    except ValueError:
        pass
    raise UsageError("its address is not an http:// or https:// URL")


def environment_proxy(url: str) -> str | None:
    """The proxy that HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY choose for a URL."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    hosts = {parts.netloc.rpartition("@")[2], parts.hostname or ""}
    # The standard library takes a * only by itself, and no entry that has a scheme.
    exempt = {entry.strip().removeprefix(f"{parts.scheme}://") for entry in proxies.get("no", "").split(",")}
    if not proxy or exempt & {"*", *hosts} or any(map(proxy_bypass, hosts)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _send_once(
    tls: TlsFiles | None,
    silent: dict[object, float],
    request: "aiohttp.ClientRequest",
    send: "aiohttp.ClientHandlerType",
) -> "aiohttp.ClientResponse":
    """aiohttp repeats a GET, PUT or DELETE when it sees one of its own errors, so they are replaced before it does."""
    import aiohttp

    try:
        return await send(request)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
        raise _not_connected(error.__cause__ or error, tls) from None
    except aiohttp.InvalidURL:
        raise
    except aiohttp.ClientResponseError:
        raise UnreadableResponse("the response is not valid HTTP") from None
    except aiohttp.ClientError as error:
        silent.pop(request.connection_key, None)
        if refused := refusal(error, tls):  # TLS 1.3 refuses a client certificate only once the client may write
            raise RequestNotSent(refused) from None
        raise ConnectionLost from None


async def _read_into(body: bytearray, response: "aiohttp.ClientResponse", request: HttpRequest) -> None:
    from aiohttp import ClientError, http_exceptions

    try:
        while request.max_bytes and (chunk := await response.content.readany()):
            body += chunk
            if len(body) > request.max_bytes:
                raise UnreadableResponse(f"the response is larger than {request.max_bytes / 2**20:g} MiB")
    except TimeoutError:
        raise _timed_out(request) from None
    except (ClientError, http_exceptions.HttpProcessingError) as error:
        if isinstance(error.__cause__, http_exceptions.ContentEncodingError):
            raise UnreadableResponse("the response cannot be decompressed") from None
        raise ConnectionLost from None


def _not_connected(error: BaseException, tls: TlsFiles | None) -> RequestNotSent:
    if isinstance(error, ConnectionResetError | ssl.SSLEOFError):
        return RequestNotSent("its server hung up in the handshake; it may want another client certificate (cert_file)")
    is_tls = isinstance(error, ssl.SSLError)
    return RequestNotSent(refusal(error, tls) or "its server cannot be reached" + " (TLS failed)" * is_tls)


def _timed_out(request: HttpRequest) -> ResponseTimeout:
    return ResponseTimeout(f"it gave no answer within {request.timeout or 0:g} s")


async def _context_for(request: HttpRequest) -> ssl.SSLContext | bool:
    if not any(url.startswith("https:") for url in (request.url, request.proxy or "")):
        return True  # aiohttp's default, which is not used
    try:
        context = tls_context(request.tls)
        return context.result() if context.done() else await asyncio.wrap_future(context)
    except UsageError as error:
        raise RequestNotSent(str(error)) from None


def _connector(keep_alive: float, silent: dict[object, float]) -> "aiohttp.TCPConnector":
    """Writes no request while a server may still refuse the client certificate.

    A refusal that came later would often look like any lost connection, which leaves an action's outcome unknown.
    """
    import aiohttp

    class Connector(aiohttp.TCPConnector):
        async def connect(self, req: aiohttp.ClientRequest, *arguments: Any, **keywords: Any) -> Any:
            connection = await super().connect(req, *arguments, **keywords)
            if connection.closed or not connection.transport:
                connection.close()
                raise RequestNotSent("its server hung up before any request" + "; check cert_file" * req.is_ssl())
            secured = connection.transport.get_extra_info("ssl_object")
            if awaits_verdict(secured) and time.monotonic() >= silent.get(req.connection_key, 0):
                try:
                    if not await _has_verdict(
                        connection, secured, min(_VERDICT_WITHIN, keywords["timeout"].connect / 2)
                    ):
                        silent[req.connection_key] = time.monotonic() + _SILENT_FOR
                except BaseException:
                    connection.close()
                    raise
            return connection

    return Connector(limit=0, keepalive_timeout=keep_alive, resolver=_resolver())


async def _has_verdict(
    connection: "aiohttp.connector.Connection", secured: ssl.SSLObject | None, seconds: float
) -> bool:
    """Wait for the server to accept the client certificate. Raises RequestNotSent if it hangs up instead."""
    until, pause = time.monotonic() + seconds, 0.001
    while not connection.closed:
        if not awaits_verdict(secured):
            return True
        if time.monotonic() >= until:
            return False
        await asyncio.sleep(pause := min(2 * pause, 0.02))
    await asyncio.sleep(0)  # the transport reports its error in the loop's next round
    raise RequestNotSent(refusal(connection.protocol.exception() if connection.protocol else None) or _REFUSED)


class _LookupThreads(ThreadPoolExecutor):
    """A thread for each DNS lookup."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return on_own_thread("dns", function, *arguments, **keywords)


def _resolver() -> "aiohttp.ThreadedResolver":
    """Looks names up on the background loop. On the caller's, a few that hang would take all of its shared threads."""
    import aiohttp

    class Resolver(aiohttp.ThreadedResolver):
        async def resolve(self, *arguments: Any, **keywords: Any) -> Any:
            async def look_up() -> Any:
                return await aiohttp.ThreadedResolver().resolve(*arguments, **keywords)

            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(look_up(), _background()[0]))

    return Resolver()


_starting: dict[int, threading.Lock] = {}


def _background() -> tuple[asyncio.AbstractEventLoop, HttpClient]:
    pid = os.getpid()  # a forked child does not inherit the loop's thread, so it starts its own
    with _starting.setdefault(pid, threading.Lock()):
        return _background_client(pid)


@cache
def _background_client(pid: int) -> tuple[asyncio.AbstractEventLoop, HttpClient]:
    loop, client = asyncio.new_event_loop(), HttpClient(keep_alive=2)
    loop.set_default_executor(_LookupThreads())
    # The thread holds the client, so that a forked child never finalizes it, which would close the parent's sockets.
    threading.Thread(target=lambda _: loop.run_forever(), args=[client], name="http", daemon=True).start()
    atexit.register(lambda: os.getpid() == pid and asyncio.run_coroutine_threadsafe(client.close(), loop).result())
    return loop, client

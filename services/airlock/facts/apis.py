"""Facts from a tenant's HTTP APIs. Only GET is ever sent, and no redirect is followed."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from airlock.caution import Down
from airlock.contract.cel.scope import Unknown, Unreachable
from airlock.contract.connections import Connection
from airlock.facts.credentials import Access, Credentials
from airlock.facts.databases import TIME_LIMIT
from airlock.flow.clock import retry_after
from airlock.flow.values import read_json

AT_ONCE = 32
_MAX_RESPONSE = 1024 * 1024
_LONGEST_ABSENCE = 60


class TimedOut(Unknown):
    pass


class Apis:
    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(2 * AT_ONCE, "facts")
        self._credentials = Credentials()
        self._down: dict[Connection, tuple[float, str]] = {}

    def get(self, connection: Connection, path: str) -> Any:
        """The response's JSON, or None when there is no such thing. Raises Unknown or Unreachable."""
        started = time.monotonic()
        retry_at, cause = self._down.get(connection, (started, ""))
        if started >= retry_at:
            try:
                return self._get(connection, path)
            except Down as down:
                # One that was slow to fail is left alone for a while, as it delays others.
                cause, now = str(down), time.monotonic()
                pause = max(5 * (now - started), down.seconds)
                self._down[connection] = (now + min(pause, _LONGEST_ABSENCE), cause)
        raise Unreachable(f"connection {connection.name} cannot be used: {cause}")

    def close(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # one tenant's session is not another's
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=AT_ONCE, keepalive_expiry=2)
        return httpx.Client(timeout=TIME_LIMIT, limits=limits, cookies=no_cookies, trust_env=False)

    def _get(self, connection: Connection, path: str) -> Any:
        response, body = self._exchange(access := self._access(connection), path)
        if response.status_code == 401 and self._credentials.renews(connection, access):
            response, body = self._exchange(self._access(connection), path)
        status = response.status_code
        if status in (401, 429):
            raise Down(f"it answered {status}", retry_after(response.headers.get("retry-after")) or 0)
        if status in (408, 502, 503, 504):
            raise Unreachable(f"connection {connection.name} answered {status}")
        try:
            document = read_json(body.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            document = None
        # A page that says "not found" is a proxy's or a wrong base_url's, and says nothing about the thing.
        if status in (404, 410) and (document is not None or not body.strip()):
            return None
        if status != 200 or document is None:
            raise Unknown(f"connection {connection.name} answered {status}{', with no JSON' * (document is None)}")
        return document

    def _access(self, connection: Connection) -> Access:
        try:
            return self._credentials.access(connection)
        except Unreachable as unreachable:
            raise Down(str(unreachable)) from None

    def _exchange(self, access: Access, path: str) -> tuple[httpx.Response, bytes]:
        deadline, body = time.monotonic() + TIME_LIMIT, bytearray()
        headers = {"Accept": "application/json"} | access.headers
        try:
            with self._client.stream("GET", access.url(path), headers=headers) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_RESPONSE:
                        raise Unknown(f"the response is larger than {_MAX_RESPONSE // 2**20} MiB")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.ReadTimeout:
            raise TimedOut(f"no answer within {TIME_LIMIT} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise Down("its server cannot be reached") from None
        except (httpx.InvalidURL, httpx.DecodingError) as error:
            raise Unknown(f"the request failed ({type(error).__name__})") from None
        except httpx.HTTPError:
            raise Unreachable("the connection was lost before it answered") from None
        return response, bytes(body)

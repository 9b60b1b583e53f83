"""Turns a connection into a request's URL and headers. OAuth tokens are fetched, and kept until they expire."""

import asyncio
import re
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import quote

from airlock.adapters.facts.databases import TIME_LIMIT
from airlock.adapters.fail_fast import growing_pool
from airlock.adapters.http import http_url
from airlock.adapters.oauth import Token, basic, fetch_token
from airlock.contract.cel.scope import Unreachable
from airlock.contract.tenant_keys.connections import Connection, OAuthClient
from airlock.domain.errors import UsageError
from airlock.domain.tls import TlsFiles

_FAILURE_CACHED_FOR = 1
_MEANINGFUL_IN_A_URL = "/%?&=:@+,;$!*'()[]"


@dataclass(frozen=True)
class RequestAuth:
    """A connection's base URL and headers, with its secrets filled in."""

    base_url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secret: str = field(default="", repr=False)
    tls: TlsFiles | None = None
    """Pass it on as `HttpRequest.tls`."""

    def url(self, path: str) -> str:
        """A slash always follows the base URL, so that a path cannot change the host."""
        return f"{self.base_url.rstrip('/')}/{quote(path.lstrip('/'), safe=_MEANINGFUL_IN_A_URL)}"

    def redact(self, text: str, *, and_url: bool) -> str:
        """Remove credentials from a response, since some servers echo the request. The URL may hold a token too."""
        secrets = [
            self.secret,
            *(value.rpartition(" ")[2] for value in self.headers.values() if len(value) >= 16 and "/json" not in value),
        ]
        secrets += self.headers.get("Authorization", "").split()[-1:]
        secrets += re.findall(r"[^/?&=:@]{8,}", self.base_url) if and_url else ()
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return text


class Credentials:
    def __init__(self) -> None:
        self._tokens: dict[OAuthClient, tuple[float, str | UsageError]] = {}
        self._fetching: dict[OAuthClient, threading.Lock] = defaultdict(threading.Lock)
        self._turns: dict[OAuthClient, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._threads = growing_pool("tokens")

    async def access_without_blocking(self, connection: Connection | None) -> RequestAuth:
        """`access` for an event loop. A token server that hangs takes one thread, and none that others need."""
        if not (connection and connection.oauth):
            return self.access(connection)
        async with self._turns[connection.oauth]:
            return await asyncio.wrap_future(self._threads.submit(self.access, connection))

    def access(self, connection: Connection | None) -> RequestAuth:
        """May block while a token is fetched. Raises Unreachable."""
        try:
            if connection is None:
                raise UsageError("the contract no longer names its connection")
            headers = {name: value.resolve().strip() for name, value in connection.headers}
            if connection.basic:
                headers["Authorization"] = basic(*(part.resolve().strip("\r\n") for part in connection.basic))
            elif connection.bearer:
                headers["Authorization"] = f"Bearer {connection.bearer.resolve()}".strip()
            elif connection.oauth:
                headers["Authorization"] = f"Bearer {self._token(connection.oauth)}"
            if not all(value.isascii() and value.isprintable() for value in headers.values()):
                raise UsageError("its credentials hold characters that no header can")
            return RequestAuth(http_url(connection.base_url.resolve()), headers, tls=connection.tls)
        except UsageError as error:
            raise Unreachable(str(error)) from None

    def drop_token(self, connection: Connection | None, refused: RequestAuth) -> bool:
        """After a 401: drop the token that was refused, and return whether a new one can be fetched."""
        if not (connection and (client := connection.oauth)):
            return False
        if f"Bearer {self._tokens.get(client, (0, ''))[1]}" == refused.headers["Authorization"]:
            self._tokens.pop(client, None)
        return True

    def _token(self, client: OAuthClient) -> str:
        with self._fetching[client]:
            until, token = self._tokens.get(client, (0, ""))
            if time.monotonic() >= until:
                try:
                    token, lifetime = _fetch_token(client)
                except UsageError as error:
                    token, lifetime = error, _FAILURE_CACHED_FOR
                self._tokens[client] = (time.monotonic() + 0.9 * lifetime, token)
        if isinstance(token, UsageError):
            raise UsageError(str(token))
        return token


def _fetch_token(client: OAuthClient) -> Token:
    identity = client.client_id.resolve().strip(), client.client_secret.resolve().strip()
    asks_for = {key: value.resolve() for key, value in client.asks_for}
    return fetch_token(client.token_url.resolve(), identity, asks_for, client.tls, TIME_LIMIT)

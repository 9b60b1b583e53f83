"""From a connection to the URL and headers of a request. OAuth tokens are fetched, and kept until they expire."""

import re
import threading
import time
from base64 import b64encode
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

import httpx

from airlock.contract.cel.scope import Unreachable
from airlock.contract.connections import Connection, OAuthClient
from airlock.contract.secrets import Address
from airlock.facts.databases import TIME_LIMIT
from airlock.flow.errors import UsageError

_TOKEN_LIFE_UNSTATED = 300
_ASK_AGAIN_AFTER = 1
_MEANINGFUL_IN_A_URL = "/%?&=:@+,;$!*'()[]"


@dataclass(frozen=True)
class Access:
    """A connection, ready to use."""

    base_url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secret: str = field(default="", repr=False)

    def url(self, path: str) -> str:
        """The slash between the two is always Airlock's own, so that no path can reach into the host."""
        return f"{self.base_url.rstrip('/')}/{quote(path.lstrip('/'), safe=_MEANINGFUL_IN_A_URL)}"

    def hide(self, text: str, *, and_url: bool) -> str:
        """Some servers quote the request in their answer, and its credentials or a token in its URL with it."""
        secrets = [
            self.secret,
            *(value.rpartition(" ")[2] for value in self.headers.values() if len(value) >= 16 and "/json" not in value),
        ]
        secrets += self.headers.get("Authorization", "").split()[-1:]
        secrets += re.findall(r"[^/?&=:@]{8,}", self.base_url) if and_url else ()
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return text


def http_url(address: Address) -> str:
    """Raises UsageError, which never quotes the URL: it may hold a secret."""
    try:
        parts = urlsplit(url := address.resolve().strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return str(httpx.URL(url))
    except (ValueError, httpx.InvalidURL):
        pass
    raise UsageError("its address is not an http:// or https:// URL")


class Credentials:
    def __init__(self) -> None:
        self._tokens: dict[OAuthClient, tuple[float, str | UsageError]] = {}
        self._fetching: dict[OAuthClient, threading.Lock] = defaultdict(threading.Lock)

    def access(self, connection: Connection | None) -> Access:
        """May block while a token is fetched. Raises Unreachable."""
        try:
            if connection is None:
                raise UsageError("the contract no longer names its connection")
            headers = {name: value.resolve().strip() for name, value in connection.headers}
            if connection.basic:
                pair = ":".join(part.resolve().strip("\r\n") for part in connection.basic)
                headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
            elif connection.bearer:
                headers["Authorization"] = f"Bearer {connection.bearer.resolve()}".strip()
            elif connection.oauth:
                headers["Authorization"] = f"Bearer {self._token(connection.oauth)}"
            if not all(value.isascii() and value.isprintable() for value in headers.values()):
                raise UsageError("its credentials hold characters that no header can")
            return Access(http_url(connection.base_url), headers)
        except UsageError as error:
            raise Unreachable(str(error)) from None

    def renews(self, connection: Connection | None, refused: Access) -> bool:
        """After a 401: drop the token that was refused, and say whether another can be had."""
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
                    token, life = _fetch_token(client)
                except UsageError as error:
                    token, life = error, _ASK_AGAIN_AFTER
                self._tokens[client] = (time.monotonic() + 0.9 * life, token)
        if isinstance(token, UsageError):
            raise UsageError(str(token))
        return token


def _fetch_token(client: OAuthClient) -> tuple[str, float]:
    form = {"grant_type": "client_credentials"} | {key: value.resolve() for key, value in client.asks_for}
    auth = (client.client_id.resolve().strip(), client.client_secret.resolve().strip())
    try:
        response = httpx.post(http_url(client.token_url), data=form, auth=auth, timeout=TIME_LIMIT, trust_env=False)
        if not response.is_success:
            raise UsageError(f"its token_url answered {response.status_code}")
        answer = response.json()
        return str(answer["access_token"]), float(answer.get("expires_in") or _TOKEN_LIFE_UNSTATED)
    except httpx.HTTPError as error:
        raise UsageError(f"its token_url gave no answer ({type(error).__name__})") from None
    except (ValueError, LookupError, TypeError):
        raise UsageError("its token_url answered with no access_token") from None

"""Facts from a tenant's HTTP APIs. Only GET is ever sent."""

import threading
import time
from functools import partial
from typing import Any

from cachetools import TTLCache

from airlock.adapters import http
from airlock.adapters.facts.credentials import Credentials, RequestAuth
from airlock.adapters.facts.databases import TIME_LIMIT
from airlock.adapters.facts.pages import Page
from airlock.adapters.fail_fast import PATIENCE, FailFast, Undecided, growing_pool
from airlock.adapters.outages import Down
from airlock.contract.cel.scope import Postponed, Unknown, Unreachable
from airlock.contract.tenant_keys.connections import Connection
from airlock.domain.values import read_json

CONCURRENT_REQUESTS = 32
_MAX_RESPONSE = 1024 * 1024


class TimedOut(Unknown):
    """This request got no answer, though the server answers others."""


class Apis:
    def __init__(self, *, is_patient: bool = False) -> None:
        self.threads = growing_pool("facts")
        self._is_patient = is_patient
        self._credentials = Credentials()
        self._servers: dict[Connection, FailFast] = {}
        self._unanswered_since: TTLCache[tuple[Connection, str], float] = TTLCache(10_000, 600)
        self._changing = threading.Lock()

    def get(self, connection: Connection, path: str) -> Any:
        """The response's JSON, or None when there is no such thing. Raises Unknown or Unreachable."""
        return self.page(connection, path).document

    def page(self, connection: Connection, path: str) -> Page:
        """Like `get`, with what is needed to find further pages."""
        server = self._servers.get(connection) or self._servers.setdefault(
            connection, FailFast(self.threads, TIME_LIMIT, is_patient=self._is_patient)
        )
        try:
            return server.call(partial(self._attempt, server, connection, path))
        except Down as down:
            kind = Postponed if isinstance(down, Undecided) else Unreachable
            raise kind(f"connection {connection.name} cannot be used: {down}") from None

    def close(self) -> None:
        self.threads.shutdown(wait=False)
        for server in list(self._servers.values()):
            server.close()

    def _attempt(self, server: FailFast, connection: Connection, path: str) -> Page:
        """A slow failure is an outage, unless the server has answered since this path first failed in that way."""
        started = time.monotonic()
        try:
            page = self._get(connection, path)
        except (TimedOut, Unreachable) as failure:
            if isinstance(failure, TimedOut) or time.monotonic() - started > PATIENCE:
                with self._changing:
                    if server.answered_at < self._unanswered_since.setdefault((connection, path), started):
                        raise Down(str(failure)) from None
            raise
        with self._changing:
            self._unanswered_since.pop((connection, path), None)
        return page

    def _get(self, connection: Connection, path: str) -> Page:
        status, body, retry_after, headers = _send(access := self._access(connection), path)
        if status == 401 and self._credentials.drop_token(connection, access):
            status, body, retry_after, headers = _send(self._access(connection), path)
        if status in (401, 429):
            raise Down(f"it answered {status}", retry_after or 0)
        if status in (408, 502, 503, 504):
            raise Unreachable(f"connection {connection.name} answered {status}")
        try:
            document = read_json(body.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            document = None
        # An HTML "not found" page comes from a proxy or a wrong base_url, so it does not prove absence.
        if status in (404, 410) and (document is not None or not body.strip()):
            return Page(None, {}, access, path, document)
        if status != 200 or document is None:
            raise Unknown(f"connection {connection.name} answered {status}{', with no JSON' * (document is None)}")
        return Page(document, headers, access, path)

    def _access(self, connection: Connection) -> RequestAuth:
        try:
            return self._credentials.access(connection)
        except Unreachable as unreachable:
            raise Down(str(unreachable)) from None


def _send(access: RequestAuth, path: str) -> http.HttpResponse:
    url, headers = access.url(path), {"Accept": "application/json"} | access.headers
    try:
        return http.send_blocking(
            http.HttpRequest(
                "GET", url, headers, None, TIME_LIMIT, _MAX_RESPONSE, connect_timeout=0.8 * TIME_LIMIT, tls=access.tls
            )
        )
    except http.ResponseTimeout:
        raise TimedOut(f"no answer within {TIME_LIMIT} s") from None
    except (http.InvalidRequest, http.UnreadableResponse) as error:
        raise Unknown(str(error)) from None
    except http.RequestNotSent as error:
        raise Down(str(error)) from None
    except http.ConnectionLost as error:
        raise Unreachable(str(error)) from None

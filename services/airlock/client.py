"""A client for systems that publish events over HTTP. Every name in `__all__` is public."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Self, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from airlock.adapters import http
from airlock.domain.backoff import Backoff
from airlock.domain.codec import decode, dumps
from airlock.domain.errors import UsageError
from airlock.domain.tls import TlsFiles

__all__ = ["Client", "Decision", "Event", "Refused", "Result"]

_T = TypeVar("_T")
_File = str | os.PathLike[str] | None
_BATCH_EVENTS, _BATCH_BYTES = 500, 4 * 1024 * 1024
_MAX_RESPONSE = 256 * 1024 * 1024
_BACKOFF = Backoff(first=0.5, longest=10)


class Event(Struct, frozen=True, omit_defaults=True):
    id: str
    type: str
    data: dict[str, Any]
    source: str = ""
    time: datetime | None = None
    partitionkey: str | None = None
    """Events with the same one take effect in order."""


class Decision(Struct, frozen=True):
    dfid: str
    seq: int
    status: str
    reason: str | None
    detail: str
    decided_by: str | None
    action: str | None
    params: dict[str, Any] | None
    result: dict[str, Any] | None


class Result(Struct, frozen=True):
    dfid: str
    repeat: bool
    reason: str | None = None
    detail: str | None = None
    """Why the event is a dead letter, if it is."""
    decision: Decision | None = None
    """Set if `wait` was given and the decision came in time."""


class Refused(Exception):
    """`status` is HTTP's, or None if no answer came. It is always safe to send the same events again."""

    def __init__(self, detail: str, status: int | None) -> None:
        super().__init__(detail)
        self.status = status


class _Accepted(Struct):
    results: list[Result] = []
    decisions: list[Decision | None] = []


class Client:
    def __init__(
        self,
        url: str,
        key: str,
        *,
        tenant: str | None = None,
        patience: float = 60,
        ca_file: _File = None,
        cert_file: _File = None,
        key_file: _File = None,
    ) -> None:
        """After 429, a server's error or no answer, it tries again for up to `patience` seconds.

        `ca_file` has the only authorities to trust. `cert_file` is a client certificate, and `key_file` its key.
        """
        ca, cert, key_path = (os.fspath(path) if path else None for path in (ca_file, cert_file, key_file))
        self._tls = TlsFiles(ca, cert, key_path)
        self._patience = patience
        self._query = {"tenant": tenant} if tenant else {}
        self._url = url
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._proxy = http.environment_proxy(url)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Nothing is left open: the process's clients share connections, which close after two idle seconds."""

    def publish(self, *events: Event, wait: int = 0) -> list[Result]:
        """A result for each event, in order. `wait` is the seconds to wait for the decisions of each request."""
        results: list[Result] = []
        for body in _bodies(events):
            accepted = self._post(_Accepted, "/v1/events", body, {"wait": f"{wait}s"} if wait else {})
            decisions: Sequence[Decision | None] = accepted.decisions or [None] * len(accepted.results)
            results += (
                msgspec.structs.replace(r, decision=d) for r, d in zip(accepted.results, decisions, strict=True)
            )
        return results

    def decision(self, dfid: str) -> Decision | None:
        """The current one, or None if there is none yet."""
        return self._post(list[Decision | None], "/v1/decisions/records", msgspec.json.encode({"dfids": [dfid]}), {})[0]

    def _post(self, kind: type[_T], path: str, body: bytes, query: dict[str, str]) -> _T:
        try:
            url = f"{http.http_url(self._url).rstrip('/')}{path}?{urlencode(self._query | query)}".removesuffix("?")
        except UsageError as error:
            raise Refused(f"no answer came: {error}", None) from None
        request = http.HttpRequest(
            "POST", url, self._headers, body, 90, _MAX_RESPONSE, connect_timeout=30, proxy=self._proxy, tls=self._tls
        )
        deadline, failures = time.monotonic() + self._patience, 0
        while True:
            try:
                response = http.send_blocking(request)
                if response.is_success:
                    return decode(response.body, kind)
                refusal, retry_after = Refused(_detail(response), response.status), response.retry_after
                is_retryable = response.status == 429 or response.status >= 500
            except http.RequestFailed as error:
                refusal, retry_after = Refused(f"no answer came: {error}", None), None
                is_retryable = not isinstance(error, http.InvalidRequest | http.UnreadableResponse)
            failures += 1
            delay = retry_after or _BACKOFF.delay(failures)
            if not is_retryable or time.monotonic() + delay > deadline:
                raise refusal
            time.sleep(delay)


def _bodies(events: Sequence[Event]) -> Iterator[bytes]:
    """NaN is sent as it is, for Airlock to refuse. As null it would pass for a field that was left out."""
    batch: list[str] = []
    size = 0
    for number, event in enumerate(events, 1):
        batch.append(dumps(msgspec.to_builtins(event, builtin_types=(Decimal,), enc_hook=Decimal)))
        size += len(batch[-1])
        if len(batch) == _BATCH_EVENTS or size >= _BATCH_BYTES or number == len(events):
            yield f"[{','.join(batch)}]".encode(errors="backslashreplace")
            batch, size = [], 0


def _detail(response: http.HttpResponse) -> str:
    try:
        return str(json.loads(response.body)["detail"])
    except (ValueError, LookupError, TypeError):
        return f"the server answered {response.status}"

"""Calls operations on a running console."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlencode

import msgspec

from airlock.adapters.http import HttpClient, HttpRequest, RequestFailed, environment_proxy, http_url
from airlock.console.wire import JSON_LINES, SIGNED_BY, STATUS_CODES, Accepted, ErrorBody
from airlock.domain.codec import decode, encode
from airlock.domain.errors import AirlockError, Overloaded, Unavailable, UsageError
from airlock.domain.flow import Json
from airlock.domain.tls import TlsFiles
from airlock.operations.events import submit
from airlock.operations.operation import Operation
from airlock.pipeline.intake.stage import Receipt

_T = TypeVar("_T")
_TIMEOUT = 1_800
"""Seconds. Mining and erasure can take minutes."""
_MAX_BYTES = 2**33
"""No real limit: 2,000 records can each hold a large event."""
_JSON = "application/json"
_ERRORS = {code: kind for kind, code in STATUS_CODES.items()}


class ConsoleClient:
    def __init__(self, url: str, key: str, *, is_local: bool, tls: TlsFiles | None = None) -> None:
        if not (key.isascii() and key.isprintable()):
            raise UsageError("AIRLOCK_KEY holds characters that no key has")
        self._url, self._key, self._tls, self._http = url, key, tls, HttpClient()
        self.signed_by: str | None = None
        """Set once the server has signed with this name, in place of the one that was given."""
        # Never send requests for a server on this machine through a proxy from the environment.
        self._proxy = None if is_local else environment_proxy(url)

    async def close(self) -> None:
        await self._http.close()

    async def call(self, operation: Operation[..., Any], arguments: Mapping[str, Any]) -> Any:
        if operation is submit:
            return await self._submit(arguments["tenant"], arguments["events"])
        segments, query = dict[str, str](), dict[str, Any]()
        for name, value in arguments.items():
            if operation.is_in_path(name):
                segments[name] = _segment(str(value))
            elif name != "body" and value is not None:
                plain = msgspec.to_builtins(value)
                query |= plain if isinstance(value, msgspec.Struct) else {name: plain}
        body = encode(arguments["body"]) if "body" in arguments else None
        path = operation.path.format_map(segments)
        return await self._ask(operation.signature.return_annotation, operation.method, path, query, body)

    async def carry(self) -> None:
        """The server's own workers do this."""

    async def _submit(self, tenant: str, events: Sequence[bytes]) -> list[Receipt]:
        if any(b"\n" in event for event in events):  # the items of an indented JSON file
            body, content_type = b"[%b]" % b",".join(events), _JSON
        else:
            body, content_type = b"\n".join(events), JSON_LINES
        accepted = await self._ask(Accepted, submit.method, submit.path, {"tenant": tenant}, body, content_type)
        return list(map(Receipt, accepted.dfids, accepted.repeats))

    async def _ask(
        self, kind: type[_T], method: str, path: str, query: Json, body: bytes | None, content_type: str = _JSON
    ) -> _T:
        url = f"{http_url(self._url).rstrip('/')}/v1{path}?{urlencode(query, doseq=True, errors='replace')}"
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": content_type}
        request = HttpRequest(
            method, url, headers, body, _TIMEOUT, _MAX_BYTES, connect_timeout=120, proxy=self._proxy, tls=self._tls
        )
        try:
            response = await self._http.send(request)
        except RequestFailed as error:
            raise Unavailable(f"no answer from {self._url}: {error}") from None
        self.signed_by = unquote(response.headers.get(SIGNED_BY, "")) or self.signed_by
        try:
            if response.is_success:
                return decode(response.body, kind)
            detail = decode(response.body, ErrorBody).detail
        except (msgspec.DecodeError, ValueError):
            raise AirlockError(f"{self._url} answered {response.status}, but not as Airlock would") from None
        if response.status == STATUS_CODES[Overloaded]:
            raise Overloaded(detail, math.ceil(response.retry_after or 1))
        raise _ERRORS.get(response.status, AirlockError)(detail)


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace").replace(".", "%2E")

"""What webhooks and HTTP calls share: one request, and what its response says about the effect."""

from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from airlock.actions.base import SlowKind
from airlock.actions.results import Failed, Retryable, SendResult, Succeeded, Uncertain, as_result
from airlock.adapters.facts.credentials import RequestAuth
from airlock.adapters.http import HttpClient, HttpRequest, HttpResponse, RequestFailed, RequestNotSent
from airlock.domain.claim import Target
from airlock.domain.flow import Flow, Json
from airlock.domain.tracing import TRACEPARENT
from airlock.domain.values import read_json

_MAX_TEXT_KEPT = 2_000
_MAX_BYTES_READ = 1024 * 1024
"""More than a result can hold, so that a long list of errors is still seen."""
_MOVED = (301, 307, 308)
_GONE = (404, 405, 410)


class WebKind(SlowKind):
    has_one_url: ClassVar[bool] = False
    """When all flows share the URL, a wrong URL is an outage. Otherwise it fails only the one flow."""

    @cached_property
    def _http(self) -> HttpClient:
        return HttpClient()

    async def close(self) -> None:
        await self._http.close()

    async def _exchange(
        self,
        flow: Flow,
        target: Target,
        method: str,
        url: str,
        access: RequestAuth,
        headers: dict[str, str],
        body: bytes | None,
    ) -> tuple[int | None, SendResult]:
        trace = flow.event.traceparent
        headers = headers | {"Idempotency-Key": flow.dfid} | ({TRACEPARENT: trace} if trace else {})
        # The status decides the outcome, even if the body then breaks off.
        request = HttpRequest(
            method, url, headers, body, target.timeout, _MAX_BYTES_READ, allow_partial=True, tls=access.tls
        )
        try:
            response = await self._http.send(request)
        except RequestNotSent as error:
            return None, Retryable(str(error))
        except RequestFailed as error:
            return None, Uncertain(str(error))
        text = access.redact(response.body.decode("utf-8-sig", errors="replace"), and_url=response.status >= 300)
        return response.status, _result(response, text, has_one_url=self.has_one_url)


def _result(response: HttpResponse, text: str, *, has_one_url: bool) -> SendResult:
    status, pause = response.status, response.retry_after
    if 200 <= status < 300:
        return Succeeded(f"it answered {status}", _result_of_body(text), _complaint(text))
    said = " ".join(text[:300].replace("\0", "").split())
    cause = f"it answered {status}" + (f": {said}" if said else "")
    if status in (401, 407, 429) or (has_one_url and status in _MOVED):
        return Retryable(cause, pause)
    if status in (403, 408, 425) or (has_one_url and status in _GONE):
        return Retryable(cause, pause, affects_all_flows=False)
    if status in _MOVED or 400 <= status < 500:
        return Failed(cause)
    # A proxy may give any 5xx after the server has acted, and 302 or 303 is how a form says "done".
    return Uncertain(cause, pause)


def _complaint(text: str) -> str | None:
    try:
        answer = read_json(text)
    except (ValueError, RecursionError):
        return None
    for key, value in answer.items() if isinstance(answer, dict) else ():
        if key.lower() in ("ok", "success") and (value is False or value == "false"):
            return f'"{key}" is false'
        if key.lower() in ("error", "errors") and value and value != "false":
            return f'"{key}" is not empty'
    return None


def _result_of_body(text: str) -> Json | None:
    if not text.strip():
        return None
    with suppress(ValueError, RecursionError):
        if (result := as_result(read_json(text))) is not None:
            return result
    return {"body": text[:_MAX_TEXT_KEPT].replace("\0", "")}

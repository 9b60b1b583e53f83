"""Reading requests and writing answers."""

from typing import TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from airlock.console.api import MAX_BODY_BYTES, MAX_EVENTS
from airlock.console.wire import JSON_LINES, STATUS_CODES, TooLarge
from airlock.flow.errors import UsageError
from airlock.flow.message import encode
from airlock.flow.selection import Selection
from airlock.flow.values import read_json
from airlock.intake.envelope import spell

_T = TypeVar("_T")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}


def answer(content: object, status: int = 200) -> Response:
    return Response(encode(content), status, _HEADERS.get(status), media_type="application/json")


async def refuse(_: Request, error: Exception) -> Response:
    status = next(code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
    return answer({"detail": str(error).encode(errors="replace").decode()}, status)


async def misfit(request: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    return await refuse(request, UsageError(f"{fault['loc'][-1]}: {fault['msg']}"))


async def body_of(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge(f"the request is larger than {MAX_BODY_BYTES // 2**20} MiB")
    return bytes(body)


async def parsed(request: Request, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(await body_of(request), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"the request's body does not fit: {error}") from None


def selection_in(request: Request) -> Selection:
    query = request.query_params
    written = {name: value for name, value in query.items() if value and name not in ("tenant", "after", "limit")}
    try:
        return msgspec.convert(written | {"dfids": query.getlist("dfids")}, Selection)
    except msgspec.ValidationError as error:
        raise UsageError(f"the query does not fit: {error}") from None


def events_in(body: bytes, content_type: str) -> list[bytes]:
    """One event, an array of them, or JSON Lines. What is wrong inside an event is for intake to say."""
    if content_type.startswith(JSON_LINES):
        events = [line for line in body.split(b"\n") if line.strip()]
    else:
        try:
            document = read_json(body.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"the body is not JSON, so nothing was accepted: {error}") from None
        events = [spell(event) for event in document[: MAX_EVENTS + 1]] if isinstance(document, list) else [body]
    if len(events) > MAX_EVENTS:
        raise TooLarge(f"a request may hold up to {MAX_EVENTS:,} events")
    return events

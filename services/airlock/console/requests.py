"""Reading requests and writing answers."""

from typing import TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.datastructures import QueryParams
from fastapi.exceptions import RequestValidationError

from airlock.console.api import MAX_BODY_BYTES, MAX_EVENTS
from airlock.console.wire import JSON_LINES, STATUS_CODES, Problem, TooLarge
from airlock.flow.errors import Overloaded, UsageError
from airlock.flow.message import encode
from airlock.flow.selection import Selection
from airlock.flow.values import read_json
from airlock.intake.envelope import spell

_T = TypeVar("_T")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def answer(content: object, status: int = 200) -> Response:
    return Response(encode(content), status, _HEADERS.get(status), media_type="application/json")


def status_of(error: Exception) -> int:
    return next(code for kind, code in STATUS_CODES.items() if isinstance(error, kind))


async def refuse(_: Request, error: Exception) -> Response:
    response = answer(Problem(str(error).encode(errors="replace").decode()), status_of(error))
    if isinstance(error, Overloaded):
        response.headers["Retry-After"] = str(error.seconds)
    return response


def misfit(error: RequestValidationError) -> UsageError:
    fault = error.errors()[0]
    return UsageError(f"{fault['loc'][-1]}: {fault['msg']}")


def refuse_nul(request: Request) -> None:
    """PostgreSQL cannot be asked about one."""
    if "\0" in request.scope["path"] or any("\0" in value for _, value in request.query_params.multi_items()):
        raise UsageError("the address holds a NUL character")


async def body_of(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise TooLarge(f"the request is larger than {limit // 2**20} MiB")
    return bytes(body)


async def parsed(request: Request, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(await body_of(request), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"the request's body does not fit: {error}") from None


def selection_in(query: QueryParams) -> Selection:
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

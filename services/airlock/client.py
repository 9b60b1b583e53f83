"""A client for systems that publish events over HTTP. Every name in `__all__` is public."""

import json
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Self, TypeVar

import httpx
import msgspec
from msgspec import Struct

from airlock.flow.clock import retry_after

__all__ = ["Client", "Decision", "Event", "Refused", "Result"]

_T = TypeVar("_T")
_AT_ONCE, _BYTES_AT_ONCE = 500, 4 * 1024 * 1024


class Event(Struct, frozen=True, omit_defaults=True):
    id: str
    type: str
    data: dict[str, Any]
    source: str = ""
    time: datetime | None = None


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
    """If it was waited for, and came in time."""


class Refused(Exception):
    """`status` is HTTP's, or None if no answer came. It is always safe to send the same events again."""

    def __init__(self, detail: str, status: int | None) -> None:
        super().__init__(detail)
        self.status = status


class _Accepted(Struct):
    results: list[Result] = []
    decisions: list[Decision | None] = []


class Client:
    def __init__(self, url: str, key: str, *, tenant: str | None = None, patience: float = 60) -> None:
        """After 429, a server's error or no answer, it tries again for up to `patience` seconds."""
        self._patience = patience
        self._query = {"tenant": tenant} if tenant else {}
        self._http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=90)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def publish(self, *events: Event, wait: int = 0) -> list[Result]:
        """A result for each event, in order. `wait` is the seconds to wait for the decisions of each request."""
        results: list[Result] = []
        for body in _bodies(events):
            accepted = self._ask(_Accepted, "/v1/events", body, {"wait": f"{wait}s"} if wait else {})
            decisions: Sequence[Decision | None] = accepted.decisions or [None] * len(accepted.results)
            results += (
                msgspec.structs.replace(r, decision=d) for r, d in zip(accepted.results, decisions, strict=True)
            )
        return results

    def decision(self, dfid: str) -> Decision | None:
        """The current one, or None if there is none yet."""
        return self._ask(list[Decision | None], "/v1/decisions/records", msgspec.json.encode({"dfids": [dfid]}), {})[0]

    def _ask(self, kind: type[_T], path: str, body: bytes, query: dict[str, str]) -> _T:
        deadline, pause = time.monotonic() + self._patience, 0.25
        while True:
            try:
                answer = self._http.post(
                    path, content=body, params=self._query | query, headers={"Content-Type": "application/json"}
                )
                if answer.is_success:
                    return msgspec.json.decode(answer.content, type=kind)
                refusal, asked = (
                    Refused(_detail(answer), answer.status_code),
                    retry_after(answer.headers.get("retry-after")),
                )
            except httpx.TransportError as error:
                refusal, asked = Refused(f"no answer came: {type(error).__name__}", None), None
            pause = asked or min(2 * pause, 10)
            if (
                not (refusal.status in (None, 429) or (refusal.status or 0) >= 500)
                or time.monotonic() + pause > deadline
            ):
                raise refusal
            time.sleep(pause)


def _bodies(events: Sequence[Event]) -> Iterator[bytes]:
    """NaN is sent as it is, for Airlock to refuse. As null it would pass for a field that was left out."""
    batch: list[str] = []
    size = 0
    for number, event in enumerate(events, 1):
        batch.append(json.dumps(msgspec.to_builtins(event, builtin_types=(Decimal,)), default=float))
        size += len(batch[-1])
        if len(batch) == _AT_ONCE or size >= _BYTES_AT_ONCE or number == len(events):
            yield f"[{','.join(batch)}]".encode()
            batch, size = [], 0


def _detail(answer: httpx.Response) -> str:
    try:
        return str(answer.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return f"the server answered {answer.status_code}"

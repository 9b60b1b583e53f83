"""A client for systems that publish events over HTTP. Every name in `__all__` is public."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar

import httpx
import msgspec
from msgspec import Struct

from airlock.flow.clock import retry_after

__all__ = ["Client", "Decision", "Event", "Refused", "Result"]

_T = TypeVar("_T")
_AT_ONCE = 500


class Event(Struct, frozen=True, omit_defaults=True):
    id: str
    type: str
    data: Mapping[str, Any]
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
        """A result for each event, in order. `wait` is the seconds to wait for the decisions of each 500."""
        results: list[Result] = []
        for start in range(0, len(events), _AT_ONCE):
            body = _ENCODER.encode(events[start : start + _AT_ONCE])
            accepted = self._ask(_Accepted, "/v1/events", body, {"wait": f"{wait}s"} if wait else {})
            decisions: Sequence[Decision | None] = accepted.decisions or [None] * len(accepted.results)
            results += (
                msgspec.structs.replace(r, decision=d) for r, d in zip(accepted.results, decisions, strict=True)
            )
        return results

    def decision(self, dfid: str) -> Decision | None:
        """The current one, or None if there is none yet."""
        return self._ask(list[Decision | None], "/v1/decisions/records", _ENCODER.encode({"dfids": [dfid]}), {})[0]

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


_ENCODER = msgspec.json.Encoder(decimal_format="number")


def _detail(answer: httpx.Response) -> str:
    try:
        return str(answer.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return f"the server answered {answer.status_code}"

"""A client for systems that publish events and run jobs over HTTP. Every name in `__all__` is public."""

import json
import os
import time
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Self, TypeVar
from urllib.parse import urlencode
from uuid import uuid4

import msgspec
from msgspec import Struct

from airlock.adapters import http
from airlock.domain.backoff import Backoff
from airlock.domain.codec import decode, dumps
from airlock.domain.errors import UsageError
from airlock.domain.job import job_name
from airlock.domain.tls import TlsFiles

__all__ = ["Client", "Decision", "Event", "Job", "Refused", "Result", "Row"]

_T = TypeVar("_T")
_File = str | os.PathLike[str] | None
_BATCH_EVENTS, _BATCH_BYTES = 500, 4 * 1024 * 1024
_MAX_RESPONSE = 256 * 1024 * 1024
_TIMEOUT, _LONG_TIMEOUT = 90, 1_800
"""Seconds. Starting or retrying a job goes over all its rows."""
_ASK_EVERY, _WAIT_FOR_THE_LOG = 0.5, 120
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


class Job(Struct, frozen=True, kw_only=True):
    name: str
    state: str
    detail: str | None
    """Why it is paused, waiting or cancelled."""
    is_moving: bool
    """It is running, or is cancelled and its remaining rows are still being skipped."""
    total: int
    pending: int
    counts: dict[str, int]
    """By status. With `pending` they add up to `total`."""
    reasons: dict[str, int]
    failed: int
    children: dict[str, int]
    sums: dict[str, Decimal]
    """AGENT.ACTION.PARAMETER -> its exact total over the executed flows."""
    cost_usd: float
    rows_per_second: float | None
    seconds_left: float | None
    started_at: datetime
    ended_at: datetime | None


class Row(Struct, frozen=True):
    row: int
    id: str | None
    input: dict[str, Any] | None
    status: str | None
    """None while it is pending."""
    decision: Decision | None = msgspec.field(name="record")


class Refused(Exception):
    """`status` is HTTP's, or None if no answer came. It is always safe to send the same events again."""

    def __init__(self, detail: str, status: int | None) -> None:
        super().__init__(detail)
        self.status = status


class _Accepted(Struct):
    results: list[Result] = []
    decisions: list[Decision | None] = []


class _Jobs(Struct):
    jobs: list[Job]
    next: int | None


class _Rows(Struct):
    rows: list[Row]
    next: int | None


class _AboutAJob(Struct):
    job: Job
    warnings: list[str] = []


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
        for batch in _batches(events):
            accepted = self._ask(
                _Accepted, "/v1/events", b"[%b]" % b",".join(batch), {"wait": f"{wait}s"} if wait else {}
            )
            decisions: Sequence[Decision | None] = accepted.decisions or [None] * len(accepted.results)
            results += (
                msgspec.structs.replace(r, decision=d) for r, d in zip(accepted.results, decisions, strict=True)
            )
        return results

    def decision(self, dfid: str) -> Decision | None:
        """The current one, or None if there is none yet."""
        return self._post(list[Decision | None], "/v1/decisions/records", {"dfids": [dfid]})[0]

    def start_job(
        self,
        name: str,
        rows: Iterable[Event | Mapping[str, Any]] | None = None,
        *,
        sql: str | None = None,
        database: str | None = None,
        type: str | None = None,
        id_column: str | None = None,
        repeats: Literal["skip", "new"] | None = None,
        first: int | None = None,
        rate: str | None = None,
        max_failed: int | str | None = None,
        again: bool = False,
    ) -> Job:
        """Start a job on `rows`, or on those that the server gets for `sql`. The same name and rows again resume it.

        `rows` are read once, a few at a time, and are taken as the lines of a JSON Lines file would be.
        Nothing is decided unless all of them have been read.
        """
        if (rows is None) == (sql is None) or (sql is None) != (database is None):
            raise TypeError("give either rows, or sql and database")
        if isinstance(rows, str | bytes | Mapping):
            raise TypeError("rows is an iterable of events or mappings, and not one row or a file's name")
        body: dict[str, Any] = {
            "name": _checked(name),
            "type": type,
            "id_column": id_column,
            "repeats": repeats,
            "again": again,
        }
        body |= _limits(first, rate, max_failed)
        if rows is None:
            started = self._post(
                _AboutAJob, "/v1/job-queries", body | {"sql": sql, "database": database}, _LONG_TIMEOUT
            )
            for warning in started.warnings:
                warnings.warn(warning, stacklevel=2)
            return started.job
        upload, total = f"/v1/job-uploads/{uuid4().hex}", 0
        for batch in _batches(rows):
            # In base64, since a row with NaN is not JSON, and must not spoil the request.
            self._post(object, upload, {"first": total + 1, "events": [b64encode(row).decode() for row in batch]})
            total += len(batch)
        return self._post(Job, f"{upload}/start", body | {"total": total}, _LONG_TIMEOUT)

    def job(self, name: str) -> Job:
        return self._ask(Job, _path(name), None, {})

    def jobs(self) -> Iterator[Job]:
        """The newest first. A publisher's key sees only those that it started."""
        before: int | None = 0
        while before is not None:
            page = self._ask(_Jobs, "/v1/jobs", None, {"before": str(before)})
            yield from page.jobs
            before = page.next

    def wait_for_job(self, name: str, timeout: float | None = None) -> Job:
        """Until it is no longer running: look at its `state`. Raises TimeoutError after `timeout` seconds."""
        started = time.monotonic()
        while (job := self.job(name)).is_moving:
            if timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"the job {name} still has {job.pending:,} rows pending")
            time.sleep(_ASK_EVERY)
        return job

    def pause_job(self, name: str, *, by: str = "", note: str = "") -> Job:
        """Once this has returned, no new claim of the job succeeds. `by` defaults to the key's name."""
        return self._post(Job, f"{_path(name)}/pause", {"by": by, "note": note})

    def resume_job(
        self,
        name: str,
        *,
        first: int | None = None,
        rate: str | None = None,
        max_failed: int | str | None = None,
        by: str = "",
        note: str = "",
    ) -> Job:
        """A `rate` or a `max_failed` that is not given stays as it was, and "none" lifts one."""
        return self._post(Job, f"{_path(name)}/resume", {"by": by, "note": note} | _limits(first, rate, max_failed))

    def cancel_job(self, name: str, *, by: str = "", note: str = "") -> Job:
        """As `pause_job`, but for good. Its remaining rows are then skipped."""
        return self._post(Job, f"{_path(name)}/cancel", {"by": by, "note": note})

    def retry_job(self, name: str, *, by: str = "", note: str = "") -> Job:
        """Offer again the rows that provably had no effect. It takes an operator's key."""
        return self._post(_AboutAJob, f"{_path(name)}/retry", {"by": by, "note": note}, _LONG_TIMEOUT).job

    def job_results(self, name: str) -> Iterator[Row]:
        """One for each row, in the order of the input. Each that has a status has its decision."""
        after: int | None = 0
        while after is not None:
            page = self._logged_rows(name, after)
            yield from page.rows
            after = page.next

    def _logged_rows(self, name: str, after: int) -> _Rows:
        """A record reaches the log a moment after its row's status has changed."""
        for _ in range(int(_WAIT_FOR_THE_LOG / _ASK_EVERY)):
            page = self._ask(_Rows, f"{_path(name)}/results", None, {"after": str(after)})
            if all(each.decision or not each.status for each in page.rows):
                return page
            time.sleep(_ASK_EVERY)
        raise Refused(f"the log lacks records of rows after {after:,}; is the monitor running?", 503)

    def _post(self, kind: type[_T], path: str, body: Mapping[str, object], timeout: float = _TIMEOUT) -> _T:
        return self._ask(kind, path, _as_json(body), {}, timeout)

    def _ask(
        self, kind: type[_T], path: str, body: bytes | None, query: dict[str, str], timeout: float = _TIMEOUT
    ) -> _T:
        """With no body it is a GET."""
        try:
            url = f"{http.http_url(self._url).rstrip('/')}{path}?{urlencode(self._query | query)}".removesuffix("?")
        except UsageError as error:
            raise Refused(f"no answer came: {error}", None) from None
        request = http.HttpRequest(
            "GET" if body is None else "POST",
            url,
            self._headers,
            body,
            timeout,
            _MAX_RESPONSE,
            connect_timeout=30,
            proxy=self._proxy,
            tls=self._tls,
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


def _batches(events: Iterable[Any]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for event in events:
        batch.append(_as_json(dict(event) if hasattr(event, "keys") else event))  # such as a row of a database
        size += len(batch[-1])
        if len(batch) == _BATCH_EVENTS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _as_json(value: object) -> bytes:
    """NaN is sent as it is, for Airlock to refuse. As null it would pass for a field that was left out."""
    plain = msgspec.to_builtins(value, builtin_types=(Decimal,), enc_hook=Decimal)
    return dumps(plain).encode(errors="backslashreplace")


def _limits(first: int | None, rate: str | None, max_failed: int | str | None) -> dict[str, Any]:
    return {"first": first, "rate": rate, "max_failed": None if max_failed is None else str(max_failed)}


def _path(job: str) -> str:
    return f"/v1/jobs/{_checked(job)}"


def _checked(job: str) -> str:
    try:
        return job_name(job)
    except UsageError as error:
        raise Refused(str(error), 400) from None


def _detail(response: http.HttpResponse) -> str:
    try:
        return str(json.loads(response.body)["detail"])
    except (ValueError, LookupError, TypeError):
        return f"the server answered {response.status}"

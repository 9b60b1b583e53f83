"""The rows of jobs. They are uploaded in parts, and a job then names the upload, which can no longer change."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

import cramjam
import msgspec
from sqlalchemy import ColumnElement, delete, exists, insert, select, tuple_, update

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import job_inputs, jobs
from airlock.domain.clock import to_micros
from airlock.domain.codec import decode, encode
from airlock.domain.errors import UsageError

MOST_COLUMNS = 1_000
_PART = job_inputs.c
_DIGESTS = 2**128


class Row(msgspec.Struct, frozen=True, array_like=True, gc=False):
    number: int
    event: bytes
    """Empty once it has been erased."""
    is_repeat: bool = False
    """Its data was decided before under another id, and the job was told to skip such rows."""


class Input(NamedTuple):
    total: int
    digest: str


class _Data(msgspec.Struct, gc=False):
    data: dict[str, msgspec.Raw]


_ROWS = msgspec.msgpack.Decoder(list[Row])
_DATA = msgspec.json.Decoder(_Data)


def part_of(rows: Sequence[Row]) -> dict[str, object]:
    """Consecutive rows as they are stored. This takes a while, so it is done outside the transaction."""
    columns: dict[str, object] = {}
    for row in rows:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):  # it will be a dead letter
            columns |= _DATA.decode(row.event).data
    # A sum of digests does not depend on the order of the rows, which a query need not keep, or on the parts.
    total = sum(int.from_bytes(sha256(row.event).digest()) for row in rows)
    names = encode(list(columns)[:MOST_COLUMNS]).decode()
    return {"first": rows[0].number, "count": len(rows), "digest": _hex(total), "columns": names, "body": _packed(rows)}


def lock(transaction: Transaction, tenant: str, *, alone: bool) -> None:
    """Parts may be added side by side, but not while a job starts on them."""
    transaction.lock({f"uploads {tenant}": alone})


def put(transaction: Transaction, tenant: str, upload: str, part: dict[str, object], now: datetime) -> None:
    """Sending a part again replaces it."""
    transaction.connection.execute(delete(job_inputs).filter_by(tenant=tenant, upload=upload, first=part["first"]))
    transaction.connection.execute(
        insert(job_inputs), part | {"tenant": tenant, "upload": upload, "at": to_micros(now)}
    )


def summary(transaction: Transaction, tenant: str, upload: str) -> Input:
    """Raises UsageError if rows are missing between its parts, or are in two."""
    parts = select(_PART.first, _PART["count"], _PART.digest).filter_by(tenant=tenant, upload=upload)
    total = digests = 0
    for first, count, digest in transaction.connection.execute(parts.order_by(_PART.first)):
        if first != total + 1:
            raise UsageError(f"in the upload, row {total:,} is followed by row {first:,}")
        total, digests = total + count, digests + int(digest, 16)
    return Input(total, _hex(digests))


def columns_of(transaction: Transaction, tenant: str, upload: str) -> list[str]:
    """The keys of the rows' data, in the order in which they first appear."""
    parts = select(_PART["columns"]).filter_by(tenant=tenant, upload=upload).order_by(_PART.first)
    names = dict.fromkeys(name for listed in transaction.connection.scalars(parts) for name in decode(listed))
    return list(names)[:MOST_COLUMNS]


def rows_from(transaction: Transaction, tenant: str, upload: str, first: int, most: int, most_bytes: int) -> list[Row]:
    rows, size = list[Row](), 0
    for row in (row for part in parts_from(transaction, tenant, upload, first) for row in part if row.number >= first):
        rows.append(row)
        if len(rows) == most or (size := size + len(row.event)) >= most_bytes:
            break
    return rows


def parts_of(transaction: Transaction, tenant: str) -> list[tuple[str, int]]:
    """The upload and the first row of each."""
    parts = transaction.connection.execute(select(_PART.upload, _PART.first).filter_by(tenant=tenant))
    return [(upload, first) for upload, first in parts]


def parts_from(transaction: Transaction, tenant: str, upload: str, number: int) -> Iterator[list[Row]]:
    """The part that has this row, and then the others, read one at a time."""
    parts = select(_PART.body).filter_by(tenant=tenant, upload=upload).order_by(_PART.first.desc()).limit(1)
    while body := transaction.connection.scalar(parts.where(_PART.first <= number)):
        if (rows := _ROWS.decode(cramjam.zstd.decompress(body)))[-1].number < number:
            return
        yield rows
        number = rows[-1].number + 1


def rewrite(transaction: Transaction, tenant: str, upload: str, rows: Sequence[Row]) -> None:
    """Replace a part's rows. Its digest stays, so that the input is still known if it comes again."""
    part = update(job_inputs).filter_by(tenant=tenant, upload=upload, first=rows[0].number)
    transaction.connection.execute(part.values(body=_packed(rows)))


def discard(transaction: Transaction, tenant: str, upload: str) -> None:
    transaction.connection.execute(delete(job_inputs).filter_by(tenant=tenant, upload=upload).where(~_is_named()))


def let_go(transaction: Transaction, tenants: Sequence[str], ended_before: datetime) -> None:
    """These jobs no longer name their uploads, so that `forget` deletes them."""
    ended = update(jobs).where(jobs.c.tenant.in_(tenants), jobs.c.ended_at < to_micros(ended_before))
    transaction.connection.execute(ended.where(jobs.c.input.is_not(None)).values(input=None))


def forget(before: datetime, transaction: Transaction, limit: int) -> int:
    """Delete old parts of uploads that no job names."""
    key = _PART.tenant, _PART.upload, _PART.first
    old = select(*key).where(_PART.at < to_micros(before), ~_is_named()).limit(limit)
    return transaction.connection.execute(delete(job_inputs).where(tuple_(*key).in_(old))).rowcount


def _is_named() -> ColumnElement[bool]:
    return exists().where(jobs.c.tenant == _PART.tenant, jobs.c.input == _PART.upload)


def _packed(rows: Sequence[Row]) -> bytes:
    return bytes(cramjam.zstd.compress(msgspec.msgpack.encode(rows), level=1))


def _hex(total: int) -> str:
    return f"{total % _DIGESTS:032x}"

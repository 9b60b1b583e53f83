"""Reads a file of events (JSON Lines, JSON or CSV) as native events, one line of bytes each.

A record that is wrong is handed on as it is, to become a dead letter. A file that is wrong is refused
before any of it is decided.
"""

import codecs
import json
from collections.abc import Iterable, Iterator
from hashlib import file_digest
from pathlib import Path
from typing import Annotated, Any

import msgspec

from airlock.contract.problems import unknown
from airlock.contract.table import Row, Table, TableError
from airlock.flow.errors import UsageError
from airlock.flow.values import read_json
from airlock.intake.arrays import items_of
from airlock.intake.cells import AmbiguousCell, EventTypes, typed
from airlock.intake.envelope import FAULT, spell

_NOT_UTF8 = "is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"


class _Whole(msgspec.Struct, gc=False):
    id: Annotated[str, msgspec.Meta(min_length=1)] | int
    type: msgspec.Raw
    data: msgspec.Raw


_WHOLE = msgspec.json.Decoder(_Whole)


class EventFile:
    def __init__(self, path: Path, types: EventTypes | None, event_type: str | None) -> None:
        """`types` is what the tenant handles, where that is known. `event_type` is for records that name none."""
        if types and event_type and event_type not in types:
            raise UsageError(f"--type: {unknown('type', event_type, types)}")
        self._path = path
        self._types = types or {}
        self._is_type_inferred = event_type is None
        self.unread: list[str] = []
        self.absent: list[str] = []
        self._type = event_type or (next(iter(self._types)) if len(self._types) == 1 else None)
        try:
            if path.exists() and not path.is_file():
                raise UsageError(f"{path} is not a regular file; it is read twice, so save it first")
            with path.open("rb") as file:
                if b"\0" in file.read(4):
                    raise UsageError(f"{path} {_NOT_UTF8}")
                file.seek(0)
                self._digest = file_digest(file, "sha256").hexdigest()[:16]
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        self.without_id = 0
        self.count = sum(1 for _ in self)

    def __iter__(self) -> Iterator[bytes]:
        self.without_id = 0
        suffix = self._path.suffix.lower()
        try:
            if suffix in (".csv", ".tsv"):
                yield from self._rows()
            elif suffix in (".jsonl", ".ndjson"):
                yield from self._lines()
            elif suffix == ".json":
                yield from self._document()
            else:
                raise UsageError(f"{self._path}: its name must end in .jsonl, .ndjson, .json, .csv or .tsv")
        except UnicodeDecodeError:
            raise UsageError(f"{self._path} {_NOT_UTF8}") from None

    def _lines(self) -> Iterator[bytes]:
        # Latin-1 maps bytes one to one: this splits on any line ending, and bad bytes spoil only their own line.
        with self._path.open(encoding="latin-1") as file:
            lines = (line.encode("latin-1").removeprefix(codecs.BOM_UTF8).strip() for line in file)
            for number, line in enumerate(filter(None, lines), 1):
                if number == 1 and line in (b"[", b"{"):
                    raise UsageError(f"{self._path} needs one event a line; for an array, name the file .json")
                yield line if _is_whole(line) else self._completed(line, number)

    def _completed(self, line: bytes, number: int) -> bytes:
        try:
            record = read_json(line.decode())
        except (ValueError, RecursionError):
            return line
        envelope = self._envelope(record, number)
        return line if envelope is record else spell(envelope)

    def _document(self) -> Iterator[bytes]:
        with self._path.open(encoding="utf-8-sig") as file:
            lines = 0
            while (first := file.read(1)).isspace():
                lines += first == "\n"
            try:
                if first == "[":
                    records: Iterable[Any] = items_of(file)
                elif first == "{" and _is_one_of_several(first + file.readline(), file):
                    yield from self._lines()  # JSON Lines often goes by this suffix
                    return
                else:
                    records = [read_json(self._path.read_text(encoding="utf-8-sig").strip())] if first else []
                for number, record in enumerate(records, 1):
                    yield spell(self._envelope(record, number))
            except json.JSONDecodeError as error:
                raise UsageError(f"{self._path}:{lines + error.lineno}: not JSON: {error.msg}") from None
            except UnicodeDecodeError:
                raise
            except (RecursionError, ValueError):
                raise UsageError(f"{self._path} is nested too deeply to be read, or has an endless number") from None

    def _envelope(self, record: Any, number: int) -> Any:
        if not isinstance(record, dict) or "specversion" in record:
            return record
        flat_fields = self._types.get(self._type or "", {})
        if "data" not in record or ("data" in flat_fields and "type" not in record):
            if self._type is None and "type" in record:
                return record  # a native event that has lost its data
            self._check_own_type(record.get("type"))
            data = {name: value for name, value in record.items() if name != "id" or "id" in flat_fields}
            record = {"id": record.get("id"), "data": data}
        if "type" not in record:
            record = record | {"type": self._flat_type()}
        return record | {"id": self._made_id(number)} if record.get("id") in (None, "") else record

    def _rows(self) -> Iterator[bytes]:
        columns = self._types.get(event_type := self._flat_type())
        if columns is None:
            raise UsageError(f"{self._path}: reading CSV takes the contract's field types; name --contracts")
        needed = [name for name, column in columns.items() if not column.optional]
        with self._path.open(encoding="utf-8-sig", newline="") as file:
            table = Table(str(self._path), file, {"id", *columns}, needed)
            self.unread = [name for name in table.columns if name and name != "id" and name not in columns]
            self.absent = [name for name in columns if name not in table.columns]
            for number, row in enumerate(table, 1):
                self._check_own_type(row.cells.get("type"))
                envelope = {"id": row.cells.get("id") or self._made_id(number), "type": event_type}
                fault = {FAULT: f"line {row.line}: {row.fault}"} if row.fault else {}
                yield spell(envelope | fault | {"data": self._data(table, row)})

    def _data(self, table: Table, row: Row) -> dict[str, Any]:
        columns, data = self._types[self._flat_type()], {}
        for name, cell in row.cells.items():
            try:
                if name in columns and not row.fault:
                    data[name] = typed(cell, columns[name], table.separator)
                elif name != "id":
                    data[name] = cell or None
            except AmbiguousCell as error:
                raise TableError(table.name, row.line, f"{name}: {error}") from None
        return {name: value for name, value in data.items() if value is not None}

    def _check_own_type(self, written: object) -> None:
        """A flat record's `type` is data. But a type that was only inferred must not overrule it in silence."""
        if (
            written
            and written != self._type
            and self._is_type_inferred
            and "type" not in self._types[self._flat_type()]
        ):
            raise UsageError(
                f"{self._path} has a flat record whose type is {written!r:.80}. "
                f"If that is only data, and all are of type {self._type}, say so with --type"
            )

    def _flat_type(self) -> str:
        if self._type is None:
            choices = f" (one of {', '.join(self._types)})" if self._types else ""
            raise UsageError(f"{self._path} has records that name no type; give it with --type{choices}")
        return self._type

    def _made_id(self, number: int) -> str:
        self.without_id += 1
        return f"{self._digest}-{number}"


def _is_whole(line: bytes) -> bool:
    """Whether it has its id, type and data, so that there is nothing to add. Intake will read what is in them."""
    try:
        return bool(_WHOLE.decode(line))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False


def _is_one_of_several(line: str, rest: Iterable[str]) -> bool:
    try:
        read_json(line)
    except ValueError:
        return False
    return any(map(str.strip, rest))

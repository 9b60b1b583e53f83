"""Reads a file of events (JSON Lines, JSON or CSV) as the bytes of native events.

A record that is wrong is handed on as it is, to become a dead letter. A file that is wrong, or has a record
past the limit, is refused before any of it is decided.
"""

import codecs
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from hashlib import file_digest
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
from msgspec.structs import replace

from airlock.contract.agent_keys.judgment import PROPOSAL
from airlock.contract.files.reading import (
    MAX_RECORD_BYTES,
    NOT_UTF8,
    FileError,
    decoded,
    lines_of,
    opened,
    skip_bom,
    whole,
)
from airlock.contract.files.table import CsvRow, Table, normalised
from airlock.contract.problems import unknown
from airlock.domain.errors import UsageError
from airlock.domain.flow import Event
from airlock.domain.identity import event_digest
from airlock.domain.values import UnsafeValue, read_json
from airlock.pipeline.intake.arrays import items_of
from airlock.pipeline.intake.cells import Column, ColumnReader, EventTypes, UnclearCell
from airlock.pipeline.intake.envelope import FAULT, PARTITION_KEY, fitted, parse, read_event, spell, with_proposal
from airlock.pipeline.intake.spellings import time_readings
from airlock.pipeline.intake.totals import label_of, lines_of_totals


class _Whole(msgspec.Struct, gc=False):
    id: Annotated[str, msgspec.Meta(min_length=1)] | int
    type: msgspec.Raw
    data: msgspec.Raw


_WHOLE = msgspec.json.Decoder(_Whole)
_TEXT = Column("string", optional=True)
_TIME = Column("string", optional=True, format="date-time")


class EventFile:
    def __init__(
        self, path: Path, types: EventTypes | None, event_type: str | None, id_column: str | None = None, name: str = ""
    ) -> None:
        """`types` is what the tenant handles, where that is known. `event_type` is for records that name none.

        `name` is what errors call a temporary copy.
        """
        if types and event_type and event_type not in types:
            raise UsageError(f"--type: {unknown('type', event_type, types)}")
        self.path, self.name = path, name or str(path)
        self.id_column = None if id_column is None or normalised(id_column) == "id" else id_column
        self._needs_ids = id_column is not None
        self._has_id_column = False
        self._given = 0
        self._types = types or {}
        self._is_type_inferred = event_type is None
        self.unread: list[str] = []
        self.absent: list[str] = []
        self.doubtful_line: int | None = None
        self._type = event_type or (next(iter(self._types)) if len(self._types) == 1 else None)
        self._readers: dict[str, ColumnReader] = {}
        self._lines_of_totals: set[int] = set()
        self._times = ColumnReader("time", _TIME)
        self.without_id = 0
        self.count = sum(1 for _ in self)
        if (
            self._needs_ids
            and self._given
            and not self._has_id_column
            and (self.id_column or self._given == self.count)
        ):
            raise UsageError(f"--id: no record of {self.name} has a value for {id_column}")

    @property
    def warnings(self) -> list[str]:
        """What may be a mistake in a file that can be read."""
        stray_quote = (
            f"{self.name}:{self.doubtful_line}: a quoted cell runs over several lines, which are read as its text. "
            "If they are rows, a quotation mark is astray."
        )
        return ([stray_quote] if self.doubtful_line else []) + misnamed(self.name, self.absent, self.unread)

    def given_ids(self) -> Iterator[tuple[int, Event]]:
        """Each readable event whose id was made for it or comes from `id_column`, with its position."""
        given = self._given
        for position, raw in enumerate(self):
            was_given, given = self._given > given, self._given
            if was_given and not (read := read_event(raw))[1]:
                yield position, self._as_intake_sees(read[0], raw)

    def _as_intake_sees(self, event: Event, raw: bytes) -> Event:
        if PROPOSAL in self._types.get(event.type, {}):
            with suppress(UnsafeValue):
                return replace(event, digest=event_digest(with_proposal(event.data, parse(raw))))
        return event

    def __iter__(self) -> Iterator[bytes]:
        self.without_id = 0
        suffix = self.path.suffix.lower()
        with opened(self.path) as file:
            if b"\0" in file.read(4):
                raise UsageError(f"{self.name} is {NOT_UTF8}")
            if suffix in (".csv", ".tsv"):
                yield from self._rows(file)
            elif suffix in (".jsonl", ".ndjson"):
                yield from self._lines(file)
            elif suffix == ".json":
                yield from self._document(file)
            else:
                raise UsageError(f"{self.name}: its name must end in .jsonl, .ndjson, .json, .csv or .tsv")

    def _lines(self, file: BinaryIO) -> Iterator[bytes]:
        for number, line in enumerate(self._filled_lines(file), 1):
            if number == 1 and line in (b"[", b"{"):
                raise UsageError(f"{self.name} needs one event a line; for an array, name the file .json")
            yield self._completed(line, number)

    def _filled_lines(self, file: BinaryIO) -> Iterator[bytes]:
        # Files that were joined have a byte-order mark where each began.
        return filter(None, (line.removeprefix(codecs.BOM_UTF8).strip() for line in lines_of(self.name, file)))

    def _completed(self, written: bytes, number: int) -> bytes:
        """As it was written, unless it lacks a part of an event that the file can supply."""
        if _is_whole(written):
            return written
        try:
            record = read_json(written.decode())
        except (ValueError, RecursionError):
            return written
        envelope = self._envelope(record, number)
        return written if envelope is record else spell(envelope)

    def _document(self, file: BinaryIO) -> Iterator[bytes]:
        skip_bom(file)
        is_array = file.read(MAX_RECORD_BYTES).lstrip().startswith(b"[")
        try:
            if not is_array and _are_records(list(islice(self._filled_lines(file), 2))):
                yield from self._lines(file)  # JSON Lines often goes by this suffix
                return
            for number, item in enumerate(items_of(self.name, file) if is_array else self._sole_item(file), 1):
                completed = self._completed(item, number)
                yield fitted(item) if completed is item else completed
        except json.JSONDecodeError as error:
            raise FileError(self.name, error.lineno, f"not JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise UsageError(f"{self.name} is nested too deeply to be read, or has an endless number") from None

    def _sole_item(self, file: BinaryIO) -> Iterator[bytes]:
        skip_bom(file)
        content = whole(self.name, file, MAX_RECORD_BYTES, "the file's one record")
        if item := content.strip():
            read_json(decoded(self.name, 1, content))  # to refuse what is not JSON
            yield item

    def _envelope(self, record: Any, number: int) -> Any:
        if not isinstance(record, dict) or "specversion" in record:
            return record
        flat_fields = self._types.get(self._type or "", {})
        if "data" not in record or ("data" in flat_fields and "type" not in record):
            if self._type is None and "type" in record:
                return record  # a native event that has lost its data
            self._check_own_type(record.get("type"))
            data = {name: value for name, value in record.items() if name != "id" or "id" in flat_fields}
            record = {"id": None if self.id_column else record.get("id"), "data": data} | self._attributes(record)
        if "type" not in record:
            record = record | {"type": self._flat_type()}
        return record | {"id": self._given_id(record["data"], number)} if record.get("id") in (None, "") else record

    def _rows(self, file: BinaryIO) -> Iterator[bytes]:
        columns = self._types.get(event_type := self._flat_type())
        if columns is None:
            raise UsageError(f"{self.name}: reading CSV takes the contract's field types; name --contracts")
        needed = [name for name, column in columns.items() if not column.optional]
        from_the_top = partial(Table, self.name, file, {"id", *columns}, needed)
        if not self._readers:
            self._readers = {name: ColumnReader(name, column) for name, column in ({"id": _TEXT} | columns).items()}
            if self._note_cells(from_the_top()):
                texts = [name for name, reader in self._readers.items() if not reader.is_number]
                self._lines_of_totals = lines_of_totals(from_the_top(), texts)
        table = from_the_top()
        ids = ("id", PARTITION_KEY, self._id_heading(table.columns))
        self.unread = [name for name in table.columns if name and name not in ids and name not in columns]
        self.absent = [name for name in columns if name not in table.columns]
        for number, row in enumerate(table, 1):
            self._check_own_type(row.cells.get("type"))
            own_id = None if self.id_column else row.cells.get("id")
            envelope = {"id": own_id or self._given_id(row.cells, number), "type": event_type}
            cause = row.fault or ("it is a row of totals" if row.line in self._lines_of_totals else None)
            fault = {FAULT: f"line {row.line}: {cause}"} if cause else {}
            yield spell(envelope | (fault or self._attributes(row.cells)) | {"data": self._data(table, row)})
        self.doubtful_line = table.doubtful_line

    def _note_cells(self, table: Table) -> bool:
        """Shows each column's reader its cells. Returns whether any row may be one of totals."""
        if heading := self._id_heading(table.columns):
            self._readers.setdefault(heading, ColumnReader(heading, _TEXT))
        elif self.id_column:
            raise UsageError(f"--id: {unknown('column', self.id_column, table.columns)}")
        may_have_totals = False
        for row in table:
            may_have_totals = may_have_totals or label_of(row) is not None
            for name, cell in row.cells.items():
                try:
                    if name in self._readers and not row.fault:
                        self._readers[name].note(cell)
                    if _is_time(name) and not row.fault and time_readings(cell):
                        self._times.note(cell)
                except UnclearCell as error:
                    raise FileError(table.name, row.line, f"{name}: {error}") from None
        return may_have_totals

    def _data(self, table: Table, row: CsvRow) -> dict[str, Any]:
        columns, data = self._types[self._flat_type()], {}
        for name, cell in row.cells.items():
            try:
                if name in columns and not row.fault:
                    data[name] = self._readers[name].read(cell)
                elif name != "id":
                    data[name] = cell or None
            except UnclearCell as error:
                raise FileError(table.name, row.line, f"{name}: {error}") from None
        return {name: value for name, value in data.items() if value is not None}

    def _attributes(self, flat: dict[str, Any]) -> dict[str, Any]:
        """What a flat record says of the event itself. It stays among the data too."""
        return self._time(flat) | ({PARTITION_KEY: flat[PARTITION_KEY]} if PARTITION_KEY in flat else {})

    def _time(self, flat: dict[str, Any]) -> dict[str, Any]:
        """The event's time. One that cannot be read is handed on, since intake needs it only for some agents."""
        name = next(filter(_is_time, flat), None)
        if name is None or (written := flat[name]) in (None, ""):
            return {}
        is_a_time = isinstance(written, str) and bool(time_readings(written))
        if not is_a_time and name in self._types.get(self._type or "", {}):
            return {}  # the contract's own field, such as a duration or an hour of the day
        with suppress(UnclearCell):
            return {"time": self._times.read(written) if is_a_time else written}
        return {"time": written}

    def _check_own_type(self, written: object) -> None:
        """In a flat record `type` is data.

        Refuse one that differs from an inferred event type, as the intent is unclear.
        """
        if (
            written
            and written != self._type
            and self._is_type_inferred
            and "type" not in self._types[self._flat_type()]
        ):
            raise UsageError(
                f"{self.name} has a flat record whose type is {written!r:.80}. "
                f"If that is only data, and all are of type {self._type}, say so with --type"
            )

    def _flat_type(self) -> str:
        if self._type is None:
            choices = f" (one of {', '.join(self._types)})" if self._types else ""
            raise UsageError(f"{self.name} has records that name no type; give it with --type{choices}")
        return self._type

    def _id_heading(self, headings: Collection[str]) -> str | None:
        if self.id_column is None or self.id_column in headings:
            return self.id_column
        return next((each for each in headings if normalised(each) == normalised(self.id_column)), None)

    def _given_id(self, data: Any, number: int) -> Any:
        """With a column of ids, a record that has nothing in it gets no id, and becomes a dead letter."""
        self._given += 1
        if self._needs_ids:
            named = data.get(self._id_heading(data)) if isinstance(data, dict) else None
            self._has_id_column |= named not in (None, "")
            return named
        self.without_id += 1
        return f"{self._digest}-{number}"

    @cached_property
    def _digest(self) -> str:
        with self.path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()[:16]


def misnamed(name: str, absent: list[str], unread: list[str]) -> list[str]:
    """A warning, if an input lacks optional fields and also has columns that are no field."""
    lacks = f"{name} has no column for {', '.join(absent)}, and no rule reads its {', '.join(unread)}."
    return [f"{lacks} Is one misnamed?"] if absent and unread else []


def _is_time(heading: str) -> bool:
    return heading.lower() == "time"


def _is_whole(line: bytes) -> bool:
    """Whether the record has an id, a type and data, so that nothing needs adding. Intake validates them."""
    try:
        return bool(_WHOLE.decode(line))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False


def _are_records(lines: list[bytes]) -> bool:
    """Whether the first two lines of a file are a whole JSON object and something after it."""
    try:
        return len(lines) == 2 and isinstance(read_json(lines[0].decode()), dict)
    except ValueError:
        return False

"""Makes a native event of each row of a query. Its columns match fields as a CSV file's headings do."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from airlock.adapters.facts.rows import as_json
from airlock.contract.cel.gaps import UNREADABLE
from airlock.contract.files.reading import MAX_RECORD_BYTES
from airlock.contract.files.table import normalised
from airlock.contract.problems import unknown
from airlock.domain.errors import UsageError
from airlock.domain.values import UnsafeValue, guarded
from airlock.pipeline.intake.cells import Column, ColumnReader, EventTypes, UnclearCell
from airlock.pipeline.intake.envelope import FAULT, MAX_ATTRIBUTE, PARTITION_KEY, spell
from airlock.pipeline.intake.spellings import time_readings

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_TIME = ColumnReader("time", Column("string", optional=True, format="date-time"))


class QueryRows:
    def __init__(self, types: EventTypes, event_type: str | None, id_column: str | None) -> None:
        """Raises UsageError, so that a wrong type is refused before the query runs."""
        if event_type is None and len(types) != 1:
            raise UsageError(f"say with --type what the query's rows are (one of {', '.join(types)})")
        self.type = next(iter(types)) if event_type is None else event_type
        if self.type not in types:
            raise UsageError(f"--type: {unknown('type', self.type, types)}")
        self._fields, self._id_column = types[self.type], id_column
        self._readers = {name: ColumnReader(name, column) for name, column in self._fields.items()}
        self._columns: list[str] = []
        self._time: str | None = None
        self._takes_id = id_column is None or normalised(id_column) == "id"
        self.unread: list[str] = []
        self.absent: list[str] = []

    def match(self, headings: Sequence[str]) -> None:
        """Call this before `event`. Raises UsageError."""
        known = ("id", *self._fields)
        spellings = {normalised(name): name for name in known}
        self._columns = columns = [
            each if each in known else spellings.get(normalised(each), each) for each in headings
        ]
        if repeated := [name for name, times in Counter(columns).items() if times > 1]:
            raise UsageError(f"the query has two columns named {repeated[0]}; give each its own name with AS")
        self.absent = [name for name in self._fields if name not in columns]
        missing = [name for name in self.absent if not self._fields[name].optional]
        if missing or (self._fields and len(self.absent) == len(self._fields)):
            raise UsageError(
                f"the query has no column for {', '.join(missing or self.absent)}, which {self.type} needs; "
                f"it has {', '.join(headings)!r:.200}. Name one with AS"
            )
        ids = [each for each in columns if normalised(each) == normalised(self._id_column or "id")]
        if self._id_column is not None and not ids:
            raise UsageError(f"--id: {unknown('column', self._id_column, columns)}")
        self._time = next((each for each in columns if each.lower() == "time"), None)
        self.unread = [each for each in columns if each not in (*known, *ids, PARTITION_KEY, self._time)]

    def event(self, row: Sequence[Any]) -> bytes:
        """One with no id gets it from `EventFile`. One that cannot be read says why, and becomes a dead letter."""
        data: dict[str, Any] = {}
        envelope: dict[str, Any] = {"type": self.type}
        for name, value in zip(self._columns, row, strict=True):
            try:
                if value is not None and (read := self._read(name, value)) is not None:
                    data[name] = read
            except UnclearCell as error:
                envelope.setdefault(FAULT, f"{name}: {error}")
        own_id = data.get("id") if "id" in self._fields or not self._takes_id else data.pop("id", None)
        envelope |= ({"id": own_id} if self._takes_id else {}) | self._attributes(data)
        if len(event := spell(envelope | {"data": data})) < MAX_RECORD_BYTES - 2 * MAX_ATTRIBUTE:
            return event
        envelope[FAULT] = f"the row is larger than {MAX_RECORD_BYTES // 2**20} MiB"
        return spell(_short_ones(envelope) | {"data": _short_ones(data)})

    def _read(self, name: str, stored: Any) -> Any:
        field, value = self._fields.get(name), as_json(stored)
        if value == UNREADABLE:
            raise UnclearCell("its value is no text, finite number or time; cast it in the query, or leave it out")
        if type(stored) in (float, Decimal):
            with suppress(UnsafeValue):  # intake then names the field
                value = guarded(value, name)  # 7.0 is 7, which can be an id
        if field is None:
            return value
        if field.type == "boolean" and type(value) is int and value in (0, 1):
            return bool(value)
        if field.type == "string" and not field.format and type(stored) in (int, Decimal):
            return format(Decimal(stored), "f")
        if not isinstance(value, str) or (field.type in ("string", None) and not field.format):
            return value
        # Only a whole column shows what 1,250 or $12 means, and a query can cast it.
        is_ornate = self._readers[name].is_number and value and not _PLAIN_NUMBER.fullmatch(value)
        return value if is_ornate else self._readers[name].read(value)

    def _attributes(self, data: dict[str, Any]) -> dict[str, Any]:
        """What the row says of the event itself. It stays among the data too."""
        found = {PARTITION_KEY: data[PARTITION_KEY]} if PARTITION_KEY in data else {}
        time = data.get(self._time or "", "")
        if isinstance(time, str) and time_readings(time):
            with suppress(UnclearCell):
                time = _TIME.read(time)
        elif time == "" or self._time in self._fields:  # the contract's own field, such as a duration
            return found
        return found | {"time": time}


def _short_ones(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if len(spell(value)) <= MAX_ATTRIBUTE}

"""CSV as spreadsheets save it: any common separator, a title above the header, blank rows, loose headings."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from airlock.flow.errors import UsageError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_MAX_CELL = 16 * 1024 * 1024


class TableError(UsageError):
    def __init__(self, name: str, line: int, fault: str) -> None:
        super().__init__(f"{name}:{line}: {fault}")
        self.line, self.fault = line, fault


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """Column -> text, without the spaces around it."""
    fault: str | None


class Table:
    def __init__(self, name: str, lines: Iterable[str], known: Collection[str], needed: Collection[str]) -> None:
        """Find the header: the line, and the separator, that give the most of the `known` columns."""
        csv.field_size_limit(_MAX_CELL)
        self.name = name
        self._spellings = {_loosely(column): column for column in known} | {column: column for column in known}
        lines = iter(lines)
        head = list(islice(lines, _HEADER_WITHIN))
        readings = [
            (position, separator, self._columns(_split(line, separator)))
            for position, line in enumerate(head or [""])
            for separator in _SEPARATORS
        ]
        position, self.separator, self.columns = max(readings, key=lambda r: len(set(r[2]).intersection(known)))
        self._header_line = position + 1
        self._header = _split(head[position], self.separator) if head else []
        self._lines = chain(head[self._header_line :], lines)
        self._check_header(known, needed)

    def _columns(self, cells: list[str]) -> list[str]:
        return [self._spellings.get(cell) or self._spellings.get(_loosely(cell), cell) for cell in cells]

    def _check_header(self, known: Collection[str], needed: Collection[str]) -> None:
        named = [column for column in self.columns if column]
        missing = [column for column in needed if column not in named]
        if missing or set(named).isdisjoint(known):
            fault = f"no header names the column {', '.join(missing or known)}; found {', '.join(named)!r:.200}"
            raise TableError(self.name, self._header_line, fault)
        if repeated := [column for column in known if named.count(column) > 1]:
            raise TableError(self.name, self._header_line, f"two columns are named {repeated[0]}; keep one")

    def __iter__(self) -> Iterator[Row]:
        reader = csv.reader(self._lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self._header_line + 1
        try:
            for written in reader:
                cells = [cell.strip() for cell in written]
                if any(cells) and cells != self._header:
                    yield self._row(line, cells)
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            fault = f'a quotation mark in this row is not closed, or not doubled as "" ({error})'
            raise TableError(self.name, line, fault) from None

    def _row(self, line: int, cells: list[str]) -> Row:
        fault = None
        # Even an empty surplus cell is a fault: an unquoted 1,250 would shift the columns, and pay 1.
        if len(cells) > len(self.columns) or any(self.columns[len(cells) :]):
            fault = (
                f"the row has {len(cells)} cells and the header {len(self.columns)}; "
                f"give each column one, and put text that holds {self.separator!r} in double quotes"
            )
        return Row(line, {name: cell for name, cell in zip(self.columns, cells, strict=False) if name}, fault)


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _loosely(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", heading).casefold()

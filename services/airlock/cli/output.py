"""Writing to the terminal. Results go to standard output and everything else to standard error."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from airlock.domain.codec import encode

if TYPE_CHECKING:
    from airlock.domain.record import Record


def plain(text: object) -> str:
    """Escape control characters, so that text from an event cannot move the cursor, recolour or forge a line."""
    written = str(text)
    if written.isprintable():
        return written
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in written)


def say(*lines: object) -> None:
    for line in lines or [""]:
        print(plain(line))


def notice(text: object) -> None:
    print(plain(text), file=sys.stderr)


def json_lines(values: Iterable[object]) -> None:
    sys.stdout.buffer.write(b"".join(encode(value) + b"\n" for value in values))


def show(as_json: bool, values: Iterable[object], *lines: object) -> None:
    """Print a result: its values under --json, and otherwise its lines."""
    if as_json:
        json_lines(values)
    else:
        say(*lines)


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str = "") -> list[str]:
    listed = list(rows)
    return columns([heading, *listed]) if listed or not if_empty else [if_empty]


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    cells = [[plain("" if cell is None else cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def place_in_job(record: "Record") -> str | None:
    """A child flow has its parent's job, but no row."""
    return f"{record.job}, row {record.row}" if record.job and record.row else record.job


def status_of(record: "Record") -> str:
    return f"{record.status} {record.reason}" if record.reason else str(record.status)


def time_of(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}Z"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def dollars(amount: float | None) -> str:
    return "-" if amount is None else f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


def wrapped(indent: str, text: str) -> list[str]:
    return textwrap.wrap(text, 110, initial_indent=indent, subsequent_indent=indent + "   ", break_on_hyphens=False)

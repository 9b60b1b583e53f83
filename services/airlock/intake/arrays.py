"""Reads a JSON array an item at a time, so that a large file is never in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from airlock.flow.values import JSON

_CHUNK = 1024 * 1024
_LONGEST_ITEM = 64 * _CHUNK


def items_of(file: TextIO) -> Iterator[Any]:
    """The file stands just after its opening bracket. A JSONDecodeError has the line, counted from there."""
    text, at, lines, has_ended, wants = "", 0, 0, False, "an item or ]"
    while True:
        at = _skip(text, at).end()  # type: ignore[union-attr]
        try:
            mark = text[at : at + 1]
            if not mark and has_ended and not wants:
                return
            if mark and mark in ",]" and mark in wants:
                at, wants = at + 1, "an item" if mark == "," else ""
            elif mark and "item" in wants:
                item, end = JSON.raw_decode(text, at)
                if not has_ended and len(text) - end < 3:
                    raise json.JSONDecodeError("a number may go on", text, end)
                yield item
                at, wants = end, ", or ]"
            else:
                raise json.JSONDecodeError(f"Expecting {wants or 'nothing more'}", text, at)
        except json.JSONDecodeError as error:
            if has_ended or len(text) - at > _LONGEST_ITEM:
                error.lineno += lines
                raise
            more = file.read(max(_CHUNK, len(text) - at))
            text, at, lines, has_ended = text[at:] + more, 0, lines + text.count("\n", 0, at), not more


_skip = re.compile(r"[ \t\r\n]*").match

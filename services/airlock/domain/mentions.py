"""What `--text` selects: an event by its id, or by whole words in the values of its data."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from airlock.domain.codec import encode
from airlock.domain.errors import UsageError

UNSPACED = ((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0xAC00, 0xD7AF))
"""Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean do not set each word apart, so a word may end anywhere."""
JOINERS = "-.@"
_LETTER = rf"[^\W{''.join(f'{chr(first)}-{chr(last)}' for first, last in UNSPACED)}]"
"""A letter, a digit or an underscore."""
_JOINER = f"[{JOINERS}]"
_CODE = re.compile(rf"\d|{_LETTER}{_JOINER}{_LETTER}")
_TERM = re.compile(r'"([^"\s](?:[^"]*[^"\s])?)"(?!\S)|(\S+)')
_MOST_TERMS = 30

Edge = Literal["open", "word", "code"]
"""What may be next to a term: anything, no letter, or neither a letter nor a joiner that leads to one."""
_BEFORE = {"open": "", "word": f"(?<!{_LETTER})", "code": f"(?<!{_LETTER})(?<!{_LETTER}{_JOINER})"}
_AFTER = {"open": "", "word": f"(?!{_LETTER})", "code": f"(?!{_LETTER})(?!{_JOINER}{_LETTER})"}


class Term(NamedTuple):
    """A word, or a phrase that was in quotation marks."""

    text: str
    start: Edge
    end: Edge


class Mention:
    """Each term must be in some value, in any order. Letter case does not matter, and fields' names are not searched.

    A code is a word with a digit, or with parts that `-`, `.` or `@` join. It is not found inside a longer one:
    `s1` is in none of `s10`, `s1-b` and `s1.5`. A plain word is: `refund` is in `refund-request`.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.terms = [_term(phrase or word) for phrase, word in dict.fromkeys(_TERM.findall(text.lower()))]
        if len(self.terms) > _MOST_TERMS:
            raise UsageError(f"search for up to {_MOST_TERMS} words, or put a phrase in quotation marks")
        self._patterns = {t.text: re.compile(_BEFORE[t.start] + re.escape(t.text) + _AFTER[t.end]) for t in self.terms}

    def is_in(self, event_id: str | None, data: object) -> bool:
        values = list(_values(data))
        return event_id == self.text or all(
            any(pattern.search(value) if is_text else value == term for value, is_text in values)
            for term, pattern in self._patterns.items()
        )


def _term(text: str) -> Term:
    def edge(character: str, word: str) -> Edge:
        return "open" if not re.match(_LETTER, character) else "code" if _CODE.search(word) else "word"

    return Term(text, edge(text[0], text.split()[0]), edge(text[-1], text.split()[-1]))


def _values(data: Any) -> Iterator[tuple[str, bool]]:
    """Each in lower case, and whether it is a string."""
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _values(part)
    elif data is not None:
        yield (data.lower(), True) if isinstance(data, str) else (encode(data).decode().lower(), False)

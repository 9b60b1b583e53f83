"""A `Mention` as a condition on the log's JSON, so that the log can count what fits without handing it over."""

import re
from typing import Any

from airlock.domain.codec import encode
from airlock.domain.mentions import JOINERS, UNSPACED, Mention, Term

# ClickHouse's expressions cannot look behind or ahead, so these take in the characters around a term.
_UNSPACED = "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in UNSPACED)
_ESCAPE = r'\\(?:["\\bfnrt]|u00..)'
_GAP = rf'(?:[^\pL\pN_"\\]|[{_UNSPACED}]|{_ESCAPE})'
_WIDE_GAP = rf'(?:[^{JOINERS}\pL\pN_"\\]|[{_UNSPACED}]|{_ESCAPE})'
_REST = r'(?:[^"\\]|\\.)*'
_END_OF_A_VALUE = r'"[,}\]]'
"""The name of a field ends in `":`."""
_BEFORE = {"open": "", "word": f'(?:{_GAP}|")', "code": f'(?:{_WIDE_GAP}|"|(?:{_GAP}|")[{JOINERS}])'}
_AFTER = {
    "open": _REST,
    "word": f"(?:{_GAP}{_REST})?",
    "code": f"(?:{_WIDE_GAP}{_REST}|[{JOINERS}](?:{_GAP}{_REST})?)?",
}


def condition_of(mention: Mention) -> tuple[str, dict[str, Any]]:
    """The SQL, and its parameters."""
    folded = f"{'lower' if mention.text.isascii() else 'lowerUTF8'}(event)"
    values, plain, exact = {"text": mention.text}, [], []
    for number, term in enumerate(mention.terms):
        spelled = values[f"spelled_{number}"] = encode(term.text).decode()[1:-1]
        values[f"pattern_{number}"] = _pattern(term, spelled)
        values[f"name_{number}"] = f'"{spelled}":'
        # A quick test first: it is there, and not only as the name of a field.
        counts = (f"countSubstrings({folded}, {{{each}_{number}:String}})" for each in ("spelled", "name"))
        plain.append(" > ".join(counts))
        exact.append(f"match({folded}, {{pattern_{number}:String}})")
    return f"(event_id = {{text:String}} OR ({' AND '.join(plain + exact)}))", values


def _pattern(term: Term, spelled: str) -> str:
    literal = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", spelled)
    in_a_string = _BEFORE[term.start] + literal + _AFTER[term.end] + _END_OF_A_VALUE
    is_a_scalar = re.fullmatch(r"true|false|-?[0-9][-+.0-9e]*", spelled)
    return rf'{in_a_string}|(?:":|[,\[]){literal}[,}}\]]' if is_a_scalar else in_a_string

"""`says`: whole words and phrases, whatever their letter case, spacing or style of apostrophe."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import regex
from ahocorasick_rs import AhoCorasick

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘‛ʼʹ′＇´`", "'"))
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
# Scripts that are written without spaces count each character as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_TOKEN = regex.compile(rf"(?V1)[\w--{_UNSPACED}]+(?:'[\w--{_UNSPACED}]+)*|\S")
_ASCII_TOKEN = re.compile(r"\w+(?:'\w+)*|\S", re.ASCII)
"""The same for ASCII, in a quarter of the time."""


def normalise(text: str) -> str:
    """Words and punctuation marks, each between spaces, so that a substring is always of whole words."""
    if text.isascii():
        tokens = _ASCII_TOKEN.findall(text.replace("`", "'").lower())
    else:
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text.translate(_APOSTROPHES)))
        tokens = _TOKEN.findall(text.casefold())
    return f" {' '.join(tokens)} "


@dataclass(frozen=True)
class Says:
    """A condition on normalised phrases."""

    any: frozenset[str]
    all: frozenset[str]
    none: frozenset[str]

    def holds(self, found: set[str]) -> bool:
        return (not self.any or not self.any.isdisjoint(found)) and self.all <= found and self.none.isdisjoint(found)


class PhraseIndex:
    """Finds all of an agent's phrases in one pass over a text, however many rules there are."""

    def __init__(self, conditions: Iterable[Says]) -> None:
        self._phrases = sorted({phrase for says in conditions for phrase in says.any | says.all | says.none})
        self._automaton = AhoCorasick(self._phrases)

    def find(self, texts: list[str]) -> set[str]:
        if not self._phrases:
            return set()
        return {
            self._phrases[index]
            for text in texts
            for index, _, _ in self._automaton.find_matches_as_indexes(normalise(text), overlapping=True)
        }

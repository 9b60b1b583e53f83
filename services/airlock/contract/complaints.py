"""Gathers the problems of one file, so that compiling can go on past the first."""

from collections.abc import Collection

from airlock.contract.document import Document, Place
from airlock.contract.problems import Problem, unknown


class Complaints:
    def __init__(self, document: Document) -> None:
        self.found: list[Problem] = []
        self._document = document

    def add(self, place: Place, message: str) -> None:
        self.found.append(self._document.problem(place, message))

    def known(self, place: Place, kind: str, name: str, known: Collection[str]) -> bool:
        if name not in known:
            self.add(place, unknown(kind, name, known))
        return name in known

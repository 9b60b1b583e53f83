"""The labelled messages that a classifier learns from, and a language model is shown."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from airlock.contract.problems import ContractError, Problem, unknown
from airlock.contract.table import Table, TableError
from airlock.flow.identity import canonical, digest

_COLUMNS = ("text", "action")
_MOST_PROBLEMS = 10


@dataclass(frozen=True)
class Examples:
    texts: tuple[str, ...]
    actions: tuple[str, ...]

    @cached_property
    def digest(self) -> str:
        return digest(canonical([self.texts, self.actions]))

    def can_train(self) -> bool:
        return sum(count >= 2 for count in Counter(self.actions).values()) >= 2


def example_rows(name: str, lines: Iterable[str], actions: Collection[str]) -> Iterator[tuple[int, str, str]]:
    """Line, text and action. If any row is wrong, ContractError comes in place of the end."""
    problems: list[Problem] = []
    try:
        for line, cells, fault in Table(name, lines, _COLUMNS, _COLUMNS):
            if not fault and not (cells.get("text") and cells.get("action")):
                fault = "an example needs both a text and an action"
            if not fault and cells["action"] not in actions:
                fault = unknown("action", cells["action"], actions)
            if not fault:
                yield line, " ".join(cells["text"].split()), cells["action"]
            elif len(problems := [*problems, Problem(name, line, fault)]) == _MOST_PROBLEMS:
                break
    except TableError as error:
        problems.append(Problem(name, error.line, error.fault))
    if problems:
        raise ContractError(problems)


def read_examples(name: str, content: str, actions: Collection[str]) -> Examples:
    rows = example_rows(name, io.StringIO(content, newline=""), actions)
    # A repeated example would be scored against itself when it is held out, and flatter the classifier.
    distinct = {(text.lower(), action): text for _, text, action in rows}
    return Examples(texts=tuple(distinct.values()), actions=tuple(action for _, action in distinct))

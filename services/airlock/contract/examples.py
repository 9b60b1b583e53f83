"""The labelled messages that a classifier learns from, and a language model is shown."""

import io
from collections import Counter
from collections.abc import Collection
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


def read_examples(name: str, content: str, actions: Collection[str]) -> Examples:
    try:
        rows = list(Table(name, io.StringIO(content, newline=""), _COLUMNS, _COLUMNS))
    except TableError as error:
        raise ContractError([Problem(name, error.line, error.fault)]) from None
    problems = []
    for line, cells, fault in rows:
        if not fault and not (cells.get("text") and cells.get("action")):
            fault = "an example needs both a text and an action"
        if not fault and cells["action"] not in actions:
            fault = unknown("action", cells["action"], actions)
        if fault:
            problems.append(Problem(name, line, fault))
        if len(problems) == _MOST_PROBLEMS:
            break
    if problems:
        raise ContractError(problems)
    # A repeated example would be scored against itself when it is held out, and flatter the classifier.
    distinct = {(" ".join(row.cells["text"].lower().split()), row.cells["action"]): row for row in rows}
    return Examples(
        texts=tuple(" ".join(row.cells["text"].split()) for row in distinct.values()),
        actions=tuple(action for _, action in distinct),
    )

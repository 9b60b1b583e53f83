"""A workflow: steps in order, with edges that only lead further down. So it has no cycle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from airlock.contract.cel.expression import Expression
from airlock.contract.rules import Rule

STEP_OF = " > "
"""Between a workflow's name and its step's, in the name of the rule that proposes the step. No Label has it."""


@dataclass(frozen=True)
class Edge:
    when: Expression | None
    to: str
    """A step, `end` or `unrouted`."""


@dataclass(frozen=True)
class Node:
    name: str
    is_action: bool
    call: Rule
    """Its `action` is the name of the action or the tool."""
    fallback: Rule | None
    expect: Expression | None
    needs_approval: Expression | None
    retries: int
    edges: tuple[Edge, ...]

    @property
    def calls(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.action for each in (self.call, self.fallback) if each))


@dataclass(frozen=True)
class Workflow:
    name: str
    version: str
    """A digest of how it is written."""
    when: Expression | None
    nodes: Mapping[str, Node]
    success: Expression

    @cached_property
    def rules(self) -> list[Rule]:
        """Those in whose name its action steps are proposed."""
        return [rule for node in self.nodes.values() if node.is_action for rule in (node.call, node.fallback) if rule]

    @property
    def expressions(self) -> Iterator[Expression]:
        yield self.success
        for node in self.nodes.values():
            given = (*node.call.params.values(), *(node.fallback.params.values() if node.fallback else ()))
            yield from filter(None, (node.expect, node.needs_approval, *given, *(edge.when for edge in node.edges)))

    def paths(self, start: str | None = None) -> Iterator[list[tuple[Node, Edge]]]:
        node = self.nodes[start or next(iter(self.nodes))]
        for edge in node.edges:
            for rest in self.paths(edge.to) if edge.to in self.nodes else [[]]:
                yield [(node, edge), *rest]

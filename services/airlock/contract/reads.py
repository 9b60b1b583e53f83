"""What an agent reads from its tenant's systems: facts, and the tools that models and workflows call."""

from dataclasses import dataclass

from airlock.contract.cel.expression import Expression
from airlock.contract.fields import Field, Schema
from airlock.contract.runs import Sql


@dataclass(frozen=True)
class Http:
    connection: str
    path: Expression
    pick: tuple[str, ...]
    """Where in the response the fact is."""


@dataclass(frozen=True)
class Fact:
    source: Sql | Http
    many: int | None
    optional: bool
    shown_to_models: bool
    """False when it is private, or depends on a proposal's parameters."""
    private_columns: frozenset[str]
    is_per_proposal: bool
    """It is read with a proposal's parameters."""
    prohibited_columns: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Tool:
    """A fact whose arguments its caller chooses. So it reads as facts are read, and cannot write."""

    name: str
    description: str
    asked: Schema
    fact: Fact
    gives: Field
    max_bytes: int

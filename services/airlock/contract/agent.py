"""A tenant's contracts, compiled: what the stages decide by."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from airlock.contract.cel.expression import Expression
from airlock.contract.fields import Schema
from airlock.contract.judgment import Judgment, LanguageModel, Leash, Model
from airlock.contract.rules import Rulebook
from airlock.contract.secrets import Address
from airlock.flow.flow import Json


@dataclass(frozen=True)
class Sql:
    database: str
    text: str
    bind: Mapping[str, Expression]


@dataclass(frozen=True)
class Fact:
    sql: Sql
    optional: bool
    shown_to_models: bool
    """False when it is private, or depends on a proposal's parameters."""
    private_columns: frozenset[str]


@dataclass(frozen=True)
class Action:
    name: str
    description: str
    params: Schema
    requires: Mapping[str, Expression]
    """The `require` of each piece of evidence that applies to this action, by name."""
    needs_approval: Expression | None
    once_per: Expression | None
    run: Sql | None
    changes: frozenset[str]
    """The facts that read what its statement writes."""


@dataclass(frozen=True)
class Monitor:
    name: str
    actions: tuple[str, ...]
    average: str
    above: float | None
    below: float | None
    window: timedelta
    min_decisions: int


@dataclass(frozen=True)
class Agent:
    name: str
    mission: str
    handles: tuple[str, ...]
    event: Schema
    text_paths: tuple[tuple[str, ...], ...]
    facts: Mapping[str, Fact]
    actions: Mapping[str, Action]
    rules: Rulebook
    judgment: Judgment | None
    answerer: LanguageModel | None
    """The model that answers the rules' `ask`."""
    leash: Leash
    valid_for: timedelta
    monitors: tuple[Monitor, ...]

    @cached_property
    def changeable_facts(self) -> frozenset[str]:
        return frozenset().union(*(action.changes for action in self.actions.values()))

    @property
    def models(self) -> list[Model]:
        return [*(self.judgment.models if self.judgment else ()), *([self.answerer] if self.answerer else ())]

    def texts(self, data: Json) -> list[str]:
        """What phrases and classifiers read."""
        texts = []
        for path in self.text_paths:
            value: Any = data
            for key in path:
                value = value and value.get(key)
            if value:
                texts.append(value)
        return texts


@dataclass(frozen=True)
class Tenant:
    name: str
    revision: int
    agents: Mapping[str, Agent]
    readable: Mapping[str, Address]
    writable: Mapping[str, Address]
    nano_usd_per_day: int | None

    @cached_property
    def handlers(self) -> Mapping[str, Agent]:
        """Event type -> the one agent that handles it."""
        return {event_type: agent for agent in self.agents.values() for event_type in agent.handles}

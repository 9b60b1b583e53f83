"""The symbol table with which an agent's keys are compiled: all that its file and tenant.yaml declare."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from airlock.contract.cel.checker import JOB, in_words
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.syntax import BadExpression
from airlock.contract.fields import ANYTHING, Field, Kind, Schema, object_of
from airlock.contract.files.document import Diagnostics, Place
from airlock.contract.files.tenant_files import TenantFiles
from airlock.contract.tenant_keys.databases import DatabaseSpec
from airlock.contract.tenant_keys.models import Model

_DIFFERS_IN_A_KEY = re.compile(r"/|\bstring\b")

UNROUTED = "unrouted"
"""The action that every agent has: ask a person."""

Params = Mapping[str, Field]


class TenantSymbols(NamedTuple):
    files: TenantFiles
    databases: Mapping[str, DatabaseSpec]
    connections: Collection[str]
    models: Mapping[str, Model]
    has_budget: bool


class KnownFact(NamedTuple):
    shape: Field
    params: set[str]
    """The parameters that it is read with."""
    private: bool | list[str]
    is_sql: bool


@dataclass(frozen=True)
class Symbols:
    """On a mistake, each method reports it and returns a placeholder, so that compiling goes on."""

    diagnostics: Diagnostics
    tenant: TenantSymbols
    event: Schema
    actions: Mapping[str, Params]
    workflows: Collection[str]
    prohibited: tuple[tuple[str, ...], ...]
    facts: dict[str, KnownFact]
    """Grows as the facts are compiled, so each can use only those above it."""
    more_names: tuple[tuple[str, Field], ...] = ()
    aliases: Mapping[str, str] | None = None
    as_keys: dict[Expression, Expression] = dataclasses.field(default_factory=dict)
    """For a parameter's expression that may give another value in a key: the same, compiled as a key."""

    def refuse(self, place: Place, message: str) -> None:
        self.diagnostics.add(place, message)

    def known(self, place: Place, kind: str, name: str, known: Collection[str]) -> bool:
        return self.diagnostics.known(place, kind, name, known)

    def with_names(self, aliases: Mapping[str, str] | None = None, **names: Field) -> Self:
        """For a key whose expressions can use more names. An alias stands for an expression."""
        return replace(self, more_names=(*self.more_names, *names.items()), aliases=aliases or self.aliases)

    def asked(self, action: str) -> dict[str, Field]:
        """The parameters that a proposal must bring, since the action does not compute them."""
        return {name: field for name, field in self.actions.get(action, {}).items() if field.value is None}

    def expression(
        self, place: Place, text: str, params: Params, gives: Kind | Field | None = None, **options: bool
    ) -> Expression:
        """`gives` is the kind of value that is wanted, or the parameter that takes it."""
        into, gives = (gives, gives.type) if isinstance(gives, Field) else (None, gives)
        names = {
            "event": self.event.shape,
            "facts": object_of({name: fact.shape for name, fact in self.facts.items()}),
            "params": object_of(params),
            "dfid": Field(type="string"),
            "job": JOB,
            **dict(self.more_names),
        }
        try:
            expression = Expression(text, names, self.aliases, into=into, **options)
        except BadExpression as error:
            named = (path for path in self.prohibited if re.search(rf"""[.'"]{re.escape(path[-1])}\b""", text))
            self.refuse(place, next(map(_is_prohibited, named), str(error)))
            return Expression("null", {})
        for path in (path for path in self.prohibited if _names_column(expression, path)):
            self.refuse(place, _is_prohibited(path))
        # No stored key was made from a cut quotient in the `value` of a number.
        if into is not None and _DIFFERS_IN_A_KEY.search(text) and not (into.value and into.type == "number"):
            with suppress(BadExpression):
                self.as_keys[expression] = Expression(text, names, self.aliases, into=into, is_key=True)
        if expression.divides_integers:
            self.diagnostics.note_integer_division(place, expression.text)
        if not expression.can_give(gives):
            self.refuse(
                place, f"{place[-1]} takes {in_words(gives)}, but `{text}` is {in_words(expression.shape.type)}"
            )
        for missing in self.params_behind(expression) - set(params):
            self.refuse(place, f"a fact that `{text}` reads needs params.{missing}, which is not known here")
        return expression

    def params_for(
        self, place: Place, name: str, asked: Params, written: Mapping[str, str], known: Params
    ) -> dict[str, Expression]:
        """Compile the `params` with which an action or a tool is called. `known` are those that they may use."""
        params = {}
        for param, text in written.items():
            where = (*place, "params", param)
            if self.actions.get(name, {}).get(param, ANYTHING).value is not None:
                self.refuse(where, f"{name} computes {param} itself; leave it out here")
            elif self.known(where, "parameter", param, asked):
                params[param] = self.expression(where, text, known, asked[param])
        for param in (param for param, field in asked.items() if param not in written and not field.optional):
            self.refuse((*place, "params"), f"{name} needs the parameter {param}")
        return params

    def condition(self, place: Place, text: str | None, params: Params) -> Expression | None:
        return None if text is None else self.expression(place, text, params, "boolean")

    def stakes(self, place: Place, text: str | None, params: Params) -> Expression | None:
        expression = None if text is None else self.expression(place, text, params, "number")
        if expression and expression.facts:
            self.refuse(
                place, "a flow may be escalated before any fact is read, so stakes can use only event and params"
            )
        return expression

    def shared_by(
        self, place: Place, name: str, text: str, actions: Sequence[str], gives: Kind | None = None, **options: bool
    ) -> Expression:
        """An expression that must make sense for each of several actions."""
        expression = self.expression(place, text, self.params_of(actions or self.actions), gives, **options)
        for action in actions:
            for missing in self.params_behind(expression) - set(self.actions[action]):
                self.refuse(place, f"{name} also applies to {action}, which has no params.{missing}; list its actions")
        return expression

    def params_behind(self, expression: Expression) -> set[str]:
        return set(expression.needed_params).union(*(self.facts[fact].params for fact in expression.facts))

    def reveals(self, expression: Expression, private_params: Iterable[str] = ()) -> bool:
        """Whether its value could show a model something private."""
        for root, *keys in expression.wholes:
            if root == "event" and self.event.shape.has_private(keys):
                return True
            if root == "params" and set(private_params).intersection(keys[:1] or private_params):
                return True
            private = self.facts[keys[0]].private if root == "facts" else False
            is_column = bool(private) and len(keys) == 2 and self.facts[keys[0]].is_sql
            if private is True or (private and (not is_column or keys[1].lower() in map(str.lower, private))):
                return True
        return False

    def revealing(self, params: Mapping[str, Expression], private_params: Iterable[str] = ()) -> frozenset[str]:
        return frozenset(name for name, expression in params.items() if self.reveals(expression, private_params))

    def chosen_actions(self, place: Place, chosen: Sequence[str] | None) -> tuple[str, ...]:
        actions = self.actions
        if chosen is None:
            return tuple(actions)
        return tuple(a for n, a in enumerate(chosen) if self.known((*place, "actions", n), "action", a, actions))

    def params_of(self, actions: Iterable[str]) -> dict[str, Field]:
        """Every parameter of any of these actions."""
        params: dict[str, Field] = {}
        for action in actions:
            for name, field in self.actions[action].items():
                params[name] = field if params.get(name, field) == field else _common(params[name], field)
        return params

    def measured(self, place: Place, param: str, chosen: Sequence[str] | None) -> tuple[str, ...]:
        """The actions that a measure of a parameter applies to: those chosen, or else all that have it."""
        actions = self.chosen_actions(place[:-1], chosen)
        if actions and self.known(place, "parameter", param, self.params_of(actions)):
            for action in actions:
                field = self.actions[action].get(param)
                if field.type not in ("integer", "number") if field else chosen:
                    self.refuse(place, f"{action} has no numeric parameter {param}")
        return tuple(action for action in actions if param in self.actions[action])


def _common(one: Field, other: Field) -> Field:
    """What is known of a parameter that two actions declare differently."""
    return Field.model_construct(type=one.type) if one.type == other.type else ANYTHING


def _is_prohibited(path: Sequence[str]) -> str:
    return f"{'.'.join(path)} is prohibited, so nothing may read it"


def _names_column(expression: Expression, column: tuple[str, ...]) -> bool:
    """Whether it reads the column, directly or through a loop variable. A miss is safe: it is never fetched."""
    if column[0] != "facts" or column[1] not in expression.facts:
        return False
    return any(
        path[-1] == column[-1] and (path[:2] == column[:2] or path[0] not in ("event", "params", "facts"))
        for path in expression.wholes
    )

"""What one agent's expressions may name, while its file is being compiled."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self

from airlock.contract.cel.checker import Names, in_words
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.syntax import BadExpression
from airlock.contract.complaints import Complaints
from airlock.contract.document import Place
from airlock.contract.fields import ANYTHING, Field, Kind, Schema
from airlock.contract.phrases import Says, normalise
from airlock.contract.prohibited import prohibited_paths
from airlock.contract.run_spec import PathSpec, SourceSpec
from airlock.contract.runs import Sql
from airlock.contract.spec import AgentSpec, SaysSpec
from airlock.contract.statements import BadStatement, columns_of, placeholders
from airlock.contract.tenant_spec import TenantSpec

Params = Mapping[str, Field]


class KnownFact(NamedTuple):
    shape: Field
    params: set[str]
    """The parameters that it is read with."""


class Vocabulary:
    """Each method notes what is wrong and returns a stand-in, so that compiling goes on."""

    def __init__(self, spec: AgentSpec, tenant: TenantSpec, complaints: Complaints) -> None:
        self.spec = spec
        self.prohibited = tuple(prohibited_paths(spec, complaints))
        self.event = Schema("event", spec.event, (path[1:] for path in self.prohibited if path[0] == "event"))
        self.facts: dict[str, KnownFact] = {}
        self.refuse, self.known = complaints.add, complaints.known
        self._tenant = tenant
        self._more: Names = {}
        self._aliases: Mapping[str, str] = {}

    def reporting_to(self, complaints: Complaints) -> Self:
        """For compiling from another document."""
        other = copy(self)
        other.refuse, other.known = complaints.add, complaints.known
        return other

    def knowing(self, aliases: Mapping[str, str] | None = None, **names: Field) -> Self:
        """For a part whose expressions have more names. An alias stands for an expression."""
        wider = copy(self)
        wider._more, wider._aliases = {**self._more, **names}, aliases or self._aliases
        return wider

    def expression(
        self, place: Place, text: str, params: Params, gives: Kind | None = None, **reading: bool
    ) -> Expression:
        names = {
            "event": self.event.shape,
            "facts": Field.model_construct(type="object", properties={n: f.shape for n, f in self.facts.items()}),
            "params": Field.model_construct(type="object", properties=params),
            "dfid": Field(type="string"),
            **self._more,
        } | (
            {"result": Field(type="object")} if place[0] == "actions" and place[2:3] in (("verify",), ("undo",)) else {}
        )
        try:
            expression = Expression(text, names, self._aliases, **reading)
        except BadExpression as error:
            named = (path for path in self.prohibited if re.search(rf"""[.'"]{re.escape(path[-1])}\b""", text))
            self.refuse(place, next(map(_is_prohibited, named), str(error)))
            return Expression("null", {})
        for path in (path for path in self.prohibited if _names_column(expression, path)):
            self.refuse(place, _is_prohibited(path))
        kind = expression.shape.type
        if gives and kind and kind != gives and {kind, gives} != {"integer", "number"}:
            self.refuse(place, f"{place[-1]} takes {in_words(gives)}, but `{text}` is {in_words(kind)}")
        for missing in self.params_behind(expression) - set(params):
            self.refuse(place, f"a fact that `{text}` reads needs params.{missing}, which is not known here")
        return expression

    def params_for(
        self, place: Place, name: str, asked: Params, written: Mapping[str, str], known: Params
    ) -> dict[str, Expression]:
        """The `params` with which an action or a tool is called. `known` are those that they may use."""
        action = self.spec.actions.get(name)
        params = {}
        for param, text in written.items():
            where = (*place, "params", param)
            if action and param in action.params.keys() - action.asked.keys():
                self.refuse(where, f"{name} computes {param} itself; leave it out here")
            elif self.known(where, "parameter", param, asked):
                params[param] = self.expression(where, text, known, asked[param].type)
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
        self, place: Place, name: str, text: str, actions: Sequence[str], gives: Kind | None = None
    ) -> Expression:
        """An expression that must make sense for each of several actions."""
        expression = self.expression(place, text, self.params_of(actions or self.spec.actions), gives)
        for action in actions:
            for missing in self.params_behind(expression) - set(self.spec.actions[action].params):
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
            private = self.spec.facts[keys[0]].private if root == "facts" else False
            is_column = bool(private) and len(keys) == 2 and self.spec.facts[keys[0]].sql is not None
            if private is True or (private and (not is_column or keys[1].lower() in map(str.lower, private))):
                return True
        return False

    def revealing(self, params: Mapping[str, Expression], private_params: Iterable[str] = ()) -> frozenset[str]:
        return frozenset(name for name, expression in params.items() if self.reveals(expression, private_params))

    def chosen_actions(self, place: Place, chosen: Sequence[str] | None) -> tuple[str, ...]:
        actions = self.spec.actions
        if chosen is None:
            return tuple(actions)
        return tuple(a for n, a in enumerate(chosen) if self.known((*place, "actions", n), "action", a, actions))

    def params_of(self, actions: Iterable[str]) -> dict[str, Field]:
        """Every parameter of any of these actions."""
        params: dict[str, Field] = {}
        for action in actions:
            for name, field in self.spec.actions[action].params.items():
                params[name] = field if params.get(name, field) == field else _common(params[name], field)
        return params

    def says(self, place: Place, spec: SaysSpec | None) -> Says | None:
        if spec is None:
            return None
        says = Says(*(frozenset(map(normalise, phrases)) for phrases in (spec.any, spec.all, spec.none)))
        if normalise("") in says.any | says.all | says.none:
            self.refuse(place, "a phrase is empty")
        return says

    def sql(self, place: Place, spec: SourceSpec, params: Params, access: str) -> tuple[Sql, list[str] | None]:
        """The statement, and the columns that it is known to give."""
        assert spec.database is not None
        assert spec.sql is not None
        databases, where = self._tenant.databases, (*place, "database")
        if self.known(where, "database", spec.database, databases) and not getattr(databases[spec.database], access):
            self.refuse(where, f"tenant.yaml gives database {spec.database} no {access} URL")
        names = placeholders(spec.sql)
        for name in names:
            if name not in spec.bind:
                self.refuse((*place, "sql"), f"nothing under `with` gives a value to :{name}")
        for name in spec.bind:
            self.known((*place, "with", name), "placeholder", name, names)
        bind = {name: self.expression((*place, "with", name), text, params) for name, text in spec.bind.items()}
        columns = None
        try:
            columns = columns_of(spec.sql, read_only=access == "read")
        except BadStatement as error:
            self.refuse((*place, "sql"), str(error))
        return Sql(spec.database, spec.sql, bind), columns

    def path(self, place: Place, spec: PathSpec, params: Params) -> Expression:
        self.known((*place, "connection"), "connection", spec.connection, self._tenant.connections)
        return self.expression((*place, "path"), spec.path, params, "string", is_path=True)

    def measured(self, place: Place, param: str, chosen: Sequence[str] | None) -> tuple[str, ...]:
        """The actions that a measure of a parameter applies to: those chosen, or else all that have it."""
        actions, specs = self.chosen_actions(place[:-1], chosen), self.spec.actions
        if actions and self.known(place, "parameter", param, self.params_of(actions)):
            for action in actions:
                field = specs[action].params.get(param)
                if field.type not in ("integer", "number") if field else chosen:
                    self.refuse(place, f"{action} has no numeric parameter {param}")
        return tuple(action for action in actions if param in specs[action].params)


def _common(one: Field, other: Field) -> Field:
    """What is known of a parameter that two actions declare differently."""
    return Field.model_construct(type=one.type) if one.type == other.type else ANYTHING


def _is_prohibited(path: Sequence[str]) -> str:
    return f"{'.'.join(path)} is prohibited, so nothing may read it"


def _names_column(expression: Expression, column: tuple[str, ...]) -> bool:
    """Directly, or through a loop's variable. If this misses one, it has no value: the column is never read."""
    if column[0] != "facts" or column[1] not in expression.facts:
        return False
    return any(
        path[-1] == column[-1] and (path[:2] == column[:2] or path[0] not in ("event", "params", "facts"))
        for path in expression.wholes
    )

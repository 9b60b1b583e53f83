"""Turns one agent's file into an Agent, finding all that is wrong with it on the way."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from airlock.contract.agent import Action, Agent, Fact, Monitor, Sql
from airlock.contract.cel.checker import Names, in_words
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.syntax import BadExpression
from airlock.contract.complaints import Complaints
from airlock.contract.document import Document, Place
from airlock.contract.examples import Examples
from airlock.contract.fields import ANYTHING, Field, Kind, Schema, object_of
from airlock.contract.judgment import Model
from airlock.contract.judgment_compiler import JudgmentCompiler
from airlock.contract.phrases import Says, normalise
from airlock.contract.problems import ContractError, Problem
from airlock.contract.rules import Rule, Rulebook
from airlock.contract.secrets import VARIABLE
from airlock.contract.spec import (
    UNROUTED,
    ActionSpec,
    AgentSpec,
    EvidenceSpec,
    MonitorSpec,
    RuleSpec,
    SaysSpec,
    SqlSpec,
    TenantSpec,
)
from airlock.contract.statements import BadStatement, columns_of, may_change, placeholders


class AgentCompiler:
    def __init__(
        self,
        document: Document,
        tenant: TenantSpec,
        models: Mapping[str, Model],
        examples: Callable[[str, Collection[str]], Examples],
    ) -> None:
        self._document = document
        self._spec = document.read(AgentSpec)
        self._tenant = tenant
        self._complaints = complaints = Complaints(document)
        self._refuse, self._known = complaints.add, complaints.known
        self._judging = JudgmentCompiler(self._spec, models, tenant.budget is not None, examples, complaints)
        self._event = Schema("event", self._spec.event)
        self._fact_shapes: dict[str, Field] = {}
        self._fact_params: dict[str, set[str]] = {}

    def compile(self, name: str) -> Agent:
        spec = self._spec
        self._check_names()
        facts = self._facts()
        evidence = [self._evidence(("evidence", n), each) for n, each in enumerate(spec.evidence)]
        agent = Agent(
            name=name,
            mission=spec.mission,
            handles=tuple(spec.handles),
            event=self._event,
            text_paths=self._text_paths(),
            facts=facts,
            actions={name: self._action(name, action, evidence) for name, action in spec.actions.items()},
            rules=Rulebook([self._rule(("rules", n), rule) for n, rule in enumerate(spec.rules)]),
            judgment=self._judging.judgment(
                self._chosen_actions(("judgment",), spec.judgment.actions if spec.judgment else None)
            ),
            answerer=self._judging.answerer(),
            leash=self._judging.leash(),
            valid_for=spec.valid_for,
            monitors=tuple(self._monitor(("monitors", n), each) for n, each in enumerate(spec.monitors)),
        )
        if self._complaints.found:
            raise ContractError(self._complaints.found)
        return agent

    def _check_names(self) -> None:
        spec = self._spec
        if UNROUTED in spec.actions:
            self._refuse(("actions", UNROUTED), f"every agent already has {UNROUTED}; choose another name")
        for key in ("rules", "evidence", "monitors"):
            seen: dict[str, int] = {}
            for position, part in enumerate(getattr(spec, key)):
                if seen.setdefault(part.name, position) != position:
                    self._refuse((key, position, "name"), f"two of the {key} are named {part.name}")
        for line, text in self._document.scalars:
            if variable := VARIABLE.search(text):
                message = f"{variable[0]} is not read here: rules and limits never come from the environment"
                self._complaints.found.append(Problem(self._document.name, line, message))

    def _names(self, params: Mapping[str, Field]) -> Names:
        return {
            "event": self._event.shape,
            "facts": Field.model_construct(type="object", properties=self._fact_shapes),
            "params": Field.model_construct(type="object", properties=params),
            "dfid": Field(type="string"),
        }

    def _expression(
        self, place: Place, text: str, params: Mapping[str, Field], gives: Kind | None = None
    ) -> Expression:
        try:
            expression = Expression(text, self._names(params))
        except BadExpression as error:
            self._refuse(place, str(error))
            return Expression("null", {})
        kind = expression.shape.type
        if gives and kind and kind != gives and {kind, gives} != {"integer", "number"}:
            self._refuse(place, f"{place[-1]} takes {in_words(gives)}, but `{text}` is {in_words(kind)}")
        for missing in self._params_behind(expression) - set(params):
            self._refuse(place, f"a fact that `{text}` reads needs params.{missing}, which is not known here")
        return expression

    def _condition(self, place: Place, text: str | None, params: Mapping[str, Field]) -> Expression | None:
        return None if text is None else self._expression(place, text, params, "boolean")

    def _params_behind(self, expression: Expression) -> set[str]:
        return set(expression.needed_params).union(*(self._fact_params[fact] for fact in expression.facts))

    def _chosen_actions(self, place: Place, chosen: Sequence[str] | None) -> tuple[str, ...]:
        actions = self._spec.actions
        if chosen is None:
            return tuple(actions)
        return tuple(a for n, a in enumerate(chosen) if self._known((*place, "actions", n), "action", a, actions))

    def _params_of(self, actions: Iterable[str]) -> dict[str, Field]:
        """Every parameter of any of these actions."""
        params: dict[str, Field] = {}
        for action in actions:
            for name, field in self._spec.actions[action].params.items():
                params[name] = field if params.get(name, field) == field else _common(params[name], field)
        return params

    def _sql(
        self, place: Place, spec: SqlSpec, params: Mapping[str, Field], access: str
    ) -> tuple[Sql, list[str] | None]:
        databases = self._tenant.databases
        where = (*place, "database")
        if self._known(where, "database", spec.database, databases) and not getattr(databases[spec.database], access):
            self._refuse(where, f"tenant.yaml gives database {spec.database} no {access} URL")
        names = placeholders(spec.sql)
        for name in names:
            if name not in spec.bind:
                self._refuse((*place, "sql"), f"nothing under `with` gives a value to :{name}")
        for name in spec.bind:
            self._known((*place, "with", name), "placeholder", name, names)
        bind = {name: self._expression((*place, "with", name), text, params) for name, text in spec.bind.items()}
        columns = None
        try:
            columns = columns_of(spec.sql, read_only=access == "read")
        except BadStatement as error:
            self._refuse((*place, "sql"), str(error))
        return Sql(spec.database, spec.sql, bind), columns

    def _facts(self) -> dict[str, Fact]:
        """A fact may use the facts above it, so there can be no cycle."""
        facts = {}
        for name, spec in self._spec.facts.items():
            sql, columns = self._sql(("facts", name), spec, self._params_of(self._spec.actions), "read")
            if columns is not None and isinstance(spec.private, list):
                for column in spec.private:
                    self._known(("facts", name, "private"), "column", column, columns)
            shape = Field(type="object") if columns is None else object_of(dict.fromkeys(columns, ANYTHING))
            self._fact_shapes[name] = shape
            self._fact_params[name] = {p for each in sql.bind.values() for p in self._params_behind(each)}
            hidden = frozenset(map(str.lower, spec.private)) if isinstance(spec.private, list) else frozenset()
            facts[name] = Fact(sql, spec.optional, spec.private is not True and not self._fact_params[name], hidden)
        return facts

    def _evidence(self, place: Place, spec: EvidenceSpec) -> tuple[str, tuple[str, ...], Expression]:
        actions = self._chosen_actions(place, spec.actions)
        params = self._params_of(actions or self._spec.actions)
        require = self._expression((*place, "require"), spec.require, params, "boolean")
        for action in actions:
            for missing in self._params_behind(require) - set(self._spec.actions[action].params):
                message = f"{spec.name} also applies to {action}, which has no params.{missing}; list its actions"
                self._refuse((*place, "require"), message)
        return spec.name, actions, require

    def _action(self, name: str, spec: ActionSpec, evidence: list[tuple[str, tuple[str, ...], Expression]]) -> Action:
        place = ("actions", name)
        once_per = spec.once_per
        return Action(
            name=name,
            description=spec.description,
            params=Schema("params", spec.params),
            requires={check: require for check, actions, require in evidence if name in actions},
            needs_approval=self._condition((*place, "needs_approval"), spec.needs_approval, spec.params),
            once_per=None if once_per is None else self._expression((*place, "once_per"), once_per, spec.params),
            run=self._sql((*place, "run"), spec.run, spec.params, "write")[0] if spec.run else None,
            changes=frozenset(
                n for n, fact in self._spec.facts.items() if spec.run and may_change(spec.run.sql, fact.sql)
            ),
        )

    def _rule(self, place: Place, spec: RuleSpec) -> Rule:
        params = {}
        if self._known((*place, "action"), "action", spec.action, [*self._spec.actions, UNROUTED]):
            declared = self._spec.actions.get(spec.action, ActionSpec()).params
            for name, text in spec.params.items():
                if self._known(where := (*place, "params", name), "parameter", name, declared):
                    params[name] = self._expression(where, text, {}, declared[name].type)
            for name, field in declared.items():
                if name not in spec.params and not field.optional:
                    self._refuse((*place, "params"), f"{spec.action} needs the parameter {name}")
        says = self._says((*place, "says"), spec.says) if spec.says else None
        when = self._condition((*place, "when"), spec.when, {})
        return Rule(spec.name, says, when, spec.action, params, spec.ask)

    def _says(self, place: Place, spec: SaysSpec) -> Says:
        says = Says(*(frozenset(map(normalise, phrases)) for phrases in (spec.any, spec.all, spec.none)))
        if normalise("") in says.any | says.all | says.none:
            self._refuse(place, "a phrase is empty")
        return says

    def _text_paths(self) -> tuple[tuple[str, ...], ...]:
        spec = self._spec
        is_modelled = spec.judgment is not None and spec.judgment.examples is not None
        if not (is_modelled or any(rule.says for rule in spec.rules) or "text_field" in spec.model_fields_set):
            return ()
        place = ("text_field",) if "text_field" in spec.model_fields_set else ("event",)
        paths = tuple((name,) if name in spec.event else tuple(name.split(".")) for name in spec.text_field)
        for name, path in zip(spec.text_field, paths, strict=True):
            field, private = self._event.shape, False
            for key in path:
                if not self._known(place, "text_field", key, field.properties or {}):
                    return ()
                field = (field.properties or {})[key]
                private |= field.private
            if field.type != "string":
                self._refuse(place, f"text_field {name} must be of type string")
            if private and is_modelled:
                self._refuse(place, f"text_field {name} is private, so it may not be compared with examples")
        return paths

    def _monitor(self, place: Place, spec: MonitorSpec) -> Monitor:
        actions = self._chosen_actions(place, spec.actions)
        where = (*place, "average")
        if actions and self._known(where, "parameter", spec.average, self._params_of(actions)):
            for action in actions:
                field = self._spec.actions[action].params.get(spec.average)
                if field.type not in ("integer", "number") if field else spec.actions:
                    self._refuse(where, f"{action} has no numeric parameter {spec.average}")
        measured = tuple(action for action in actions if spec.average in self._spec.actions[action].params)
        return Monitor(spec.name, measured, spec.average, spec.above, spec.below, spec.window, spec.min_decisions)


def _common(one: Field, other: Field) -> Field:
    """What is known of a parameter that two actions declare differently."""
    return Field.model_construct(type=one.type) if one.type == other.type else ANYTHING

"""Rules that were mined, and that live in the registry. They come after the contract's own."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from airlock.contract.agent import Agent, Tenant
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.syntax import BadExpression
from airlock.contract.fields import Kind, object_of
from airlock.contract.phrases import Says, normalise
from airlock.contract.rules import Rule, Rulebook
from airlock.flow.errors import UsageError
from airlock.flow.flow import Json

State = Literal["candidate", "shadow", "active", "retired"]


class Phrases(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    all: tuple[str, ...] = ()
    none: tuple[str, ...] = ()


class Written(Struct, frozen=True, kw_only=True):
    """A rule in the contract's own syntax."""

    name: Annotated[str, Meta(pattern=r"\A\w[\w .:/-]{0,99}\Z")]
    says: Phrases | None = None
    when: str | None = None
    action: str
    params: dict[str, str] = {}

    def keys(self) -> Json:
        return {
            name: msgspec.to_builtins(value) for name in Written.__struct_fields__ if (value := getattr(self, name))
        }

    @property
    def condition(self) -> str:
        """For people."""
        says = self.says or Phrases()
        wanted = " and ".join([*(f'"{phrase}"' for phrase in says.all), *filter(None, [self.when])])
        return f"{wanted}, but not {', '.join(says.none)}" if says.none else wanted


class Live(Written, frozen=True, kw_only=True):
    agent: str
    state: State


class Misfit(UsageError):
    """The agent, as it is now, cannot have this rule."""


def compile_learned(rule: Written, agent: Agent) -> Rule:
    """It may read the event, less whatever is private, and nothing else."""
    if (known := agent.rules.named.get(rule.name)) and not known.is_learned:
        raise Misfit(f"the contract has a rule named {rule.name}")
    if (action := agent.actions.get(rule.action)) is None:
        raise Misfit(f"{agent.name} has no action {rule.action}")
    if not set(action.asked.shape.needed()) <= rule.params.keys() <= action.asked.fields.keys():
        raise Misfit(f"{rule.action} takes other parameters")
    says = rule.says and Says(frozenset(), *(frozenset(map(normalise, p)) for p in (rule.says.all, rule.says.none)))
    if says and (normalise("") in says.all | says.none or not has_public_text(agent)):
        raise Misfit("a phrase is empty, or the agent has no text that is not private")
    if not (rule.when or (says and says.all)):
        raise Misfit("it has no condition")
    params = {name: _expression(text, agent, action.asked.fields[name].type) for name, text in rule.params.items()}
    when = _expression(rule.when, agent, "boolean") if rule.when else None
    return Rule(rule.name, says or None, when, rule.action, params, is_learned=True)


def has_public_text(agent: Agent) -> bool:
    return bool(agent.text_paths) and not any(map(agent.event.shape.has_private, agent.text_paths))


def _expression(text: str, agent: Agent, gives: Kind | None) -> Expression:
    try:
        expression = Expression(text, {"event": agent.event.shape, "facts": object_of({}), "params": object_of({})})
    except BadExpression as error:
        raise Misfit(str(error)) from None
    # That an object is there gives none of its fields away, so has() is taken to read one that it does not have.
    read = ((*path, "") if path in expression.guards else path for path in expression.wholes)
    if any(agent.event.shape.has_private(path[1:]) for path in read):
        raise Misfit(f"`{text}` reads a private field")
    if gives and (kind := expression.shape.type) and kind != gives and {kind, gives} != {"integer", "number"}:
        raise Misfit(f"`{text}` is not of type {gives}")
    return expression


def with_learned(tenant: Tenant, live: Iterable[Live]) -> Tenant:
    """Those that do not fit are left out."""
    books: dict[str, dict[State, list[Rule]]] = {}
    for rule in (each for each in live if each.agent in tenant.agents):
        with suppress(Misfit):
            compiled = compile_learned(rule, tenant.agents[rule.agent])
            books.setdefault(rule.agent, {"active": [], "shadow": []})[rule.state].append(compiled)
    agents = dict(tenant.agents)
    for name, book in books.items():
        rules = Rulebook([*agents[name].rules, *book["active"]])
        agents[name] = replace(
            agents[name], rules=rules, shadow_rules=Rulebook(book["shadow"]) if book["shadow"] else None
        )
    return replace(tenant, agents=agents)

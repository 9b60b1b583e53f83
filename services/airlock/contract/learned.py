"""Rules that were mined, and that live in the registry. They come after the contract's own."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from msgspec import Meta, Struct

from airlock.contract.agent import Agent
from airlock.contract.agent_keys.actions import Action, ActionCompiler, ActionSpec
from airlock.contract.agent_keys.evidence import CompiledEvidence
from airlock.contract.agent_keys.rules import Rule, Rulebook
from airlock.contract.agent_keys.runs import RunWorkflow
from airlock.contract.agent_keys.workflows import Workflow, WorkflowCompiler, WorkflowSpec
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.syntax import BadExpression
from airlock.contract.fields import Kind, object_of
from airlock.contract.files.document import Diagnostics, Document
from airlock.contract.keys import LABEL_PATTERN
from airlock.contract.phrases import Says, outside_the_list
from airlock.contract.problems import ContractError
from airlock.contract.symbols import UNROUTED
from airlock.contract.tenant import Tenant
from airlock.domain.codec import as_data, dumps, encode
from airlock.domain.errors import UsageError
from airlock.domain.flow import Json
from airlock.domain.grouping import grouped

State = Literal["candidate", "shadow", "active", "retired"]


class Phrases(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    all: tuple[str, ...] = ()
    none: tuple[str, ...] = ()
    any: tuple[tuple[str, ...], ...] = ()
    """Each entry is one or more phrases, all of which must be there."""
    only: str | None = None
    """The words that a message may use, with spaces between them."""
    other_words: Annotated[int, Meta(ge=0)] = 0

    @property
    def wanted(self) -> tuple[str, ...]:
        """The phrases under `all` and `any`."""
        return (*self.all, *(phrase for each in self.any for phrase in each))

    @property
    def mentioned(self) -> tuple[str, ...]:
        """Every phrase and word in it."""
        return (*self.wanted, *self.none, *(self.only or "").split())


class Written(Struct, frozen=True, kw_only=True):
    """A learned rule, in the contract's syntax."""

    name: Annotated[str, Meta(pattern=LABEL_PATTERN)]
    says: Phrases | None = None
    when: str | None = None
    action: str
    params: dict[str, str] = {}
    workflow: Json | None = None
    """Its `steps` and `success`. The rule then runs this, by an action that has the rule's own name."""

    def keys(self) -> Json:
        return {name: as_data(value) for name in Written.__struct_fields__ if (value := getattr(self, name))}

    @property
    def condition(self) -> str:
        """The condition in words."""
        says = self.says or Phrases()
        choices = ", or ".join(" and ".join(f'"{phrase}"' for phrase in each) for each in says.any)
        others = [*(f'"{phrase}"' for phrase in says.all), *filter(None, [self.when])]
        wanted = " and ".join([f"({choices})", *others] if choices and others else others or [choices])
        if says.only:
            wanted += f", with {outside_the_list(says.other_words, len(says.only.split()))}"
        return f"{wanted}, but not {', '.join(says.none)}" if says.none else wanted


class Live(Written, frozen=True, kw_only=True):
    agent: str
    state: State


class Misfit(UsageError):
    """The rule does not fit the agent's current contract."""


def compile_learned(rule: Written, agent: Agent) -> Rule:
    """A learned rule may read only the event's fields that are not private. Raises Misfit."""
    if (known := agent.rules.named.get(rule.name)) and not known.is_learned:
        raise Misfit(f"the contract has a rule named {rule.name}")
    if (action := _action_of(rule, agent)) is None:
        raise Misfit(f"{agent.name} has no action {rule.action}")
    if not set(action.asked.shape.needed()) <= rule.params.keys() <= action.asked.fields.keys():
        raise Misfit(f"{rule.action} takes other parameters")
    says = rule.says and Says.of(rule.says.any, rule.says.all, rule.says.none, rule.says.only, rule.says.other_words)
    if says and (says.fault or not has_public_text(agent)):
        raise Misfit(says.fault or "the agent has no text that is not private")
    if not (rule.when or (says and says.wanted)):
        raise Misfit("it has no condition")
    params = {name: _expression(text, agent, action.asked.fields[name].type) for name, text in rule.params.items()}
    when = _expression(rule.when, agent, "boolean") if rule.when else None
    return Rule(rule.name, says or None, when, rule.action, params, is_learned=True)


def compile_fitting(rules: Iterable[Written], agent: Agent) -> Iterator[Rule]:
    """Leaves out those that no longer fit."""
    for rule in rules:
        with suppress(Misfit):
            yield compile_learned(rule, agent)


def _action_of(rule: Written, agent: Agent) -> Action | None:
    return learn_workflow(rule, agent)[1] if rule.workflow is not None else agent.declared_actions.get(rule.action)


def learn_workflow(rule: Written, agent: Agent) -> tuple[Workflow, Action]:
    """Compile a learned workflow and the action that runs it. It may read nothing private."""
    spec = agent.spec
    if rule.name in (*spec.actions, *spec.tools, *spec.workflows, UNROUTED):
        raise Misfit(f"the contract already uses the name {rule.name}")
    if rule.action != rule.name or rule.says or "when" in (rule.workflow or ()):
        raise Misfit("a workflow's rule has its own name as its action, and `when` as its one condition")
    try:
        diagnostics = Diagnostics(document := Document(rule.name, dumps(rule.workflow)))
        symbols = replace(agent.symbols, diagnostics=diagnostics)
        workflow = WorkflowCompiler(symbols, agent.tools, agent.actions, rule.name, {}, (), is_learned=True).compile(
            (), document.read(WorkflowSpec)
        )
        diagnostics.raise_if_any()
    except ContractError as error:
        raise Misfit("; ".join(problem.message for problem in error.problems)) from None
    for expression in filter(symbols.reveals, workflow.expressions):
        raise Misfit(f"`{expression.text}` reads something private")
    runs_it = ActionSpec(description="A learned workflow.")
    action = ActionCompiler(symbols, symbols, {}).compile(rule.name, runs_it, CompiledEvidence({}, []))
    return workflow, replace(action, run=RunWorkflow(rule.name))


def has_public_text(agent: Agent) -> bool:
    return bool(agent.text_paths) and not any(map(agent.event.shape.has_private, agent.text_paths))


def shown_text(agent: Agent, data: Json) -> str:
    """An event as a rule's evidence shows it: its text or, without one, its fields. Never anything private."""
    text = " ".join(agent.texts(data)) if has_public_text(agent) else ""
    return text or encode(agent.event.shape.without("private", data)).decode()


def _expression(text: str, agent: Agent, gives: Kind | None) -> Expression:
    try:
        expression = Expression(text, {"event": agent.event.shape, "facts": object_of({}), "params": object_of({})})
    except BadExpression as error:
        raise Misfit(str(error)) from None
    # has(object) reveals none of the object's fields, so it is checked as a read of an undeclared field.
    read = ((*path, "") if path in expression.guards else path for path in expression.wholes)
    if any(agent.event.shape.has_private(path[1:]) for path in read):
        raise Misfit(f"`{text}` reads a private field")
    if not expression.can_give(gives):
        raise Misfit(f"`{text}` is not of type {gives}")
    return expression


def with_learned(tenant: Tenant, live: Iterable[Live]) -> Tenant:
    """Add the learned rules to their agents. Those that no longer fit are left out."""
    by_agent = grouped(live, lambda rule: rule.agent)
    agents = {
        name: _with_rules(agent, by_agent[name]) if name in by_agent else agent for name, agent in tenant.agents.items()
    }
    return replace(tenant, agents=agents)


def _with_rules(agent: Agent, live: Iterable[Live]) -> Agent:
    rules, of_steps = [*agent.rules], [*agent.rules.of_steps]
    actions, workflows = {**agent.actions}, {**agent.workflows}
    shadow_rules, shadow_workflows = [], []
    for each in live:
        with suppress(Misfit):
            rule = compile_learned(each, agent)
            if each.workflow is not None and each.state == "active":
                workflows[each.name], actions[each.name] = learn_workflow(each, agent)
                of_steps += workflows[each.name].rules
            if each.state == "active":
                rules.append(rule)
            elif each.workflow is None:
                shadow_rules.append(rule)
            else:
                shadow_workflows.append(replace(learn_workflow(each, agent)[0], when=rule.when))
    return replace(
        agent,
        rules=Rulebook(rules, of_steps),
        actions=actions,
        workflows=workflows,
        shadow_rules=Rulebook(shadow_rules) if shadow_rules else None,
        shadow_workflows=tuple(shadow_workflows),
    )

"""Mistakes that leave a contract well defined: it can run, but hardly does what its author meant."""

import math
from collections.abc import Iterator

from airlock.contract.agent import Agent
from airlock.contract.document import Document
from airlock.contract.fields import Schema
from airlock.contract.hidden import hidden_rules
from airlock.contract.judgment import Judgment, Leash, LocalClassifier
from airlock.contract.problems import Problem


def findings(agent: Agent, document: Document) -> Iterator[Problem]:
    rules = list(agent.rules)
    for later, earlier in hidden_rules(rules):
        yield document.problem(
            ("rules", later),
            f"rule {rules[later].name} is hidden: rule {rules[earlier].name} (line "
            f"{document.line(('rules', earlier))}) comes first and matches whenever it does; swap or merge them",
        )
    for position, rule in enumerate(rules):
        for name, expression in rule.params.items():
            alone = {name: agent.actions[rule.action].params.fields[name]}
            value = expression.shape.const
            if value is not None and (fault := Schema("params", alone).fault({name: value})):
                yield document.problem(("rules", position, "params", name), f"the gate will refuse {fault}")
    for name, action in agent.actions.items():
        if action.once_per and action.once_per.shape.const is not None:
            message = f"once_per is the constant {action.once_per.text}, so {name} would run once and never again"
            yield document.problem(("actions", name, "once_per"), message)
    if agent.judgment:
        yield from _of_judgment(agent.judgment, agent.leash, document)


def _of_judgment(judgment: Judgment, leash: Leash, document: Document) -> Iterator[Problem]:
    if unreached := judgment.models[leash.budget.attempts :]:
        message = f"{unreached[0].name} will never be asked: the {leash.budget.attempts} attempts are spent before it"
        yield document.problem(("judgment", "models"), message)
    count, needed = len(judgment.examples.texts) if judgment.examples else 0, math.ceil(1 / judgment.max_error) - 1
    if count < needed and any(isinstance(model, LocalClassifier) for model in judgment.models):
        yield document.problem(
            ("judgment", "examples"),
            f"{count} examples cannot show an error rate of {judgment.max_error:g}, so the "
            f"classifier will always be in doubt; it takes {needed} at the very least",
        )

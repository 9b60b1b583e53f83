"""Mistakes that leave a contract well defined: it can run, but hardly does what its author meant."""

import math
from collections.abc import Iterator

from airlock.contract.agent import Agent
from airlock.contract.document import Document
from airlock.contract.fields import Schema
from airlock.contract.hidden import hidden_rules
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
    judgment = agent.judgment
    if judgment and len(judgment.examples.texts) < (needed := math.ceil(1 / judgment.max_error) - 1):
        yield document.problem(
            ("judgment", "examples"),
            f"{len(judgment.examples.texts)} examples cannot show an error rate of {judgment.max_error:g}, so the "
            f"classifier will always ask a person; it takes {needed} at the very least",
        )

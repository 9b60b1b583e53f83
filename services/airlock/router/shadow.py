"""What the rules and workflows in shadow would have done. They decide nothing, so one that fails stops nothing."""

from contextlib import suppress
from datetime import datetime

from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.spec import UNROUTED
from airlock.contract.workflows import Workflow
from airlock.facts.reader import Facts
from airlock.flow.flow import Json
from airlock.flow.status import Status
from airlock.flow.steps import Stop, Wait
from airlock.router.params import params_of
from airlock.router.workflows import Run, as_if_begun
from airlock.runner.catalog import Case


def in_shadow(case: Case, scope: Scope, facts: Facts, now: datetime) -> dict[str, Json] | None:
    agent, seen = case.agent, {}
    for rule in agent.shadow_rules.candidates(agent.texts(case.flow.event.data)) if agent.shadow_rules else ():
        with suppress(Unknown):
            if not rule.when or rule.when.holds(scope):
                seen[rule.name] = {"action": rule.action, "params": params_of(rule, scope)}
    for workflow in agent.shadow_workflows:
        with suppress(Unknown):
            if (not workflow.when or workflow.when.holds(scope)) and (act := _first_act(case, workflow, facts, now)):
                seen[workflow.name] = act
    return seen or None


def _first_act(case: Case, workflow: Workflow, facts: Facts, now: datetime) -> Json | None:
    """Its tools are really called. None if one could not be, which says nothing about the workflow."""
    step = Run(as_if_begun(case, workflow, now), workflow, facts, now).advance()
    if isinstance(step, Wait):
        return {"action": step.flow.steps[-1].call, "params": step.flow.steps[-1].params}
    is_held = isinstance(step, Stop) and step.refusal.reason.status is Status.HELD
    return None if is_held else {"action": UNROUTED, "params": {}}

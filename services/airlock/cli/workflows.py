"""`airlock workflow`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path

from msgspec.structs import asdict

from airlock.cli.connection import connect, in_force, tenant_of
from airlock.cli.drafts import Asking, cost_of
from airlock.cli.output import columns, counted, json_lines, say
from airlock.console.api import Api, pages_of
from airlock.contract.agent import Agent, Tenant
from airlock.contract.learned import Misfit, Written, compile_learned, learn_workflow
from airlock.contract.loader import read_document
from airlock.contract.problems import unknown
from airlock.contract.workflows import Workflow
from airlock.facts.reader import Sources
from airlock.flow.clock import system_clock
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.record import Record
from airlock.flow.selection import Selection
from airlock.flow.values import signed
from airlock.learning.drafting.workflows import draft_workflow, is_an_investigation, workflow_rule
from airlock.learning.exports import workflow_as_yaml
from airlock.learning.orders import Mined
from airlock.learning.pruning import Pruner, Pruning
from airlock.learning.standing import SHADOW_TEST, Standing
from airlock.settings import Settings
from airlock.store.rules import Candidate

_HISTORY = 2_000


async def list_workflows(settings: Settings, agent: str | None, as_json: bool) -> None:
    async with connect(settings) as api:
        listed = await _learned(api, await tenant_of(api, settings), agent)
    if as_json:
        json_lines(listed)
        return
    rows = [
        (
            *(each.agent, each.name, each.state + " (demoted)" * (each.was_demoted and each.state == "shadow")),
            each.confidence and f"{each.confidence:.1%}, with {each.right:,} of {each.checked:,} right",
            *(each.fired, each.when),
        )
        for each in listed
    ]
    heading = ("AGENT", "NAME", "STATE", "CONFIDENCE", "RUNS", "IF")
    say(
        *columns([heading, *rows]) if rows else ["There is no learned workflow; `airlock workflow explore` drafts one."]
    )


async def show_workflow(settings: Settings, agent: str, name: str) -> None:
    async with connect(settings) as api:
        listed = {each.name: each for each in await _learned(api, await tenant_of(api, settings), agent)}
    if name not in listed:
        raise UsageError(unknown("learned workflow", name, listed))
    sys.stdout.write(workflow_as_yaml(listed[name]))


async def explore(
    settings: Settings, name: str, task: str, since: datetime, asking: Asking, min_precision: float, as_json: bool
) -> None:
    task = task and signed("task", task)
    async with connect(settings) as api:
        tenant, agent = await in_force(api, await tenant_of(api, settings), name)
        history = await _history(api, tenant, agent, since)
        if not (task or any(map(is_an_investigation, history))):
            raise UsageError(f"{name} has no executed investigation to learn from; describe the task with --task")
        known = await _learned(api, tenant.name, name)
        failing = {each.name: {"why": each.note, **(each.workflow or {})} for each in known if each.was_demoted}
        cascade = {model.name: model for model in (agent.judgment.models if agent.judgment else ())}
        async with asking.drafter(settings, tenant.models if asking.model or not cascade else cascade) as drafter:
            draft = await draft_workflow(drafter, agent, task, history, failing)
        if draft.problems:
            raise AirlockError(f"After {cost_of(draft)}, the draft still does not fit: {draft.problems[0]}")
        rule = workflow_rule(draft.written)
        free = next(
            each for each in _names(rule.name) if all(each != other.name or not other.stands for other in known)
        )
        rule = workflow_rule((draft.written or {}) | {"name": free})
        if not as_json:
            say(f"Drafted in {cost_of(draft)}.", "", *workflow_as_yaml(rule).splitlines(), "")
        await _propose(api, tenant, agent, rule, history, min_precision, as_json)


async def propose(
    settings: Settings, name: str, file: Path, since: datetime, min_precision: float, as_json: bool
) -> None:
    written = read_document(file.parent, file.name).data
    async with connect(settings) as api:
        tenant, agent = await in_force(api, await tenant_of(api, settings), name)
        try:
            compile_learned(rule := workflow_rule(written), agent)
        except Misfit as misfit:
            raise UsageError(f"{file}: {misfit}") from None
        await _propose(api, tenant, agent, rule, await _history(api, tenant, agent, since), min_precision, as_json)


async def prune(
    settings: Settings, agent_name: str, name: str, since: datetime, read_facts: bool, as_json: bool
) -> None:
    async with connect(settings) as api:
        tenant, agent = await in_force(api, await tenant_of(api, settings), agent_name)
        learned = {each.name: each for each in await _learned(api, tenant.name, agent_name)}
        if name not in (known := [*agent.words.spec.workflows, *learned]):
            raise UsageError(unknown("workflow", name, known))
        workflow = agent.workflows[name] if name in agent.words.spec.workflows else _compiled(learned[name], agent)
        history = await _history(api, tenant, agent, since)
    with closing(Sources()) as sources:
        found = Pruner(tenant, agent, workflow, sources if read_facts else None, system_clock()).prune(history)
    json_lines([found]) if as_json else say(*_pruned(found))


async def _propose(
    api: Api, tenant: Tenant, agent: Agent, rule: Written, history: list[Record], min_precision: float, as_json: bool
) -> None:
    found = Pruner(tenant, agent, _compiled(rule, agent), None, system_clock()).prune(history)
    candidate = Candidate(
        **asdict(rule),
        min_precision=min_precision,
        support=found.agreed,
        held_out=0,
        precision=None,
        precision_at_least=0,
        usd_saved=None,
    )
    stored = await api.propose(tenant.name, agent.name, Mined([candidate], found.compared, found.agreed, None))
    if not stored.rules:
        raise AirlockError(f"{rule.name} is in shadow, active or retired, and stays as it is; give this one a new name")
    if as_json:
        json_lines(stored.rules)
        return
    say(
        *_pruned(found),
        f"{rule.name} is a candidate. Next: `airlock workflow shadow {agent.name} {shlex.quote(rule.name)} --as NAME`; "
        f"after {SHADOW_TEST} decisions it can be approved.",
    )


def _pruned(found: Pruning) -> Iterator[str]:
    agreed = f" It agrees with {found.agreed:,} of the {found.compared:,} that others decided." * bool(found.compared)
    yield f"{counted(found.replayed, 'decision')} replayed.{agreed}"
    yield from (f"  {number:,} could not be: {why}; see prune --read-facts" for why, number in found.untold.items())
    rows = [(f"{b.step} -> {b.to}", counted(b.taken, "time"), "never taken" * (not b.taken)) for b in found.branches]
    rows += [
        (f"approval of {a.step}", f"{a.granted:,} of {a.asked:,}", "always granted" * (0 < a.asked == a.granted))
        for a in found.approvals
    ]
    yield from columns(rows if found.replayed else (), "  ")


def _compiled(rule: Written, agent: Agent) -> Workflow:
    return replace(learn_workflow(rule, agent)[0], when=compile_learned(rule, agent).when)


def _names(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name[:90]}-{number}" for number in count(2))


async def _learned(api: Api, tenant: str, agent: str | None) -> list[Standing]:
    return [each for each in await api.rules(tenant, agent) if each.workflow is not None]


async def _history(api: Api, tenant: Tenant, agent: Agent, since: datetime) -> list[Record]:
    """The newest first."""
    pages = pages_of(api, tenant.name, Selection(agent=agent.name, since=since), _HISTORY)
    return [record async for found in pages for record in found.records]

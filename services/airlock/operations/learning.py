"""Learning in the background: its schedule, and the groups of escalations that it finds."""

from datetime import datetime

from msgspec import Struct

from airlock.adapters.store import learning_tasks
from airlock.contract.problems import unknown
from airlock.domain.errors import UsageError
from airlock.domain.flow import Json
from airlock.learning.escalation_groups.showing import EscalationGroup, groups_of
from airlock.operations.api import LocalApi
from airlock.operations.operation import operation
from airlock.operations.roles import OPERATORS, VIEWERS


class TaskState(Struct, frozen=True):
    agent: str
    task: str
    is_running: bool
    due_at: datetime | None
    finished_at: datetime | None
    result: Json
    """The counts in its last result."""
    fault: str | None
    """Why its last run failed."""


@operation("GET /learning/tasks", VIEWERS)
def list_learning_tasks(api: LocalApi, tenant: str, agent: str | None = None) -> list[TaskState]:
    """Each agent's background tasks, with what they last did."""
    api.lifecycle.agent(tenant, agent) if agent else api.contract_cache.tenant(tenant)
    rows, states = sorted(api.learner.schedule(None, tenant, agent, only_reads=True)), []
    with api.store.reading() as transaction:
        for row in rows:
            result = learning_tasks.result(transaction, row.key, dict) or {}
            counts = {name: value for name, value in result.items() if type(value) is int}
            is_running = bool(row.owner) and row.due_at > api.clock()
            times = None if is_running else row.due_at, row.finished_at if row.has_result else None
            states.append(TaskState(row.key.agent, row.key.task, is_running, *times, counts, row.fault))
    return states


@operation("POST /learning/run", OPERATORS)
def run_learning_tasks(
    api: LocalApi, tenant: str, agent: str | None = None, task: str | None = None
) -> list[TaskState]:
    """Run the tasks now. One that has nothing new to learn from does nothing. It can take minutes."""
    api.lifecycle.agent(tenant, agent) if agent else api.contract_cache.tenant(tenant)
    if task and task not in api.learner.tasks:
        raise UsageError(unknown("task", task[:100], api.learner.tasks))
    api.learner.run_now([task] if task else api.learner.tasks, tenant, agent or None)
    return [each for each in list_learning_tasks.function(api, tenant, agent) if not task or each.task == task]


@operation("GET /learning/groups", VIEWERS)
def list_escalation_groups(api: LocalApi, tenant: str, agent: str | None = None) -> list[EscalationGroup]:
    """Escalated messages that resemble each other. An agent's largest groups that no action fits come first."""
    agents = [api.lifecycle.agent(tenant, agent)] if agent else api.contract_cache.tenant(tenant).agents.values()
    return [group for each in agents for group in groups_of(api.store, api.log, tenant, each, api.clock())]

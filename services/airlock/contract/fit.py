"""Where tenant.yaml does not fit the tenant's agents."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from airlock.contract.agent import Agent
from airlock.contract.document import Document
from airlock.contract.monitors import MixShift
from airlock.contract.problems import Problem, unknown
from airlock.contract.tenant_spec import TenantSpec
from airlock.flow.clock import format_duration

_LEAST_IN_THE_STORE = timedelta(days=1)


def misfits(document: Document, spec: TenantSpec, agents: Mapping[str, Agent]) -> Iterator[Problem]:
    owners = {agent.owner for agent in agents.values() if agent.owner}
    for position, destination in enumerate(spec.alerts):
        for owner in (owner for owner in destination.owner if owner not in owners):
            yield document.problem(("alerts", position, "owner"), unknown("owner", owner, owners))
    for name, monitor in ((agent.name, each) for agent in agents.values() for each in agent.monitors):
        reach = monitor.window + (monitor.measure.earlier if isinstance(monitor.measure, MixShift) else timedelta())
        if spec.retention.log and spec.retention.log < reach:
            message = f"{monitor.name} of {name} looks back {format_duration(reach)}; keep the log that long"
            yield document.problem(("retention", "log"), message)
    if spec.retention.store and spec.retention.store < _LEAST_IN_THE_STORE:
        yield document.problem(("retention", "store"), "it must be at least 1d, since budgets are counted by the day")

"""Which agents hand events to which, and what is wrong with that."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from airlock.contract.agent import Agent
from airlock.contract.document import Document
from airlock.contract.problems import Problem, unknown


def family_problems(agents: Mapping[str, Agent], documents: Mapping[str, Document]) -> Iterator[Problem]:
    children = {name: {run.agent for run in agent.hand_overs.values()} for name, agent in agents.items()}
    for name, agent in agents.items():
        if not agent.handles and not any(name in each for each in children.values()):
            yield documents[name].problem((), "missing key handles; only an agent that another hands to can do without")
        for action, run in agent.hand_overs.items():
            place = ("actions", action, "run", "agent")
            if run.agent not in agents:
                yield documents[name].problem(place, unknown("agent", run.agent, agents))
                continue
            item = run.for_each.shape.items if run.for_each else None
            given = {**agent.event.fields, **((item and item.properties) or {})}
            for key, field in agents[run.agent].event.fields.items():
                if key in given and given[key].has_private(()) and not field.has_private(()):
                    yield documents[name].problem(place, f"event.{key} is private here, and not in {run.agent}")
    try:
        TopologicalSorter(children).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        action = next(action for action, run in agents[cycle[0]].hand_overs.items() if run.agent == cycle[1])
        message = f"an event could go round for ever: {' -> '.join(cycle)}"
        yield documents[cycle[0]].problem(("actions", action, "run", "agent"), message)

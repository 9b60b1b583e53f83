"""Compiles one workflow, from a contract or from the registry."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from airlock.contract.document import Place
from airlock.contract.fields import Field, object_of
from airlock.contract.reads import Tool
from airlock.contract.rules import Rule
from airlock.contract.spec import UNROUTED
from airlock.contract.vocabulary import Params, Vocabulary
from airlock.contract.workflow_spec import END, EdgeSpec, StepCallSpec, StepSpec, WorkflowSpec
from airlock.contract.workflows import STEP_OF, Edge, Node, Workflow
from airlock.flow.identity import canonical, digest

MAX_PATHS = 200
_RESULT = Field(type="object")


@dataclass
class WorkflowCompiler:
    words: Vocabulary
    tools: Mapping[str, Tool]
    name: str
    params: Params
    """Of the action that runs it."""
    private_params: Iterable[str] = ()
    is_learned: bool = False

    def compile(self, place: Place, spec: WorkflowSpec) -> Workflow:
        above: dict[str, Field] = {}
        nodes = {}
        for position, step in enumerate(spec.steps):
            where = (*place, "steps", position)
            if step.name in (*above, END, UNROUTED):
                self.words.refuse((*where, "name"), f"{step.name} is taken; give the step another name")
            nodes[step.name] = self._node(where, step, above, spec.steps[position + 1 :])
        success = self._seeing(above).expression((*place, "success"), spec.success, self.params, "boolean")
        when = self.words.condition((*place, "when"), spec.when, self.params)
        version = digest(canonical(spec.model_dump(exclude_defaults=True)))[:12]
        workflow = Workflow(self.name, version, when, nodes, success)
        self._check_graph(place, spec, workflow)
        return workflow

    def _seeing(self, steps: Mapping[str, Field]) -> Vocabulary:
        return self.words.knowing(steps=object_of(steps))

    def _node(self, place: Place, spec: StepSpec, above: dict[str, Field], below: list[StepSpec]) -> Node:
        """Adds what the step gives to `above`."""
        before, name = self._seeing(above), f"{self.name}{STEP_OF}{spec.name}"
        call = self._call(place, name, spec, before)
        fallback = spec.fallback and self._call((*place, "fallback"), f"{name} (fallback)", spec.fallback, before)
        needs_approval = before.condition((*place, "needs_approval"), spec.needs_approval, self.params)
        above[spec.name] = self.tools[spec.tool].gives if spec.tool and spec.tool in self.tools else _RESULT
        after, onward = self._seeing(above), [*(step.name for step in below), END, UNROUTED]
        edges = []
        for position, edge in enumerate(spec.next or [EdgeSpec(to=onward[0])]):
            where = (*place, "next", position)
            if edge.to in above:
                after.refuse(where, f"{edge.to} is not below {spec.name}; a workflow never goes back")
            elif after.known(where, "step", edge.to, onward):
                edges.append(Edge(after.condition((*where, "when"), edge.when, self.params), edge.to))
        expect = after.condition((*place, "expect"), spec.expect, self.params)
        return Node(
            spec.name, spec.tool is None, call, fallback or None, expect, needs_approval, spec.retries, tuple(edges)
        )

    def _call(self, place: Place, name: str, spec: StepCallSpec, words: Vocabulary) -> Rule:
        called, actions, params = spec.tool or spec.action or "", words.spec.actions, {}
        if spec.tool is not None:
            if words.known((*place, "tool"), "tool", called, self.tools):
                params = words.params_for(place, called, self.tools[called].asked.fields, spec.params, self.params)
        elif words.known((*place, "action"), "action", called, actions):
            if (run := actions[called].run) and run.workflow:
                words.refuse((*place, "action"), f"{called} runs a workflow, so it cannot be a step of one")
            params = words.params_for(place, called, actions[called].asked, spec.params, self.params)
        return Rule(
            name, None, None, called, params, None, words.revealing(params, self.private_params), self.is_learned
        )

    def _check_graph(self, place: Place, spec: WorkflowSpec, workflow: Workflow) -> None:
        reached = {spec.steps[0].name, *(edge.to for node in workflow.nodes.values() for edge in node.edges)}
        branches = {edge.to for step in spec.steps if len(step.next) > 1 for edge in step.next}
        for position, (step, following) in enumerate(zip(spec.steps, [*spec.steps[1:], None], strict=True)):
            where = (*place, "steps", position)
            if step.name not in reached:
                self.words.refuse(where, f"no edge leads to {step.name}")
            # Otherwise "pay, or else dispute" would pay and then dispute.
            if step.action and not step.next and following and following.name in branches:
                self.words.refuse(where, f"{step.name} would run on into the branch {following.name}; give it a next")
        is_acyclic = len(workflow.nodes) == len(spec.steps)
        if is_acyclic and len(list(islice(workflow.paths(), MAX_PATHS + 1))) > MAX_PATHS:
            self.words.refuse(place, f"it has more than {MAX_PATHS} paths, which nobody could review; split it")

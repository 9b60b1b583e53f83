"""Turns one agent's file into an Agent, finding all that is wrong with it on the way."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from airlock.contract.action_compiler import ActionCompiler
from airlock.contract.agent import Action, Agent
from airlock.contract.complaints import Complaints
from airlock.contract.document import Document, Place
from airlock.contract.evidence_compiler import EvidenceCompiler
from airlock.contract.examples import Examples
from airlock.contract.fields import ANYTHING
from airlock.contract.judgment import Model
from airlock.contract.judgment_compiler import JudgmentCompiler
from airlock.contract.monitor_compiler import compile_monitor
from airlock.contract.problems import ContractError
from airlock.contract.read_compiler import compile_fact, compile_tool
from airlock.contract.reads import Tool
from airlock.contract.rules import Rule, Rulebook
from airlock.contract.runs import Conduct
from airlock.contract.secrets import VARIABLE
from airlock.contract.spec import PROPOSAL, UNROUTED, ActionSpec, AgentSpec, RuleSpec
from airlock.contract.tenant_spec import TenantSpec
from airlock.contract.value_compiler import ValueCompiler
from airlock.contract.vocabulary import Vocabulary
from airlock.contract.workflow_compiler import WorkflowCompiler
from airlock.contract.workflows import STEP_OF, Workflow


class AgentCompiler:
    def __init__(
        self,
        document: Document,
        tenant: TenantSpec,
        models: Mapping[str, Model],
        examples: Callable[[str, Collection[str]], Examples],
    ) -> None:
        self._document = document
        self._spec = document.read(AgentSpec)
        self._complaints = complaints = Complaints(document)
        self._refuse, self._known = complaints.add, complaints.known
        self._words = Vocabulary(self._spec, tenant, complaints)
        self._judging = JudgmentCompiler(self._spec, models, tenant.budget is not None, examples, complaints)

    def compile(self, name: str) -> Agent:
        spec = self._spec
        self._check_names()
        facts = {name: compile_fact(self._words, name, fact) for name, fact in spec.facts.items()}
        tools = {name: compile_tool(self._words, name, tool) for name, tool in spec.tools.items()}
        evidence = EvidenceCompiler(self._words, self._judging).by_action()
        valuing = ValueCompiler(self._words, spec.values, facts) if spec.values else None
        values = valuing.compile(evidence) if valuing else None
        actions = ActionCompiler(self._words, facts, valuing.scored if valuing else self._words)
        offered = self._words.chosen_actions(("judgment",), spec.judgment.actions if spec.judgment else None)
        judgment = self._judging.judgment(values.actions if values else offered)
        compiled = {name: actions.action(name, action, evidence[name]) for name, action in spec.actions.items()}
        workflows = {name: self._workflow(name, compiled, tools) for name in spec.workflows}
        agent = Agent(
            name=name,
            mission=spec.mission,
            owner=spec.owner,
            stakes=self._words.stakes(("stakes",), spec.stakes, {}),
            mode=spec.mode,
            handles=tuple(spec.handles),
            event=self._words.event,
            text_paths=self._text_paths(),
            facts=facts,
            tools=tools,
            actions={name: _with_precondition(action, workflows) for name, action in compiled.items()},
            workflows=workflows,
            rules=Rulebook(
                [self._rule(("rules", n), rule) for n, rule in enumerate(spec.rules)],
                [rule for workflow in workflows.values() for rule in workflow.rules],
            ),
            words=self._words.reporting_to(Complaints(Document("", ""))),
            judgment=judgment,
            values=values,
            prohibited=self._words.prohibited,
            answerer=self._judging.answerer(),
            leash=self._judging.leash(),
            valid_for=spec.valid_for,
            max_age=spec.max_age,
            monitors=tuple(compile_monitor(self._words, ("monitors", n), each) for n, each in enumerate(spec.monitors)),
        )
        if self._complaints.found:
            raise ContractError(self._complaints.found)
        return agent

    def _check_names(self) -> None:
        spec = self._spec
        if UNROUTED in spec.actions:
            self._refuse(("actions", UNROUTED), f"every agent already has {UNROUTED}; choose another name")
        for key in ("rules", "evidence", "monitors", "caps"):
            seen: dict[str, int] = {}
            for position, part in enumerate(getattr(spec, key)):
                if seen.setdefault(part.name, position) != position:
                    self._refuse((key, position, "name"), f"two of the {key} are named {part.name}")
        for name, field in spec.event.items():
            if field.value is not None:
                self._refuse(("event", name, "value"), "only a parameter can have a value")
        if spec.judgment and spec.judgment.external and PROPOSAL in spec.event:
            self._refuse(("event", PROPOSAL), f"{PROPOSAL} is what is being judged, so it cannot serve as evidence")
        for place, text in self._document.texts():
            is_address = (
                len(place) == 4 and place[::2] == ("actions", "run") and place[3] in ("webhook", "secret", "topic")
            )
            if not is_address and (variable := VARIABLE.search(text)):
                self._refuse(place, f"{variable[0]} is not read here: rules and limits never come from the environment")

    def _workflow(self, name: str, actions: Mapping[str, Action], tools: Mapping[str, Tool]) -> Workflow:
        """It knows the parameters that all the actions that run it have."""
        place, runners = ("workflows", name), [action for action in actions.values() if action.run == Conduct(name)]
        if not runners:
            self._refuse(place, f"no action runs it; give one `run: {{workflow: {name}}}`")
        every = self._words.params_of(action.name for action in runners)
        shared = {key: field for key, field in every.items() if all(key in each.params.fields for each in runners)}
        private = {key for action in runners for key in action.private_params}
        private |= {key for rule in self._spec.rules for key in rule.params} if self._has_private() else set()
        return WorkflowCompiler(self._words, tools, name, shared, private).compile(place, self._spec.workflows[name])

    def _has_private(self) -> bool:
        return self._words.event.shape.has_private(()) or any(fact.private for fact in self._spec.facts.values())

    def _rule(self, place: Place, spec: RuleSpec) -> Rule:
        words, params = self._words, {}
        if self._known((*place, "action"), "action", spec.action, [*self._spec.actions, UNROUTED]):
            asked = self._spec.actions.get(spec.action, ActionSpec()).asked
            params = words.params_for(place, spec.action, asked, spec.params, {})
        says, when = words.says((*place, "says"), spec.says), words.condition((*place, "when"), spec.when, {})
        return Rule(spec.name, says, when, spec.action, params, spec.ask, words.revealing(params))

    def _text_paths(self) -> tuple[tuple[str, ...], ...]:
        spec = self._spec
        is_modelled = bool(spec.judgment and spec.judgment.examples is not None) or any(
            each.reconstruct or (each.agrees_with and self._judging.reads_text(each.agrees_with.model))
            for each in spec.evidence
        )
        conditions = (*spec.rules, *(each.conflicts_with for each in spec.evidence if each.conflicts_with))
        if not (is_modelled or any(each.says for each in conditions) or "text_field" in spec.model_fields_set):
            return (
                (("text",),)
                if (self._words.event.shape.properties or {}).get("text", ANYTHING).type == "string"
                else ()
            )
        place = ("text_field",) if "text_field" in spec.model_fields_set else ("event",)
        paths = tuple((name,) if name in spec.event else tuple(name.split(".")) for name in spec.text_field)
        for name, path in zip(spec.text_field, paths, strict=True):
            field, private = self._words.event.shape, False
            for key in path:
                if not self._known(place, "text_field", key, field.properties or {}):
                    return ()
                field = (field.properties or {})[key]
                private |= field.private
            if field.type != "string":
                self._refuse(place, f"text_field {name} must be of type string")
            if private and is_modelled:
                self._refuse(place, f"text_field {name} is private, so no classifier or embedder may read it")
        return paths


def _with_precondition(action: Action, workflows: Mapping[str, Workflow]) -> Action:
    """A workflow's `when` is a `require` of the actions that run it."""
    workflow = workflows.get(action.run.workflow) if isinstance(action.run, Conduct) else None
    if workflow is None or workflow.when is None:
        return action
    return replace(action, requires={f"{workflow.name}{STEP_OF}when": workflow.when, **action.requires})

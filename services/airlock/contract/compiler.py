"""Turns one agent's file into an Agent, finding all that is wrong with it on the way."""

from collections.abc import Callable, Collection, Mapping

from airlock.contract.action_compiler import ActionCompiler
from airlock.contract.agent import Agent
from airlock.contract.complaints import Complaints
from airlock.contract.document import Document, Place
from airlock.contract.evidence_compiler import EvidenceCompiler
from airlock.contract.examples import Examples
from airlock.contract.judgment import Model
from airlock.contract.judgment_compiler import JudgmentCompiler
from airlock.contract.monitor_compiler import compile_monitor
from airlock.contract.problems import ContractError
from airlock.contract.read_compiler import compile_fact, compile_tool
from airlock.contract.rules import Rule, Rulebook
from airlock.contract.secrets import VARIABLE
from airlock.contract.spec import PROPOSAL, UNROUTED, ActionSpec, AgentSpec, RuleSpec
from airlock.contract.tenant_spec import TenantSpec
from airlock.contract.vocabulary import Vocabulary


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
        evidence, actions = EvidenceCompiler(self._words, self._judging).by_action(), ActionCompiler(self._words, facts)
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
            actions={name: actions.action(name, action, evidence[name]) for name, action in spec.actions.items()},
            rules=Rulebook([self._rule(("rules", n), rule) for n, rule in enumerate(spec.rules)]),
            judgment=self._judging.judgment(
                self._words.chosen_actions(("judgment",), spec.judgment.actions if spec.judgment else None)
            ),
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

    def _rule(self, place: Place, spec: RuleSpec) -> Rule:
        words, params = self._words, {}
        if self._known((*place, "action"), "action", spec.action, [*self._spec.actions, UNROUTED]):
            action = self._spec.actions.get(spec.action, ActionSpec())
            for name, text in spec.params.items():
                where = (*place, "params", name)
                if name in action.params.keys() - action.asked.keys():
                    self._refuse(where, f"{spec.action} computes {name} itself; leave it out here")
                elif self._known(where, "parameter", name, action.asked):
                    params[name] = words.expression(where, text, {}, action.asked[name].type)
            for name, field in action.asked.items():
                if name not in spec.params and not field.optional:
                    self._refuse((*place, "params"), f"{spec.action} needs the parameter {name}")
        says, when = words.says((*place, "says"), spec.says), words.condition((*place, "when"), spec.when, {})
        private = frozenset(name for name, expression in params.items() if words.reveals(expression))
        return Rule(spec.name, says, when, spec.action, params, spec.ask, private)

    def _text_paths(self) -> tuple[tuple[str, ...], ...]:
        spec = self._spec
        is_modelled = bool(spec.judgment and spec.judgment.examples is not None) or any(
            each.reconstruct or (each.agrees_with and self._judging.reads_text(each.agrees_with.model))
            for each in spec.evidence
        )
        conditions = (*spec.rules, *(each.conflicts_with for each in spec.evidence if each.conflicts_with))
        if not (is_modelled or any(each.says for each in conditions) or "text_field" in spec.model_fields_set):
            return (("text",),) if "text" in spec.event and spec.event["text"].type == "string" else ()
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

"""A tenant's contracts, compiled: what the stages decide by."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from airlock.contract.cel.expression import Expression
from airlock.contract.connections import Connection
from airlock.contract.destinations import Destination
from airlock.contract.evidence import Signal
from airlock.contract.fields import Schema
from airlock.contract.judgment import Judgment, LanguageModel, Leash, Model
from airlock.contract.monitors import Monitor
from airlock.contract.reads import Fact, Http, Tool
from airlock.contract.rules import Rulebook
from airlock.contract.runs import Cap, HandOver, Run, Send, Sql
from airlock.contract.secrets import Address
from airlock.contract.source_spec import RateLimitSpec
from airlock.contract.tenant_spec import RetentionSpec, ReviewsSpec
from airlock.contract.upstream import Upstream
from airlock.contract.values import Values
from airlock.contract.vocabulary import Vocabulary
from airlock.contract.workflows import Workflow
from airlock.flow.claim import Target
from airlock.flow.flow import Json, Proposal
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Decider


@dataclass(frozen=True)
class Undo:
    action: str
    params: Mapping[str, Expression]
    """Over the decision that is to be reversed. Any other parameter takes the value of its namesake there."""


@dataclass(frozen=True)
class CoolingOff:
    period: timedelta
    when: Expression


@dataclass(frozen=True)
class Action:
    name: str
    description: str
    owner: str | None
    stakes: Expression | None
    undo: Undo | None
    params: Schema
    asked: Schema
    """The parameters that are not computed."""
    computed: Mapping[str, Expression]
    private_params: frozenset[str]
    requires: Mapping[str, Expression]
    """The `require` of each piece of evidence that applies to this action, by name."""
    signals: tuple[Signal, ...]
    needs_approval: Expression | None
    cooling_off: CoolingOff | None
    once_per: Expression | None
    within: timedelta | None
    caps: tuple[Cap, ...]
    run: Run | None
    verify: Expression | None
    changes: frozenset[str]
    """The facts that read what its statement writes."""

    def without_computed(self, params: Json) -> Json:
        return {name: value for name, value in params.items() if name not in self.computed} if self.computed else params


@dataclass(frozen=True)
class Agent:
    name: str
    mission: str
    owner: str | None
    stakes: Expression | None
    mode: str
    handles: tuple[str, ...]
    event: Schema
    text_paths: tuple[tuple[str, ...], ...]
    facts: Mapping[str, Fact]
    tools: Mapping[str, Tool]
    actions: Mapping[str, Action]
    workflows: Mapping[str, Workflow]
    """The contract's, and the learned ones that are active."""
    rules: Rulebook
    words: Vocabulary
    """What a learned workflow is compiled against."""
    judgment: Judgment | None
    values: Values | None
    prohibited: tuple[tuple[str, ...], ...]
    answerer: LanguageModel | None
    """The model that answers the rules' `ask`."""
    leash: Leash
    valid_for: timedelta
    max_age: timedelta | None
    monitors: tuple[Monitor, ...]
    shadow_rules: Rulebook | None = None
    shadow_workflows: tuple[Workflow, ...] = ()

    @cached_property
    def declared_actions(self) -> Mapping[str, Action]:
        """Without those that only stand for learned workflows."""
        return {name: self.actions[name] for name in self.words.spec.actions}

    @cached_property
    def changeable_facts(self) -> frozenset[str]:
        return frozenset().union(*(action.changes for action in self.actions.values()))

    @cached_property
    def monitored_facts(self) -> Mapping[str, tuple[str, ...]]:
        """Action -> the facts by which monitors narrow or group its decisions."""
        return {
            action: tuple(sorted({f for m in self.monitors if action in (m.actions or self.actions) for f in m.facts}))
            for action in self.actions
        }

    @cached_property
    def takes_proposals(self) -> bool:
        return self.judgment is not None and self.judgment.is_external

    @cached_property
    def hand_overs(self) -> Mapping[str, HandOver]:
        return {name: action.run for name, action in self.actions.items() if isinstance(action.run, HandOver)}

    @property
    def needs_time(self) -> bool:
        """For its own `max_age`, or for that of an agent that it hands over to."""
        return bool(self.max_age or self.hand_overs)

    @cached_property
    def sources(self) -> list[Sql | Http]:
        return [fact.source for fact in (*self.facts.values(), *(tool.fact for tool in self.tools.values()))]

    @cached_property
    def reads_apis(self) -> bool:
        return any(isinstance(source, Http) for source in self.sources)

    @cached_property
    def signals(self) -> Mapping[str, Signal]:
        return {signal.name: signal for action in self.actions.values() for signal in action.signals}

    @cached_property
    def models(self) -> list[Model]:
        others = (self.answerer, *(signal.model for signal in self.signals.values()))
        return [*(self.judgment.models if self.judgment else ()), *filter(None, others)]

    def owner_of(self, action: str | None) -> str | None:
        return (self.actions[action].owner if action and action in self.actions else None) or self.owner

    def shown(self, proposal: Proposal) -> Json:
        """The parameters that another model may see: none that is private, or was worked out from something private."""
        action = self.actions[proposal.action]
        hidden = action.private_params
        if proposal.by is Decider.RULE:
            rule = self.rules.named.get(proposal.author)
            if given := rule.private_params if rule else proposal.params.keys():
                hidden = hidden.union(given, action.computed)
        elif proposal.by is Decider.MODEL and self.values and (taken := self.values.private_params(action.name)):
            hidden = hidden.union(taken, action.computed)
        return {name: value for name, value in proposal.params.items() if name not in hidden}

    def subject(self, signal: Signal, proposal: Proposal) -> str:
        """What a witness is asked about. Its answer counts for this and nothing else."""
        return digest(canonical([signal.recipe, proposal.action, self.shown(proposal)]))[:16]

    def texts(self, data: Json) -> list[str]:
        """What phrases and classifiers read."""
        texts = []
        for path in self.text_paths:
            value: Any = data
            for key in path:
                value = value and value.get(key)
            if value:
                texts.append(value)
        return texts


@dataclass(frozen=True)
class Tenant:
    name: str
    revision: int
    agents: Mapping[str, Agent]
    readable: Mapping[str, Address]
    writable: Mapping[str, Address]
    connections: Mapping[str, Connection]
    nano_usd_per_day: int | None
    destinations: tuple[Destination, ...]
    reviews: ReviewsSpec
    retention: RetentionSpec
    sources: Mapping[str, Upstream]
    rate_limit: RateLimitSpec | None
    models: Mapping[str, Model]

    @cached_property
    def owners(self) -> list[str]:
        return sorted({owner for a in self.agents.values() for owner in map(a.owner_of, (None, *a.actions)) if owner})

    @cached_property
    def handlers(self) -> Mapping[str, Agent]:
        """Event type -> the one agent that handles it."""
        return {event_type: agent for agent in self.agents.values() for event_type in agent.handles}

    @cached_property
    def has_monitors(self) -> bool:
        return any(agent.monitors for agent in self.agents.values())

    @cached_property
    def targets(self) -> frozenset[Target]:
        runs = (action.run for agent in self.agents.values() for action in agent.actions.values())
        return frozenset(run.target for run in runs if isinstance(run, Send))

    def inlets_of(self, name: str) -> set[str]:
        """How events reach an agent: its types, and the actions that hand over to it."""
        handed = ((parent, *each) for parent, agent in self.agents.items() for each in agent.hand_overs.items())
        return {
            *self.agents[name].handles,
            *(f"{parent}'s {action}" for parent, action, run in handed if run.agent == name),
        }

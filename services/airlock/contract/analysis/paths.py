"""Every path that an event can take through an agent, listed before anything runs."""

from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from airlock.contract.agent import Agent
from airlock.contract.agent_keys.actions import Action
from airlock.contract.agent_keys.evidence import Reconstructor
from airlock.contract.agent_keys.rules import Rule
from airlock.contract.agent_keys.values import Values
from airlock.contract.agent_keys.workflows import END, Edge, Node
from airlock.contract.cel.expression import Expression
from airlock.contract.phrases import outside_the_list
from airlock.contract.symbols import UNROUTED
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.models import LanguageModel, LocalClassifier, PythonModel
from airlock.domain.status import Decider, Reason, Status

_DEAD_LETTER_REASONS = (Reason.INVALID_EVENT, Reason.TOO_LARGE, Reason.ID_REUSED)

_MODEL_REASONS = (
    *(Reason.DISAGREEMENT, Reason.MODEL_REFUSED, Reason.REASONING_EXHAUSTION, Reason.BUDGET_EXHAUSTED),
    *(Reason.MODEL_UNAVAILABLE, Reason.TENANT_BUDGET, Reason.FACTS_UNAVAILABLE),
)


class Route(Struct, frozen=True):
    """One way of reaching an action, with each way in which it can end."""

    by: str
    condition: str
    action: str | None
    checks: list[str]
    effect: str | None
    ends: list[str]


def routes(agent: Agent) -> Iterator[Route]:
    misfit = _DEAD_LETTER_REASONS if agent.handles else (Reason.CONTRACT_VIOLATION,)
    yield Route("intake" if agent.handles else "router", "the event does not fit", None, [], None, _ends(*misfit))
    for rule in agent.rules:
        expressions = [each for each in (rule.when, *rule.params.values()) if each]
        early = [Reason.RULE_ERROR] * bool(expressions) + [Reason.FACTS_UNAVAILABLE] * _reads_facts(expressions)
        early += _MODEL_REASONS if rule.ask else ()
        if rule.action == UNROUTED:
            ends = _ends(Reason.UNROUTED, Reason.BREAKER_OPEN, *early)
            yield Route(f"rule {rule.name}", _condition(rule), UNROUTED, [], None, ends)
        else:
            yield _action_route(f"rule {rule.name}", _condition(rule), agent, rule.action, early, Decider.RULE)
    if (judgment := agent.judgment) is None:
        yield Route("no rule", "otherwise", UNROUTED, [], None, _ends(Reason.UNROUTED, Reason.BREAKER_OPEN))
        return
    condition = "no rule matches"
    if judgment.is_external:
        for name in judgment.actions:
            yield _action_route("the event's proposal", condition, agent, name, [], Decider.MODEL)
        ends = _ends(Reason.UNROUTED, Reason.CONTRACT_VIOLATION, Reason.BREAKER_OPEN)
        yield Route("the event's proposal", f"{condition}, and it is missing or malformed", UNROUTED, [], None, ends)
    for model in judgment.models[: agent.limits.budget.attempts]:
        by, actions, early = f"model {model.name}", judgment.actions, list(_MODEL_REASONS)
        if isinstance(model, LocalClassifier):
            known = judgment.examples.actions if judgment.examples else ()
            actions, early = tuple(a for a in judgment.plain_actions if a in known), [Reason.MODEL_UNAVAILABLE]
        elif isinstance(model, PythonModel):
            early = [Reason.MODEL_UNAVAILABLE, Reason.REASONING_EXHAUSTION]
        for name, why in _bands(agent.values) if agent.values else ((name, "it is sure") for name in actions):
            yield _action_route(by, f"{condition}, and {why}", agent, name, [], Decider.MODEL)
        early += [Reason.EVIDENCE_UNKNOWN, Reason.EVIDENCE_CONFLICT, Reason.FACT_VIOLATION] if agent.values else []
        ends = _ends(*early, Reason.DISAGREEMENT, Reason.UNROUTED, Reason.BREAKER_OPEN)
        yield Route(by, f"{condition}, and it is in doubt or cannot be asked", UNROUTED, [], None, ends)
        condition = f"{model.name} gave nothing that the evidence allows"


def workflow_routes(agent: Agent) -> Iterator[Route]:
    """Each way through each workflow, and then each of its action steps, which is a flow of its own."""
    for workflow in agent.workflows.values():
        for path in workflow.paths():
            conditions = [_edge_condition(node, edge) for node, edge in path if len(node.edges) > 1]
            ends = [Status.EXECUTED.value] if path[-1][1].to == END else []
            ends += _ends(Reason.UNROUTED, *[Reason.VERIFICATION_FAILED] * any(node.is_action for node, _ in path))
            first, *rest = (_describe_step(node) for node, _ in path)
            yield Route(
                f"workflow {workflow.name}", "; ".join(conditions) or "always", first, rest, path[-1][1].to, ends
            )
        for node in (node for node in workflow.nodes.values() if node.is_action):
            for rule in filter(None, (node.call, node.fallback)):
                condition = "when it is reached" if rule is node.call else "when its step has failed"
                early = [Reason.STEP_FAILED, *[Reason.APPROVAL_REQUIRED] * bool(node.needs_approval)]
                yield _action_route(f"step {rule.name}", condition, agent, rule.action, early, Decider.RULE)


def _edge_condition(node: Node, edge: Edge) -> str:
    return f"after {node.name}, {f'when {edge.when.text}' if edge.when else 'otherwise'}"


def _describe_step(node: Node) -> str:
    return f"{node.name} ({', else '.join(node.calls)}{', with approval' * bool(node.needs_approval)})"


def _bands(values: Values) -> Iterator[tuple[str, str]]:
    for band in values.bands:
        yield (
            band.action,
            f"the best score is {'any other' if band.min_score is None else f'{band.min_score:g} or more'}",
        )
    if values.if_missing:
        yield values.if_missing.action, "what is missing could change the decision"


def count_paths(tenant: Tenant) -> dict[str, int]:
    """For each agent, the paths to an end, through every agent that it hands over to."""

    @cache
    def count(name: str) -> int:
        agent = tenant.agents[name]
        onward = (agent.hand_overs.get(route.action or "") if route.effect else None for route in routes(agent))
        return sum(count(run.agent) if run else 1 for run in onward)

    return {name: count(name) for name in tenant.agents}


def most_calls(agent: Agent) -> int:
    """The most answers that language models can give for one flow."""
    samples, proposals = agent.limits.samples, len(agent.judgment.models) if agent.judgment else 1
    about_a_proposal = max(
        sum(1 if isinstance(signal.verifier, Reconstructor) else samples for signal in action.signals if signal.model)
        for action in agent.actions.values()
    )
    proposals += bool(agent.judgment and agent.judgment.sends_back)
    to_decide = _most_to_decide(agent)
    to_decide = to_decide and max(to_decide, samples * agent.limits.budget.attempts * bool(agent.workflows))
    lookups = agent.limits.budget.steps if agent.tools and to_decide else 0
    return to_decide + lookups + about_a_proposal * max(1, min(proposals, agent.limits.budget.attempts))


def _most_to_decide(agent: Agent) -> int:
    questions = len({rule.ask for rule in agent.rules if rule.ask})
    attempts = agent.limits.budget.attempts
    cascade = [isinstance(model, LanguageModel) for model in (agent.judgment.models if agent.judgment else ())]
    if not questions:
        # Only the last model is ever asked twice, and only if it is a language model.
        return agent.limits.samples * sum((cascade + cascade[-1:] * attempts)[:attempts])
    # A question that is answered spends no attempt.
    return agent.limits.samples * (questions + attempts - (not any(cascade)))


def _action_route(by: str, condition: str, agent: Agent, name: str, early: list[Reason], decider: Decider) -> Route:
    action = agent.actions[name]
    signals = [signal for signal in action.signals if decider in signal.proposed_by]
    checks = ["bounds"] * bool(action.params.fields) + [*action.requires, *(signal.name for signal in signals)]
    # If the contract changes while a flow is in flight, any path can end in CONTRACT_VIOLATION or STALE_CONTEXT.
    reasons = [*early, Reason.CONTRACT_VIOLATION, Reason.STALE_CONTEXT, Reason.EXPIRED, Reason.BREAKER_OPEN]
    expressions = [*action.computed.values(), *action.requires.values(), *(s.when for s in signals if s.when)]
    for signal in signals:
        reasons.append(
            Reason.COMPRESSION_DRIFT if isinstance(signal.verifier, Reconstructor) else Reason.EVIDENCE_CONFLICT
        )
        reasons += [Reason.EVIDENCE_UNKNOWN, Reason.MODEL_UNAVAILABLE] if signal.verifier else []
        reasons += [Reason.BUDGET_EXHAUSTED, Reason.TENANT_BUDGET] if signal.model else []
    if action.requires:
        reasons.append(Reason.FACT_VIOLATION)
    if action.cooling_off:
        checks.append("cooling_off")
        reasons += [Reason.COOLING_OFF, Reason.APPROVAL_REQUIRED]
    if action.needs_approval:
        checks.append("needs_approval")
        expressions.append(action.needs_approval)
        reasons.append(Reason.APPROVAL_REQUIRED)
    if agent.mode == "approve_all":
        checks.append("approve_all")
        reasons.append(Reason.APPROVAL_REQUIRED)
    expressions += [
        *filter(None, [action.once_per]),
        *(e for cap in action.caps for e in cap.by),
        *(action.run.expressions() if action.run else ()),
    ]
    reasons += [Reason.EVIDENCE_UNKNOWN] * bool(expressions) + [Reason.FACTS_UNAVAILABLE] * _reads_facts(expressions)
    if agent.mode == "shadow":
        return Route(by, condition, name, checks, None, _ends(Reason.SHADOW, *reasons))
    checks += ["once_per"] * bool(action.once_per) + [cap.name for cap in action.caps]
    reasons += [*_reasons_after_grant(action), *[Reason.ORDER_WAITING] * bool(agent.order or agent.facts)]
    effect = action.run.summary() if action.run else "publish"
    effect += f", at most {action.rate}" * bool(action.rate) + ", then verify" * bool(action.verify)
    return Route(by, condition, name, checks, effect, [Status.EXECUTED.value, *_ends(*reasons)])


def _reasons_after_grant(action: Action) -> Iterator[Reason]:
    yield from [Reason.ALREADY_DONE, Reason.EVIDENCE_CONFLICT] * bool(action.once_per)
    yield from [Reason.APPROVAL_REQUIRED] * bool(action.once_per and action.undo)
    yield from [Reason.CAP_REACHED] * bool(action.caps)
    yield from action.run.reasons if action.run else ()
    if action.verify:
        yield from [Reason.VERIFICATION_FAILED] + [Reason.FACTS_UNAVAILABLE] * _reads_facts([action.verify])


def _reads_facts(expressions: list[Expression]) -> bool:
    return any(expression.facts for expression in expressions)


def _ends(*reasons: Reason) -> list[str]:
    return [f"{reason.status} {reason}" for reason in Reason if reason in reasons]


def _condition(rule: Rule) -> str:
    parts = [f"when {rule.when.text}"] if rule.when else []
    if says := rule.says:
        for word, entries in (
            ("any", [*zip(says.any), *says.combinations]),
            ("all", zip(says.all)),
            ("none", zip(says.none)),
        ):
            if listed := sorted(" with ".join(sorted(repr(p.strip()) for p in each)) for each in entries):
                parts.append(f"says {word} of {', '.join(listed)}")
        parts += [f"says {outside_the_list(says.other_words, len(says.only))}"] if says.only else []
    parts += [f"a model says yes to {rule.ask!r}"] if rule.ask else []
    return " and ".join(parts) or "always"

"""Every path that an event can take through an agent, listed before anything runs."""

from collections.abc import Iterator

from msgspec import Struct

from airlock.contract.agent import Action, Agent
from airlock.contract.cel.expression import Expression
from airlock.contract.evidence import Reconstructor
from airlock.contract.judgment import LanguageModel, LocalClassifier
from airlock.contract.rules import Rule
from airlock.contract.spec import UNROUTED
from airlock.flow.status import Decider, Reason, Status

_DEAD = (Reason.INVALID_EVENT, Reason.TOO_LARGE, Reason.ID_REUSED)

_ASKING = (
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
    yield Route("intake", "the event does not fit", None, [], None, _ends(*_DEAD))
    for rule in agent.rules:
        expressions = [each for each in (rule.when, *rule.params.values()) if each]
        early = [Reason.RULE_ERROR] * bool(expressions) + [Reason.FACTS_UNAVAILABLE] * _reads_facts(expressions)
        early += _ASKING if rule.ask else ()
        if rule.action == UNROUTED:
            ends = _ends(Reason.UNROUTED, Reason.BREAKER_OPEN, *early)
            yield Route(f"rule {rule.name}", _condition(rule), UNROUTED, [], None, ends)
        else:
            yield _acting(f"rule {rule.name}", _condition(rule), agent.actions[rule.action], early, Decider.RULE)
    if (judgment := agent.judgment) is None:
        yield Route("no rule", "otherwise", UNROUTED, [], None, _ends(Reason.UNROUTED, Reason.BREAKER_OPEN))
        return
    condition = "no rule matches"
    if judgment.is_external:
        for name in judgment.actions:
            yield _acting("the event's proposal", condition, agent.actions[name], [], Decider.MODEL)
        ends = _ends(Reason.UNROUTED, Reason.CONTRACT_VIOLATION, Reason.BREAKER_OPEN)
        yield Route("the event's proposal", f"{condition}, and it is missing or malformed", UNROUTED, [], None, ends)
    for model in judgment.models[: agent.leash.budget.attempts]:
        by, actions, early = f"model {model.name}", judgment.actions, list(_ASKING)
        if isinstance(model, LocalClassifier):
            known = judgment.examples.actions if judgment.examples else ()
            actions, early = tuple(a for a in judgment.plain_actions if a in known), [Reason.MODEL_UNAVAILABLE]
        for name in actions:
            yield _acting(by, f"{condition}, and it is sure", agent.actions[name], [], Decider.MODEL)
        ends = _ends(*early, Reason.DISAGREEMENT, Reason.UNROUTED, Reason.BREAKER_OPEN)
        yield Route(by, f"{condition}, and it is in doubt or cannot be asked", UNROUTED, [], None, ends)
        condition = f"{model.name} gave nothing that the evidence allows"


def most_calls(agent: Agent) -> int:
    """The most answers that language models can give for one flow."""
    samples, proposals = agent.leash.samples, len(agent.judgment.models) if agent.judgment else 1
    about_a_proposal = max(
        sum(1 if isinstance(signal.witness, Reconstructor) else samples for signal in action.signals if signal.model)
        for action in agent.actions.values()
    )
    return _most_to_decide(agent) + about_a_proposal * max(1, min(proposals, agent.leash.budget.attempts))


def _most_to_decide(agent: Agent) -> int:
    questions = len({rule.ask for rule in agent.rules if rule.ask})
    attempts = agent.leash.budget.attempts
    cascade = [isinstance(model, LanguageModel) for model in (agent.judgment.models if agent.judgment else ())]
    if not questions:
        # Only the last model is ever asked twice, and a classifier never needs to be.
        return agent.leash.samples * sum((cascade + cascade[-1:] * attempts)[:attempts])
    # A question that is answered spends no attempt.
    return agent.leash.samples * (questions + attempts - (not any(cascade)))


def _acting(by: str, condition: str, action: Action, early: list[Reason], decider: Decider) -> Route:
    signals = [signal for signal in action.signals if decider in signal.proposed_by]
    checks = ["bounds"] * bool(action.params.fields) + [*action.requires, *(signal.name for signal in signals)]
    # A change of contract while a flow is on its way can end any path in the first two of these.
    reasons = [*early, Reason.CONTRACT_VIOLATION, Reason.STALE_CONTEXT, Reason.EXPIRED, Reason.BREAKER_OPEN]
    expressions = [*action.computed.values(), *action.requires.values(), *(s.when for s in signals if s.when)]
    for signal in signals:
        reasons.append(
            Reason.COMPRESSION_DRIFT if isinstance(signal.witness, Reconstructor) else Reason.EVIDENCE_CONFLICT
        )
        reasons += [Reason.EVIDENCE_UNKNOWN, Reason.MODEL_UNAVAILABLE] if signal.witness else []
        reasons += [Reason.BUDGET_EXHAUSTED, Reason.TENANT_BUDGET] if signal.model else []
    if action.requires:
        reasons.append(Reason.FACT_VIOLATION)
    if action.needs_approval:
        checks.append("needs_approval")
        expressions.append(action.needs_approval)
        reasons.append(Reason.APPROVAL_REQUIRED)
    if action.once_per:
        checks.append("once_per")
        expressions.append(action.once_per)
        reasons.append(Reason.ALREADY_DONE)
    if action.run:
        expressions += action.run.bind.values()
        reasons += [Reason.EXECUTION_FAILED, Reason.TARGET_UNAVAILABLE]
    reasons += [Reason.EVIDENCE_UNKNOWN] * bool(expressions) + [Reason.FACTS_UNAVAILABLE] * _reads_facts(expressions)
    effect = f"sql on {action.run.database}" if action.run else "publish"
    return Route(by, condition, action.name, checks, effect, [Status.EXECUTED.value, *_ends(*reasons)])


def _reads_facts(expressions: list[Expression]) -> bool:
    return any(expression.facts for expression in expressions)


def _ends(*reasons: Reason) -> list[str]:
    return [f"{reason.status} {reason}" for reason in Reason if reason in reasons]


def _condition(rule: Rule) -> str:
    parts = [f"when {rule.when.text}"] if rule.when else []
    if says := rule.says:
        for word, phrases in (("any", says.any), ("all", says.all), ("none", says.none)):
            if phrases:
                parts.append(f"says {word} of {', '.join(sorted(repr(p.strip()) for p in phrases))}")
    parts += [f"a model says yes to {rule.ask!r}"] if rule.ask else []
    return " and ".join(parts) or "always"

"""Every path that an event can take through an agent, listed before anything runs."""

from collections.abc import Iterator

from msgspec import Struct

from airlock.contract.agent import Action, Agent
from airlock.contract.cel.expression import Expression
from airlock.contract.rules import Rule
from airlock.contract.spec import UNROUTED
from airlock.flow.status import Reason, Status

_DEAD = (Reason.INVALID_EVENT, Reason.TOO_LARGE, Reason.ID_REUSED)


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
        if rule.action == UNROUTED:
            ends = _ends(Reason.UNROUTED, Reason.BREAKER_OPEN, *early)
            yield Route(f"rule {rule.name}", _condition(rule), UNROUTED, [], None, ends)
        else:
            yield _acting(f"rule {rule.name}", _condition(rule), agent.actions[rule.action], early)
    if (judgment := agent.judgment) is None:
        yield Route("no rule", "otherwise", UNROUTED, [], None, _ends(Reason.UNROUTED, Reason.BREAKER_OPEN))
        return
    by = f"model {judgment.name}"
    for name in judgment.actions:
        if name in judgment.examples.actions:
            yield _acting(by, "no rule matches, and it is sure", agent.actions[name], [])
    doubts = (Reason.DISAGREEMENT, Reason.UNROUTED, Reason.MODEL_UNAVAILABLE, Reason.BREAKER_OPEN)
    yield Route(by, "no rule matches, and it is in doubt", UNROUTED, [], None, _ends(*doubts))


def _acting(by: str, condition: str, action: Action, early: list[Reason]) -> Route:
    checks = ["bounds"] * bool(action.params.fields) + list(action.requires)
    # A change of contract while a flow is on its way can end any path in the first two of these.
    reasons = [*early, Reason.CONTRACT_VIOLATION, Reason.STALE_CONTEXT, Reason.EXPIRED, Reason.BREAKER_OPEN]
    expressions = list(action.requires.values())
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
    return " and ".join(parts) or "always"

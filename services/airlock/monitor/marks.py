"""Applies monitors' `where` and `by` to records as they are logged, so that they mean what they mean in any rule."""

from contextlib import suppress

from airlock.contract.agent import Agent
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.monitors import Monitor
from airlock.contract.recorded import scope_of
from airlock.flow.identity import canonical, digest
from airlock.flow.record import Record
from airlock.log.rows import LEFT_OUT

_LONGEST = 200


def marks_of(record: Record, agent: Agent) -> dict[str, str]:
    """A value that is missing is no way out of a monitor: such a record counts, in a group of its own."""
    selections = {m.selection: m for m in agent.monitors if m.selection and m.counts(record)}
    if not selections or record.erased:
        return dict.fromkeys(selections, LEFT_OUT)
    scope = scope_of(record, agent)
    return {selection: _mark(monitor, scope) for selection, monitor in selections.items()}


def _mark(monitor: Monitor, scope: Scope) -> str:
    with suppress(Unknown):
        if monitor.where and not monitor.where.holds(scope):
            return LEFT_OUT
    return canonical([_key(expression, scope) for expression in monitor.by]).decode()


def _key(expression: Expression, scope: Scope) -> object:
    try:
        value = expression.value(scope)
    except Unknown:
        return None
    spelled = canonical(value)
    return value if len(spelled) <= _LONGEST else f"{str(value)[:80]}... ({digest(spelled)})"

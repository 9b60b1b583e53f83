"""What a rule would have to propose to repeat each lesson: an action, with constants or the event's own fields."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from airlock.contract.agent import Action, Agent
from airlock.learning.lessons import Lesson
from airlock.learning.mining.fields import Readable, readable

_USUALLY = 0.8


class Target(NamedTuple):
    action: str
    params: tuple[tuple[str, str], ...] = ()
    guards: tuple[str, ...] = ()
    is_reachable: bool = True
    """If not, its lessons only count against other rules."""


class _Copy(NamedTuple):
    field: Readable
    guards: tuple[str, ...]


def targets_of(lessons: Sequence[Lesson], agent: Agent) -> list[Target]:
    by_action = defaultdict(list)
    for lesson in lessons:
        by_action[lesson.action].append(lesson)
    fields = readable(agent)
    copied = {
        name: _copied(agent.actions[name], own, fields) for name, own in by_action.items() if name in agent.actions
    }
    return [_target(each, agent.actions.get(each.action), copied.get(each.action, {})) for each in lessons]


def _copied(action: Action, lessons: Sequence[Lesson], fields: Sequence[Readable]) -> dict[str, _Copy]:
    """The parameters that usually just repeat a field of the event."""
    copied = {}
    for name in action.asked.fields:
        given = [
            (each.data, each.params[name]) for each in lessons if each.params and each.params.get(name) is not None
        ]
        same = Counter(
            {n: sum(_is_same(field.of(data), value) for data, value in given) for n, field in enumerate(fields)}
        )
        for position, number in same.most_common(1):
            if given and number >= _USUALLY * len(given):
                field = fields[position]
                seen = [
                    value for data, value in given if _is_same(field.of(data), value) and type(value) in (int, float)
                ]
                # That small amounts were granted says nothing of large ones.
                within = (f"{field.name} >= {min(seen)!r}", f"{field.name} <= {max(seen)!r}") if seen else ()
                copied[name] = _Copy(field, (*field.guards, *within))
    return copied


def _is_same(one: object, other: object) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _target(lesson: Lesson, action: Action | None, copied: dict[str, _Copy]) -> Target:
    beyond_rules = Target(lesson.action, is_reachable=False)
    if action is None:
        return beyond_rules
    params, guards = {}, list[str]()
    for name, field in action.asked.fields.items():
        value, source = (lesson.params or {}).get(name), copied.get(name)
        if field.optional and (value is None or field.free_text):
            continue
        if value is None or field.free_text or field.private or isinstance(value, dict | list):
            return beyond_rules
        is_fixed = not isinstance(value, str) or field.enum or field.const  # any other text may be one customer's
        if not (_is_same(source.field.of(lesson.data), value) if source else is_fixed):
            return beyond_rules
        params[name] = source.field.name if source else json.dumps(value, ensure_ascii=False)
        guards += source.guards if source else ()
    return Target(action.name, tuple(params.items()), tuple(dict.fromkeys(guards)))

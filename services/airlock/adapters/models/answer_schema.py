"""The JSON Schemas that answers are asked to follow.

Strict structured output takes no open objects, no optional keys and no `anyOf` at the root, and Anthropic's takes
no bounds. So these say only what shape an answer has. The prompt states the bounds, and Airlock enforces them.

A provider may refuse the exact schema of a large contract, so looser ones come with it. Each allows every answer that
the exact one does, in a form that `answers` reads.
"""

from collections.abc import Iterable

from airlock.contract.agent_keys.actions import Action
from airlock.contract.agent_keys.tools import Tool
from airlock.contract.fields import KINDS, Field
from airlock.contract.symbols import UNROUTED
from airlock.domain.codec import canonical
from airlock.domain.flow import Json

_TEXT, _NULL = {"type": "string"}, {"type": "null"}
_PARAMS_AS_TEXT = _TEXT | {"description": "The action's params: one JSON object, written as a string. {} for none."}


def proposal_schema(actions: Iterable[Action | Tool]) -> Json:
    by_name = {action.name: _shape(action.asked.shape) for action in actions} | {UNROUTED: closed({})}
    shapes = list({canonical(shape): shape for shape in by_name.values()}.values())
    params = {"anyOf": shapes} if len(shapes) > 1 else shapes[0]
    return closed({"action": _TEXT | {"enum": list(by_name)}, "params": params, "reason": _TEXT})


def looser_schemas(exact: Json) -> tuple[Json, ...]:
    """For a proposal: one whose choices of `params` each start with a key of their own, and one with no choices."""
    params = exact["properties"]["params"]
    looser = (_any_of(params["anyOf"]) if "anyOf" in params else params, _PARAMS_AS_TEXT)
    return tuple(closed(exact["properties"] | {"params": each}) for each in looser if each != params)


def _any_of(choices: Iterable[Json]) -> Json:
    """OpenAI tells objects apart by their first key. One that has no key of its own to start with joins another."""
    distinct = {canonical(each): each for choice in choices for each in choice.get("anyOf", [choice])}.values()
    by_first_key: dict[str, list[Json]] = {}
    for each in sorted((each for each in distinct if each.get("properties")), key=lambda each: len(each["properties"])):
        keys = list(each["properties"])
        by_first_key.setdefault(next((key for key in keys if key not in by_first_key), keys[0]), []).append(each)
    apart = [_joined(first, objects) for first, objects in by_first_key.items()]
    apart += [each for each in distinct if not each.get("properties")]
    return {"anyOf": apart} if len(apart) > 1 else apart[0]


def _joined(first: str, objects: list[Json]) -> Json:
    """A key that some of them lack may be null."""
    keys = dict.fromkeys([first, *(key for each in objects for key in each["properties"])])
    return closed({key: _any_of(each["properties"].get(key, _NULL) for each in objects) for key in keys})


def action_schema(actions: Iterable[str]) -> Json:
    return closed({"action": _TEXT | {"enum": [*actions, UNROUTED]}, "reason": _TEXT})


def yes_or_no_schema() -> Json:
    return closed({"answer": _TEXT | {"enum": ["yes", "no"]}, "reason": _TEXT})


def closed(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _shape(field: Field) -> Json:
    if field.properties is not None:
        needed = field.needed()
        shapes = {name: _shape(each) for name, each in field.properties.items()}
        return closed({name: s if name in needed else {"anyOf": [s, _NULL]} for name, s in shapes.items()})
    if field.items:
        return {"type": "array", "items": _shape(field.items)}
    if choices := field.enum if field.const is None else [field.const]:
        return {"type": field.type or KINDS.get(type(choices[0]), "string"), "enum": choices}
    return {"type": field.type}

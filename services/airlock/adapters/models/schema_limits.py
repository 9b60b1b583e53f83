"""Which schemas each provider's strict mode takes, by the limits that it documents."""

from collections.abc import Iterator

from airlock.domain.flow import Json

_OPENAI_PROPERTIES, _OPENAI_DEPTH, _OPENAI_CHARACTERS = 5_000, 10, 120_000
_OPENAI_ENUM_VALUES, _OPENAI_LONG_ENUM, _OPENAI_LONG_ENUM_CHARACTERS = 1_000, 250, 15_000
_ANTHROPIC_UNIONS = 16


def openai_takes(schema: Json) -> bool:
    nodes = list(_nodes(schema))
    names = [name for node, _ in nodes for name in node.get("properties", ())]
    enums = [list(map(str, node["enum"])) for node, _ in nodes if "enum" in node]
    lengths = [sum(map(len, each)) for each in enums]
    return (
        len(names) <= _OPENAI_PROPERTIES
        and max(depth for _, depth in nodes) <= _OPENAI_DEPTH
        and sum(map(len, enums)) <= _OPENAI_ENUM_VALUES
        and sum(map(len, names)) + sum(lengths) <= _OPENAI_CHARACTERS
        and all(
            len(each) <= _OPENAI_LONG_ENUM or length <= _OPENAI_LONG_ENUM_CHARACTERS
            for each, length in zip(enums, lengths, strict=True)
        )
        and all(_start_differently(node.get("anyOf", [])) for node, _ in nodes)
    )


def anthropic_takes(schema: Json) -> bool:
    """Its other limit is on optional keys, and these schemas have none."""
    return sum("anyOf" in node for node, _ in _nodes(schema)) <= _ANTHROPIC_UNIONS


def _start_differently(choices: list[Json]) -> bool:
    firsts = [next(iter(each["properties"])) for each in choices if each.get("properties")]
    return len(set(firsts)) == len(firsts)


def _nodes(schema: Json, depth: int = 0) -> Iterator[tuple[Json, int]]:
    """Each part of a schema, with how many objects and arrays it lies in."""
    yield schema, depth
    for choice in schema.get("anyOf", ()):
        yield from _nodes(choice, depth)
    for part in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        yield from _nodes(part, depth + 1)

"""Prohibited factors. They are taken out of what a contract declares, so nothing that decides can name or see them."""

from collections.abc import Iterator, Sequence

from airlock.contract.complaints import Complaints
from airlock.contract.fields import Field, object_of
from airlock.contract.spec import AgentSpec

Path = tuple[str, ...]


def prohibited_paths(spec: AgentSpec, complaints: Complaints) -> Iterator[Path]:
    """Each must be declared, since a misspelt one would prohibit nothing."""
    for position, written in enumerate(spec.values.prohibited if spec.values else ()):
        place, path = ("values", "prohibited", position), tuple(written.split("."))
        if path[0] == "facts" and len(path) == 3:
            if complaints.known(place, "fact", path[1], spec.facts):
                yield path
        elif path[0] == "event" and len(path) > 1:
            field = object_of(spec.event)
            for key in path[1:]:
                if not complaints.known(place, "field", key, inner := _fields_of(field)):
                    break
                field = inner[key]
            else:
                yield path
        else:
            complaints.add(place, f"write {written} as event.FIELD, event.LIST.FIELD or facts.NAME.COLUMN")


def declares(field: Field, path: Sequence[str]) -> bool:
    """Whether a value of this shape would show what is at this path. One that declares no parts shows them all."""
    if field.items:
        return declares(field.items, path)
    if not path or field.properties is None:
        return not path or field.type in (None, "object", "array")
    return path[0] in field.properties and declares(field.properties[path[0]], path[1:])


def _fields_of(field: Field) -> dict[str, Field]:
    return _fields_of(field.items) if field.items else field.properties or {}

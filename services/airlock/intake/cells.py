"""Gives a CSV cell the type that the contract declares for its column."""

import re
from typing import Any

from msgspec import Struct

from airlock.contract.agent import Tenant
from airlock.contract.fields import Kind
from airlock.contract.spec import PROPOSAL
from airlock.flow.values import read_json

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Column(Struct, frozen=True):
    type: Kind | None
    optional: bool


EventTypes = dict[str, dict[str, Column]]


class AmbiguousCell(ValueError):
    pass


def event_types(tenant: Tenant) -> EventTypes:
    types = {
        event_type: {name: Column(field.type, field.optional) for name, field in agent.event.fields.items()}
        for event_type, agent in tenant.handlers.items()
    }
    for event_type, agent in tenant.handlers.items():
        if agent.takes_proposals:
            types[event_type][PROPOSAL] = Column("object", optional=True)
    return types


def typed(cell: str, column: Column, separator: str) -> Any:
    """None is an absent field. A cell that is not of its type stays text, for validation to refuse by name."""
    if not cell:
        return cell if column.type == "string" and not column.optional else None
    if column.type in ("integer", "number"):
        return _number(cell, separator)
    if column.type == "boolean":
        return _BOOLEANS.get(cell.lower(), cell)
    if column.type in ("object", "array"):
        try:
            return read_json(cell)
        except (ValueError, RecursionError):
            return cell
    return cell


def _number(cell: str, separator: str) -> int | float | str:
    # Semicolons come from the locales that write 1.234 for a thousand and more.
    if (grouped := _MAYBE_THOUSANDS.fullmatch(cell)) and (grouped[1] == "," or separator == ";"):
        whole, fraction = cell.split(grouped[1])
        raise AmbiguousCell(f"{cell} could be {whole}{fraction} or {whole}.{fraction}0; write it as one of those")
    plain = cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
    if len(plain) > 400 or not _NUMBER.fullmatch(plain):
        return cell
    return int(plain) if plain.lstrip("+-").isdigit() else float(plain)

"""From what a database or an API gave to a fact, or to the reason why it is none."""

from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from airlock.contract.agent import Fact, Http
from airlock.contract.cel.scope import Rows, Unknown
from airlock.flow.identity import canonical
from airlock.flow.values import UnsafeValue, guarded

MAX_FACT_BYTES = 64 * 1024


def of_query(fact: Fact, rows: Sequence[Mapping[Any, Any]]) -> Rows:
    """`rows` are up to one more than the fact may have."""
    if not fact.many and len(rows) > 1:
        raise Unknown("its query gave more than one row")
    listed = [{column: _as_json(value, column) for column, value in row.items()} for row in rows]
    return _checked(fact, listed if fact.many else listed[0] if listed else None)


def of_response(fact: Fact, document: Any) -> Rows:
    assert isinstance(fact.source, Http)
    for key in fact.source.pick if document is not None else ():
        if not isinstance(document, dict) or key not in document:
            raise Unknown(f"the response has no {'.'.join(fact.source.pick)}")
        document = document[key]
    return of_data(fact, document)


def of_data(fact: Fact, data: Any) -> Rows:
    if data is not None and not fact.many and not isinstance(data, dict):
        raise Unknown("it is not one JSON object; a list needs `many`")
    if data is not None and fact.many and not (isinstance(data, list) and all(type(row) is dict for row in data)):
        raise Unknown("it has `many`, and is not a list of JSON objects")
    return _checked(fact, data)


def _checked(fact: Fact, rows: Rows) -> Rows:
    # A list that was cut short would make a sum too small, and `all` true too easily.
    if isinstance(rows, list) and fact.many and len(rows) > fact.many:
        raise Unknown(f"it has more than the {fact.many:,} rows that `many` allows")
    try:
        guarded(rows, "its row")
    except UnsafeValue as unsafe:
        raise Unknown(str(unsafe)) from None
    if len(canonical(rows)) > MAX_FACT_BYTES:
        raise Unknown(f"it is larger than {MAX_FACT_BYTES // 1024} KiB; ask for less")
    return rows


def _as_json(value: Any, column: str) -> Any:
    match value:
        case None | bool() | int() | float() | str() | dict():
            return value
        case list():
            return [_as_json(item, column) for item in value]
        case Decimal():
            return float(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case UUID():
            return str(value)
    raise Unknown(f"column {column} holds {type(value).__name__}; cast it to text or a number")

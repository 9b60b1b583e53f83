"""Values in a Debezium row that the database never sent: placeholders for large values, and a delete's fillers."""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from itertools import chain, permutations
from typing import Any, NamedTuple
from uuid import UUID

from airlock.contract.fields import ANYTHING
from airlock.contract.tenant_keys.sources import PLACEHOLDER, placeholder_bytes
from airlock.domain.flow import Json
from airlock.domain.identity import digest
from airlock.pipeline.intake.formats.connect_types import Column, logical_type
from airlock.pipeline.intake.formats.plain import at

LEFT_OUT = (
    "was not sent: the connector's unavailable.value.placeholder stands for a large value that did not change; "
    "set the table's REPLICA IDENTITY to FULL, or use the connector's ReselectColumnsPostProcessor"
)
MAYBE_LEFT_OUT = (
    "may not have been sent: the connector writes null for a large value of its type that did not change; "
    "set the table's REPLICA IDENTITY to FULL"
)
FILLED = (
    "may be a filler: a delete carries only the columns of the table's REPLICA IDENTITY; "
    "set that to FULL, and write replica_identity: full in the source"
)

# The zero of each type, as text: decimals packed and in digits, dates, times, intervals, UUIDs and JSON.
_ZERO = re.compile(r"|AA==|[0.-]+|\{\}|1970-01-01(T[0:.+]+)?Z?|00:00[0:.+]*Z?|P[0.YMDTHS]+")
_HAS_A_PLACEHOLDER = {("string", "Json"), ("string", "Uuid"), ("int32", ""), ("int64", ""), ("bytes", "")}
_LONGEST_KEY = 3
_KEY_CANDIDATES = 8


class Placeholders(NamedTuple):
    texts: frozenset[str]
    others: tuple[Any, ...]

    def has(self, value: Any) -> bool:
        return value in self.texts if type(value) is str else type(value) in (list, dict) and value in self.others


@lru_cache(256)
def placeholders(setting: str = PLACEHOLDER) -> Placeholders:
    """Each form that the connector's setting takes in a column, and each that its default does."""
    texts: set[str] = set()
    others: list[Any] = []
    for raw in {placeholder_bytes(setting), placeholder_bytes(PLACEHOLDER)}:
        text, packed = raw.decode(errors="replace"), base64.b64encode(raw).decode()
        uuid = str(UUID(bytes=hashlib.md5(raw, usedforsecurity=False).digest(), version=3))
        texts |= {text, packed, base64.urlsafe_b64encode(raw).decode(), raw.hex(), uuid, _compact({text: text})}
        others += [[text], [packed], [uuid], list(memoryview(raw).cast("b")), {text: text}]
    return Placeholders(frozenset(texts), tuple(others))


def has_no_placeholder(column: Column) -> bool:
    """Whether its values may be large, and are then left out as null. That is so for most kinds of array."""
    if logical_type(column.schema) == "Bits":
        return len(str(at(column.schema, "parameters.length"))) > 2  # fewer than 100 bits never leave the row
    items = at(column.schema, "items")
    kind = str(at(items, "type")), logical_type(items)
    if column.schema is None or kind == ("string", ""):  # which may be decimals in digits
        item = column.declared.items or ANYTHING
        return column.declared.type == "array" and (item.type != "string" or item.format not in (None, "uuid"))
    return items is not None and kind not in _HAS_A_PLACEHOLDER


def sent_in_delete(row: Json, schemas: Mapping[str, Json], key: str) -> Collection[str]:
    """The columns that cannot be fillers. The connector fills a column with its default, its type's zero, or null.

    `key` is the digest of the record's Kafka key.
    """
    unusual = [name for name, value in row.items() if not _is_zero(value)]
    if schemas:
        sent = [name for name in unusual if row[name] != at(schemas.get(name), "default")]
        # An identity other than FULL is made of columns that cannot be null. The connector calls every column
        # optional when it cannot look the table up.
        optional = {name for name, schema in schemas.items() if schema.get("optional") is True}
        return row.keys() if optional.intersection(sent) and len(optional) < len(schemas) else sent
    # Any value may be a default now, except those of the key. One value alone is the identity. A table with no key
    # can be deleted from only once its owner has given it an identity.
    if len(unusual) == 1 or not key:
        return unusual
    return next((names for names in _possible_keys(row) if _is_key(row, names, key)), ())


def _is_zero(value: Any) -> bool:
    if isinstance(value, dict):  # other structures, such as points, have zeros that cannot be told at sight
        return value.keys() != {"scale", "value"} or _is_zero(value["value"])
    return _ZERO.fullmatch(value) is not None if isinstance(value, str) else not value


def _possible_keys(row: Json) -> Iterator[tuple[str, ...]]:
    names = [name for name, value in row.items() if type(value) in (str, int) and value]
    several = (permutations(names[:_KEY_CANDIDATES], size) for size in range(2, _LONGEST_KEY + 1))
    return chain(zip(names), *several)


def _is_key(row: Json, names: tuple[str, ...], key: str) -> bool:
    """Only a digest of the key is kept, so the key is written again as the JSON converter would, and compared."""
    return digest(_compact({name: row[name] for name in names}).encode(errors="replace")) == key


def _compact(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

"""Confluent's framing: a zero byte, a schema's id, and then JSON, Avro or Protobuf."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from cachetools import LRUCache

from airlock.adapters.facts.apis import Apis
from airlock.contract.cel.scope import Unknown
from airlock.contract.tenant_keys.connections import Connection
from airlock.domain.errors import Unavailable
from airlock.domain.flow import Json
from airlock.domain.values import MAX_DEPTH, UnsafeValue, value_at
from airlock.pipeline.intake.envelope import parse
from airlock.pipeline.intake.formats.avro import Avro

_FRAME = 5
_SCHEMAS_KEPT = 1_000
_MOST_REFERENCES = 200
_NO_SUCH_SCHEMA = (40403,)
_NO_SUCH_VERSION = (40401, 40402)


class _Reader(NamedTuple):
    value_of: Callable[[bytes], Any]
    connect_schema: Json | None = None


class Registries:
    def __init__(self, apis: Apis) -> None:
        self._apis = apis
        self._known: LRUCache[tuple[Connection, int], _Reader | str] = LRUCache(_SCHEMAS_KEPT)
        self._caching = threading.Lock()

    def read(self, raw: bytes, registry: Connection) -> tuple[Any, Json | None]:
        """The value, and its schema in Kafka Connect's terms if it has one.

        Raises Unavailable while the registry cannot say, so that an outage makes no dead letters.
        """
        if len(raw) < _FRAME or raw[0] or raw[1] > 127:
            raise UnsafeValue("it does not start with a schema's id, as its source says that it should")
        number = int.from_bytes(raw[1:_FRAME])
        with self._caching:
            reader = self._known.get((registry, number))
        if reader is None:
            reader = self._reader(registry, number)
            with self._caching:
                self._known[registry, number] = reader
        if isinstance(reader, str):
            raise UnsafeValue(reader)
        return reader.value_of(raw[_FRAME:]), reader.connect_schema

    def _reader(self, registry: Connection, number: int) -> _Reader | str:
        """Or what is wrong with the schema, which never changes. One that is missing is asked for again."""
        if (found := self._get(registry, f"/schemas/ids/{number}", _NO_SUCH_SCHEMA)) is None:
            raise UnsafeValue(f"the registry has no schema {number}")
        if (kind := found.get("schemaType") or "AVRO") == "JSON":
            return _Reader(parse)
        if kind not in ("AVRO", "PROTOBUF"):
            return f"its schema {number} is {kind!s:.20}, and only Avro, Protobuf and JSON are read"
        references: dict[str, str] = {}
        self._add_references(registry, found, references, 0)
        try:
            if kind == "AVRO":
                avro = Avro(number, [*references.values(), found["schema"]])
                return _Reader(avro.value_of, avro.connect_schema)
            from airlock.pipeline.intake.formats.protobuf import Protobuf  # slow to load

            return _Reader(Protobuf(number, found["schema"], references).value_of)
        except UnsafeValue as fault:
            return str(fault)

    def _add_references(self, registry: Connection, found: Json, texts: dict[str, str], depth: int) -> None:
        """Each by its name, after those that it refers to in turn."""
        if depth == MAX_DEPTH or len(texts) > _MOST_REFERENCES:
            raise UnsafeValue("its schema has too many references, or they go in a circle")
        try:
            paths = {
                str(each["name"]): f"/subjects/{quote(each['subject'], safe='')}/versions/{int(each['version'])}"
                for each in found.get("references") or ()
            }
        except (ValueError, LookupError, TypeError):
            raise UnsafeValue("its schema has a reference with no name, subject or version") from None
        for name, path in paths.items():
            if name not in texts:
                inner = self._get(registry, path, _NO_SUCH_VERSION)
                if (inner := inner or self._get(registry, f"{path}?deleted=true", _NO_SUCH_VERSION)) is None:
                    raise UnsafeValue(f"the registry does not have {name:.100}, to which its schema refers")
                self._add_references(registry, inner, texts, depth + 1)
                texts[name] = inner["schema"]

    def _get(self, registry: Connection, path: str, absent: tuple[int, ...]) -> Json | None:
        """None only if the registry gives one of these error codes. Any server answers 404 to a wrong URL."""
        try:
            page = self._apis.page(registry, path)
        except Unknown as failure:
            raise Unavailable(f"the schema registry failed: {failure}") from None
        if isinstance(page.document, dict) and isinstance(page.document.get("schema"), str):
            return page.document
        if page.document is None and value_at(page.error, ["error_code"]) in absent:
            return None
        what = "404, and not a registry's own error" if page.document is None else "with no schema"
        raise Unavailable(f"connection {registry.name} answered {what}; is its base_url that of a schema registry?")

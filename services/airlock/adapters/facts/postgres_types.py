"""Reads PostgreSQL's values with the meaning that they have there."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from psycopg import Connection, DataError, postgres
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from psycopg.types import TypeInfo
from psycopg.types.json import set_json_loads

from airlock.contract.cel.comparisons import CaselessText
from airlock.contract.cel.gaps import UNREADABLE
from airlock.domain.instants import ENDS_OF_TIME
from airlock.domain.numbers import number_of


class _Padded(Loader):
    """The spaces that fill a char(n) are no part of its value."""

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").rstrip(" ")


class _Caseless(Loader):
    def load(self, data: Buffer) -> str:
        return CaselessText(data, "utf-8")


class _Money(Loader):
    """Its text is in the form of the database's locale, such as ($1,250.50) or -1.250,50 €."""

    places: int

    def load(self, data: Buffer) -> Decimal:
        text = bytes(data)
        sign = "-" if any(mark in text for mark in (b"-", b"(", "\N{MINUS SIGN}".encode())) else ""
        return Decimal(f"{sign}{int(re.sub(rb'[^0-9]', b'', text))}e-{self.places}")


class _Time(Loader):
    """The driver refuses a whole result for one value that Python's types cannot hold."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = postgres.adapters.get_loader(oid, Format.TEXT)
        assert usual
        self._usual = usual(oid, context)
        self._is_a_span = oid == postgres.types["interval"].oid

    def load(self, data: Buffer) -> Any:
        text = str(data, "utf-8")
        if not self._is_a_span and (text in ENDS_OF_TIME or text.startswith("24:")):
            return text
        try:
            value = UNREADABLE if text in ENDS_OF_TIME else self._usual.load(data)
            # The driver goes by the session's time zone, and does not learn of the transaction's.
            return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value
        except (DataError, OverflowError):
            return UNREADABLE


def register(connection: Connection[Any]) -> None:
    ((places, citext, citext_array),) = connection.execute(
        "SELECT scale(1::money::numeric), max(oid), max(typarray) FROM pg_type WHERE typname = 'citext'"
    )
    adapters = connection.adapters
    adapters.register_loader("bpchar", _Padded)
    adapters.register_loader("money", type("Money", (_Money,), {"places": places}))
    for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
        adapters.register_loader(name, _Time)
    set_json_loads(partial(json.loads, parse_float=number_of), connection)
    if citext:
        TypeInfo("citext", citext, citext_array).register(connection)
        adapters.register_loader(citext, _Caseless)

"""Lets a number stand for PostgreSQL's `money`, which the server neither adds to a number nor compares with one.

Only the server knows where that is, so it is asked. Text would need no cast, but is read by the database's locale,
in which 19.99 may be 1,999.
"""

import re
from collections.abc import Collection
from itertools import count
from typing import Any

from cachetools import TTLCache
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from airlock.adapters.failures import is_passing, is_time_out
from airlock.domain.flow import Json
from airlock.domain.numbers import is_number

_PLACEHOLDER = re.compile(r"(?<![:\w\\]):(\w+)(?![:\w])")
_STAYS_A_NUMBER = re.compile(r"\s*([*/]|IS\b)", re.I)
_SECONDS_KEPT = 60
"""A column's type can be changed while a connection is open."""
_HAS_MONEY = """
    SELECT EXISTS (SELECT FROM pg_attribute WHERE atttypid = 'money'::regtype)
        OR EXISTS (SELECT FROM pg_type WHERE typbasetype = 'money'::regtype)
"""
_MONEY_PARAMETERS = """
    SELECT position FROM pg_prepared_statements, unnest(parameter_types) WITH ORDINALITY AS each (kind, position)
    JOIN pg_type ON pg_type.oid = kind WHERE name = %s AND 'money'::regtype IN (pg_type.oid, typbasetype)
"""


def numbers_in(values: Json) -> tuple[str, ...]:
    return tuple(name for name, value in values.items() if is_number(value))


def with_money_casts(connection: Connection, sql: str, numbers: tuple[str, ...]) -> str:
    """The statement, with a cast around each of these :names that stands for money. Raises DBAPIError."""
    if not numbers or connection.dialect.name == "sqlite":
        return sql
    if (known := connection.info.get(__name__)) is None:
        known = connection.info[__name__] = TTLCache(1_024, _SECONDS_KEPT)
    if (found := known.get((sql, numbers))) is None:
        driver: Any = connection.connection.driver_connection
        try:
            if (has_money := known.get(_HAS_MONEY)) is None:
                has_money = known[_HAS_MONEY] = driver.execute(_HAS_MONEY).fetchone()[0]
            found = _with_casts(driver, sql, numbers) if has_money or "money" in sql.lower() else sql
        except connection.dialect.loaded_dbapi.Error as error:
            if is_passing(error) or is_time_out(error):
                raise DBAPIError(None, None, error) from None
            found = sql  # the server cannot tell, as for a CALL, or the statement will fail with the same error
        known[sql, numbers] = found
    return str(found)


def _with_casts(driver: Any, sql: str, numbers: Collection[str]) -> str:
    positions, next_position = dict[int, int](), count(1)

    def untyped(use: re.Match[str]) -> str:
        if use[1] not in numbers:
            return "NULL"
        # A factor or a divisor is never money.
        if sql[: use.start()].rstrip().endswith(("*", "/")) or _STAYS_A_NUMBER.match(sql, use.end()):
            return "CAST(NULL AS numeric)"
        positions[use.start()] = next(next_position)
        return f"${positions[use.start()]}"

    trial = _PLACEHOLDER.sub(untyped, sql).replace("\\:", ":")
    with driver.prepared(trial) as name:
        money = {position for (position,) in driver.execute(_MONEY_PARAMETERS, [name])}
    return _PLACEHOLDER.sub(
        lambda use: f"CAST(CAST({use[0]} AS numeric) AS money)" if positions.get(use.start()) in money else use[0], sql
    )

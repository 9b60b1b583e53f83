"""Prepares statements on PostgreSQL, in a read-only transaction that is rolled back.

Parsing finds wrong names and types. Privileges are checked only when a plan is started, which EXPLAIN does without
running it.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors
from sqlalchemy import Connection, text
from sqlalchemy.dialects.postgresql.base import PGDialect

from airlock.adapters import postgres
from airlock.adapters.facts.money import with_money_casts
from airlock.contract.agent_keys.facts import Sql
from airlock.domain.errors import UsageError
from airlock.preflight.trial import Unverified

_NUMBERED = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_OIDS = {"unknown": 0, "boolean": 16, "smallint": 21, "numeric": 1700}
# The types in which the driver sends values, by their kind in the contract. It leaves the type of text to the server.
# A `number` may turn out whole, and a fact's column (None) may be anything, so a statement need fit only one of these.
_TYPINGS: list[dict[str | None, str]] = [
    {"boolean": "boolean", "integer": "smallint", "number": number, None: other}
    for number, other in (("numeric", "unknown"), ("numeric", "numeric"), ("smallint", "smallint"))
]
_UNDECIDED_TYPE = (errors.IndeterminateDatatype, errors.AmbiguousParameter, errors.AmbiguousFunction)
_SEQUENCE = re.compile(r"nextval\('((?:[^']|'')+)'::regclass\)")


def may_create_tables(connection: Connection) -> bool:
    return bool(connection.exec_driver_sql("SELECT has_schema_privilege(current_schema(), 'CREATE')").scalar())


def prepare(connection: Connection, sql: Sql) -> list[str]:
    """Returns a query's columns."""
    kinds = {name: expression.shape.type for name, expression in sql.bind.items()}
    refusals = []
    for typing in _TYPINGS:
        try:
            return _prepare(connection, sql.text, {name: typing.get(kind, "unknown") for name, kind in kinds.items()})
        except (*_UNDECIDED_TYPE, errors.UndefinedFunction, errors.DatatypeMismatch, errors.CannotCoerce) as refusal:
            refusals.append(refusal)
    if isinstance(refusals[0], _UNDECIDED_TYPE) and None in kinds.values():
        raise Unverified("the types of its values are known only when it runs; give them with CAST(:name AS TYPE)")
    raise refusals[0]


def _prepare(connection: Connection, sql: str, types: Mapping[str, str]) -> list[str]:
    driver: Any = connection.connection.driver_connection
    with _read_only(driver):
        numbers = tuple(name for name, kind in types.items() if kind in ("smallint", "numeric"))
        compiled = text(with_money_casts(connection, sql, numbers)).compile(dialect=_NUMBERED)
        statement, in_order = str(compiled), [types[name] for name in compiled.positiontup or ()]
        columns = _parse(driver, statement, in_order)
        _require_sequences(driver, _plan(driver, statement, in_order))
    return columns


@contextmanager
def _read_only(driver: postgres.Connection) -> Iterator[None]:
    """The planner may call a function that claims to change nothing. If it lies, it fails here."""
    with driver.rolled_back():
        # A plan for the NULLs that stand in for values could leave out whole tables.
        driver.execute("SET TRANSACTION READ ONLY; SET LOCAL plan_cache_mode = force_generic_plan")
        yield


def _parse(driver: psycopg.Connection[Any], statement: str, types: list[str]) -> list[str]:
    """Unlike PREPARE, the protocol's own message takes every kind of statement. It refuses a second one."""
    parsed = driver.pgconn.prepare(b"", statement.encode(), [_OIDS[kind] for kind in types])
    if parsed.status != psycopg.pq.ExecStatus.COMMAND_OK:
        raise errors.error_from_result(parsed)
    described = driver.pgconn.describe_prepared(b"")
    return [(described.fname(position) or b"").decode() for position in range(described.nfields)]


def _plan(driver: postgres.Connection, statement: str, types: list[str]) -> str:
    declared, nulls = (f"({', '.join(parts)})" if types else "" for parts in (types, ["NULL"] * len(types)))
    try:
        with driver.prepared(statement, declared) as name:
            return "\n".join(line for (line,) in driver.execute(f"EXPLAIN (VERBOSE) EXECUTE {name}{nulls}"))
    except errors.SyntaxError:
        raise Unverified("it parses, but PostgreSQL checks the rest of such a statement only as it runs") from None
    except (errors.NotNullViolation, errors.CheckViolation):
        raise Unverified("its names are right; a domain that refuses NULL kept its privileges from view") from None


def _require_sequences(driver: psycopg.Connection[Any], plan: str) -> None:
    """A serial column's sequence has privileges of its own, which are checked only when a row is written."""
    for sequence in sorted({name.replace("''", "'") for name in _SEQUENCE.findall(plan)}):
        if driver.execute("SELECT has_sequence_privilege(%s, 'USAGE, UPDATE')", [sequence]).fetchone() != (True,):
            raise UsageError(f"permission denied for sequence {sequence}")

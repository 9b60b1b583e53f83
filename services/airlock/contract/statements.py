"""Checks on a contract's SQL that need no database."""

import logging
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sqlalchemy import text

_QUOTES_AND_COMMENTS = re.compile(r"""'[^']*'|"[^"]*"|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/""", re.S)
_IGNORES_CONFLICTS = re.compile(r"\bON\s+CONFLICT\b.*\bDO\s+NOTHING\b|\b(INSERT|UPDATE)\s+OR\s+IGNORE\b", re.I | re.S)
_CHANGES_THE_SCHEMA = re.compile(r"\s*(CREATE|ALTER|DROP)\b", re.I)
_MAY_HIDE_CHANGES = re.compile(r"[\s(]*(WITH|SELECT|VALUES|CALL|DO)\b", re.I)
_REPLACES = re.compile(r"\bOR\s+REPLACE\b", re.I)
_MAY_BE_A_CALL = re.compile(r"""("[^"]+"|[\w$]+)(?=\s*(?:\(|/\*|--))|(?<=\.)\s*("[^"]+"|[\w$]+)""")
_ROW_IDS = {"rowid", "_rowid_", "oid", "ctid", "xmin", "xmax", "tableoid"}
"""Columns that a database has by itself, and that change with others."""


class BadStatement(ValueError):
    pass


def placeholders(sql: str) -> list[str]:
    """The statement's :names."""
    return list(text(sql).compile().params)


def columns_of(sql: str, *, read_only: bool) -> list[str] | None:
    """The columns that a query gives, or None when only the database can tell, as with `SELECT *`."""
    from sqlglot import exp

    if (statements := _parsed(sql)) is None:
        return None
    if len(statements) != 1:
        raise BadStatement("sql must be exactly one statement")
    (statement,) = statements
    if isinstance(statement, exp.Transaction | exp.Commit | exp.Rollback):
        raise BadStatement("sql runs inside Airlock's transaction, and may not begin or end one")
    if read_only and (not isinstance(statement, exp.Query) or statement.find(exp.DML, exp.Into)):
        raise BadStatement("the sql of a fact or a tool must be a SELECT that changes nothing")
    if not isinstance(statement, exp.Query) or statement.is_star:
        return None
    # PostgreSQL folds unquoted names to lower case and SQLite does not.
    return list(dict.fromkeys(form for name in statement.named_selects for form in (name, name.lower()) if name))


def ignores_conflicts(sql: str) -> bool:
    """Whether a statement says that it may change no row, with ON CONFLICT DO NOTHING or OR IGNORE."""
    return _IGNORES_CONFLICTS.search(_QUOTES_AND_COMMENTS.sub(" ", sql)) is not None


def changes_the_schema(sql: str) -> bool:
    """Such a statement has its effect without changing a row."""
    return _CHANGES_THE_SCHEMA.match(_QUOTES_AND_COMMENTS.sub(" ", sql)) is not None


@lru_cache(maxsize=1024)
def may_hide_changes(sql: str) -> bool:
    """PostgreSQL's count for such a statement leaves out what its WITH parts and its functions change."""
    return _MAY_HIDE_CHANGES.match(_QUOTES_AND_COMMENTS.sub(" ", sql)) is not None


def parsed_query(sql: str) -> Any:
    """Its syntax tree, which callers share and must not change. None when only the database can read it."""
    return next(iter(_parsed(sql) or ()), None)


def tables_of(query: str) -> set[str] | None:
    """The tables that it names, and its WITH parts. None when only the database can read it."""
    from sqlglot import exp

    if not (statements := _parsed(query)):
        return None
    lists = (each.args.get("field") for each in statements[0].find_all(exp.In))  # SQLite's `x IN some_table`
    return {each.name.lower() for each in (*statements[0].find_all(exp.Table), *filter(None, lists))} - {""}


def identifying_placeholders(query: str) -> list[str]:
    """The :names that pick whose rows it reads, so that other values give other rows. Leaving one out is safe."""
    from sqlglot import exp

    def picks(use: Any) -> bool:
        test = use.find_ancestor(exp.Predicate, exp.Table, exp.Select, exp.Anonymous)
        while isinstance(test, exp.Anonymous) and isinstance(
            outer := test.find_ancestor(exp.Predicate, exp.Select), exp.Predicate
        ):
            test = outer
        is_exact = isinstance(test, exp.EQ | exp.NullSafeEQ | exp.Table | exp.Anonymous)
        return is_exact and not use.find_ancestor(exp.Or, exp.Not, exp.Case)

    uses = [use for statement in _parsed(query) or () for use in statement.find_all(exp.Placeholder)]
    return sorted({use.name for use in uses if picks(use)})


def aliases_of(sql: str) -> set[str]:
    """The names of its WITH parts."""
    from sqlglot import exp

    return {each.alias.lower() for statement in _parsed(sql) or () for each in statement.find_all(exp.CTE)}


def calls_of(sql: str) -> set[str]:
    """Every name that may be a function's. PostgreSQL also reads `row.name` as `name(row)`."""
    return {(called or dotted).strip('"').lower() for called, dotted in _MAY_BE_A_CALL.findall(sql)}


def tables_written(action: str) -> set[str] | None:
    """None for a procedure, or for SQL that only the database can read."""
    return {table for table, _ in _changes(action)} or None


def may_change(action: str, fact: str) -> bool:
    """Whether a statement writes a table that a query names and, for an UPDATE, a column that the query uses."""
    if (tables := tables_of(fact)) is None or not (changes := _changes(action)):
        return True
    used = _columns_used(fact)
    return any(table in tables and (columns is None or used is None or columns & used) for table, columns in changes)


def _changes(action: str) -> list[tuple[str, set[str] | None]]:
    """Each table that it writes, with the columns if it only sets some."""
    from sqlglot import exp

    found: list[tuple[str, set[str] | None]] = []
    for change in statements[0].find_all(exp.DML) if (statements := _parsed(action)) else ():
        if isinstance(change.parent, exp.When):
            continue  # a branch of a MERGE, which counts as a whole
        if not (change.this and (table := change.this.find(exp.Table))):
            return []
        columns = None
        if isinstance(change, exp.Update) and not _REPLACES.search(action):
            columns = {name.name.lower() for each in change.expressions for name in each.this.find_all(exp.Identifier)}
        found.append((table.name.lower(), columns if columns and not columns & _ROW_IDS else None))
    return found


def _columns_used(query: str) -> set[str] | None:
    """None if it may use columns that it does not name. A bare `count(*)` uses none."""
    from sqlglot import exp

    statement, rows = (_parsed(query) or [])[0], set[str]()
    for node in statement.walk():
        if isinstance(node, exp.Table):
            rows |= {node.name.lower(), node.alias.lower()}
        if (
            (isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count))
            or (isinstance(node, exp.Join) and node.method == "NATURAL")
            or (isinstance(node, exp.Table) and node.alias_column_names)
            or (isinstance(node, exp.In) and node.args.get("field"))
        ):
            return None
    if {column.name.lower() for column in statement.find_all(exp.Column)} & (rows | _ROW_IDS):
        return None  # a whole row, as in to_json(t)
    return {name.name.lower() for name in statement.find_all(exp.Identifier)}


def columns_beside(sql: str, name: str) -> list[tuple[tuple[str, ...], str | int]] | None:
    """The columns that `:name` is stored in or compared with, or None if it has another use.

    Each comes as the tables that it may belong to, and its name or, in an INSERT that names none, its position.
    """
    from sqlglot import exp

    if not (statements := _parsed(sql)):
        return None
    tables = tuple(table.name for table in statements[0].find_all(exp.Table))
    columns: list[tuple[tuple[str, ...], str | int]] = []
    for use in (each for each in statements[0].find_all(exp.Placeholder) if each.name == name):
        if isinstance(use.parent, exp.EQ | exp.NEQ) and (column := use.parent.find(exp.Column)):
            columns.append((tables, column.name.lower()))
        elif isinstance(use.parent.parent, exp.Values) and isinstance(insert := use.parent.parent.parent, exp.Insert):
            named = insert.this.expressions[use.index : use.index + 1]
            columns.append(((insert.this.find(exp.Table).name,), named[0].name.lower() if named else use.index))
        else:
            return None
    return columns


@lru_cache(maxsize=1024)
def _parsed(sql: str) -> list[Any] | None:
    """None when it parses in neither dialect, though the database may still accept it."""
    import sqlglot  # imported here because it takes a fifth of a second

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    for dialect in ("postgres", "sqlite"):
        with suppress(sqlglot.errors.SqlglotError):
            parsed = sqlglot.parse(sql, read=dialect)
            return [each for each in parsed if each and not isinstance(each, sqlglot.exp.Semicolon)]
    return None

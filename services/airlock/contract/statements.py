"""What can be learnt of a contract's SQL without a database."""

import logging

from sqlalchemy import text


class BadStatement(ValueError):
    pass


def placeholders(sql: str) -> list[str]:
    """The statement's :names."""
    return list(text(sql).compile().params)


def columns_of(sql: str, *, read_only: bool) -> list[str] | None:
    """The columns that a query gives, or None when only the database can tell, as with `SELECT *`."""
    import sqlglot  # a fifth of a second, which contracts without SQL need not pay
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    for dialect in ("postgres", "sqlite"):
        try:
            statements = [statement for statement in sqlglot.parse(sql, read=dialect) if statement]
        except sqlglot.errors.SqlglotError:
            continue
        statements = [statement for statement in statements if not isinstance(statement, exp.Semicolon)]
        if len(statements) != 1:
            raise BadStatement("sql must be exactly one statement")
        (statement,) = statements
        if isinstance(statement, exp.Transaction | exp.Commit | exp.Rollback):
            raise BadStatement("sql runs inside Airlock's transaction, and may not begin or end one")
        is_query = isinstance(statement, exp.Query)
        if read_only and (not is_query or statement.find(exp.Insert, exp.Update, exp.Delete, exp.Into)):
            raise BadStatement("a fact's sql must be a SELECT that changes nothing")
        if not isinstance(statement, exp.Query) or statement.is_star:
            return None
        # PostgreSQL folds unquoted names to lower case and SQLite does not.
        return list(dict.fromkeys(form for name in statement.named_selects for form in (name, name.lower()) if name))
    return None

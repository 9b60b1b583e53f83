"""A monitor's own SQL: one SELECT, which can read two views of the log and nothing else."""

import logging
import re
from typing import Any

from airlock.contract.problems import unknown
from airlock.contract.statements import BadStatement

OWN, TENANTS = "decisions", "tenant_decisions"
COLUMNS = (
    *("tenant", "agent", "at", "dfid", "seq", "status", "reason", "decided_by", "rule", "model", "review"),
    *("action", "params", "event", "revision", "model_calls", "tokens", "cost_usd"),
)

# These take the name of a table, a dictionary or a file, or tell of the server.
_REACHES_OUT = re.compile(
    r"(global)?(not)?(null)?in(ignoreset)?|(dict|joinget|region|catboost|getserver|getmacro|getmergetree).*"
    r"|file|url|view|hascolumnintable|showcertificate",
    re.IGNORECASE,
)


def confined(sql: str) -> str:
    """The statement as the parser understood it, so that the engine runs the very thing that was checked."""
    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        statements = [s for s in sqlglot.parse(sql, read="clickhouse") if s and not isinstance(s, exp.Semicolon)]
    except sqlglot.errors.SqlglotError as error:
        raise BadStatement(f"cannot read it as ClickHouse SQL: {str(error).splitlines()[0]}") from None
    if len(statements) != 1 or not isinstance(query := statements[0], exp.Query):
        raise BadStatement("a monitor's sql must be exactly one SELECT")
    for node in query.walk():
        _check(node)
    if not any(table.name in (OWN, TENANTS) for table in query.find_all(exp.Table)):
        raise BadStatement(f"it reads nothing; select from {OWN}")
    _check_columns(query)
    return query.sql("clickhouse", comments=False)


def _check(node: Any) -> None:
    from sqlglot import exp

    if isinstance(node, exp.DML | exp.Into | exp.Placeholder) or node.args.get("settings") or node.args.get("format"):
        raise BadStatement("a monitor's sql takes no INTO, SETTINGS, FORMAT or {placeholder}, and changes nothing")
    if isinstance(node, exp.Table) and (node.db or node.name not in _tables_around(node)):
        raise BadStatement(f"it can read only {OWN} and {TENANTS}, not {node.sql('clickhouse'):.80}")
    if isinstance(node, exp.Final):
        raise BadStatement(f"{OWN} has each record once already; leave FINAL out")
    if isinstance(node, exp.CTE) and node.alias in (OWN, TENANTS):
        raise BadStatement(f"{node.alias} is given already; choose another name")
    if isinstance(node, exp.Func) and _REACHES_OUT.fullmatch(name := node.sql("clickhouse").split("(")[0].strip('"`')):
        raise BadStatement(f"{name}() reaches outside the tenant's decisions")
    if isinstance(node, exp.In):
        right = [node.args["field"]] if node.args.get("field") else node.expressions
        if len(right) == 1 and not isinstance(right[0].unnest(), exp.Literal | exp.Array | exp.Tuple | exp.Query):
            raise BadStatement("after IN, ClickHouse takes a name for a table's; write values or a SELECT there")


def _tables_around(node: Any) -> set[str]:
    """The views, and the names that a WITH has given by the time that this node is read."""
    from sqlglot import exp

    names, inner = {OWN, TENANTS}, node
    while outer := inner.parent:
        if isinstance(outer, exp.With):
            names |= {each.alias for each in outer.expressions[: inner.index] if not each.args.get("scalar")}
        elif isinstance(outer, exp.Query) and not isinstance(inner, exp.With):
            names |= {each.alias for each in outer.ctes if not each.args.get("scalar")}
        inner = outer
    return names


def _check_columns(query: Any) -> None:
    from sqlglot import exp

    known = {*COLUMNS, *(each.alias for each in query.find_all(exp.Alias, exp.CTE))}
    known |= {name.name for each in query.find_all(exp.Lambda) for name in each.expressions}
    for column in query.find_all(exp.Column):
        if column.table in ("params", "event"):
            table, name = column.table, column.name
            raise BadStatement(f"{table} is JSON text here; write JSONExtractFloat({table}, '{name}'), or the like")
        if not column.is_star and column.name not in known and column.table not in known:
            raise BadStatement(unknown("column", column.name, known))

"""Compiles an agent's `facts` and `tools`."""

from airlock.contract.document import Place
from airlock.contract.fields import ANYTHING, Field, Schema, object_of
from airlock.contract.reads import Fact, Http, Tool
from airlock.contract.runs import Sql
from airlock.contract.spec import UNROUTED, FactSpec, ReadSpec, ToolSpec
from airlock.contract.vocabulary import KnownFact, Params, Vocabulary


def compile_fact(words: Vocabulary, name: str, spec: FactSpec) -> Fact:
    """A fact may use the facts above it, so there can be no cycle."""
    private = spec.private if isinstance(spec.private, list) else []
    source, shape = _source(words, ("facts", name), spec, words.params_of(words.spec.actions), private)
    prohibited = [path[2] for path in words.prohibited if path[:2] == ("facts", name)]
    for column in prohibited if (columns := (shape.items or shape).properties) is not None else ():
        words.known(("values", "prohibited"), "column", column, columns or ())
    inputs = source.bind.values() if isinstance(source, Sql) else [source.path]
    params = {param for each in inputs for param in words.params_behind(each)}
    words.facts[name] = KnownFact(shape, params)
    is_shown = spec.private is not True and not params
    dropped = frozenset(map(str.lower, prohibited))
    hidden = frozenset(map(str.lower, private)) - dropped
    return Fact(source, spec.many, spec.optional, is_shown, hidden, bool(params), dropped)


def compile_tool(words: Vocabulary, name: str, spec: ToolSpec) -> Tool:
    place = ("tools", name)
    if name in (*words.spec.actions, UNROUTED):
        words.refuse(place, f"{name} is also an action; choose another name")
    for param in (param for param, field in spec.params.items() if field.value is not None):
        words.refuse((*place, "params", param, "value"), "a tool's arguments are its caller's; put this under `with`")
    source, shape = _source(words, place, spec, spec.params, spec.private)
    fact = Fact(source, spec.many, True, True, frozenset(map(str.lower, spec.private)), True)
    return Tool(name, spec.description, Schema("params", spec.params), fact, shape, spec.max_bytes)


def _source(
    words: Vocabulary, place: Place, spec: ReadSpec, params: Params, private: list[str]
) -> tuple[Sql | Http, Field]:
    """Where it is read, and the shape of what it gives."""
    source: Sql | Http
    if spec.http:
        pick = tuple(spec.http.pick.split(".")) if spec.http.pick else ()
        source, columns = Http(spec.http.connection, words.path((*place, "http"), spec.http, params), pick), None
    else:
        source, columns = words.sql(place, spec, params, "read")
    for column in private if columns is not None else ():
        words.known((*place, "private"), "column", column, columns or ())
    row = Field(type="object") if columns is None else object_of(dict.fromkeys(columns, ANYTHING))
    return source, Field.model_construct(type="array", items=row, max_items=spec.many) if spec.many else row

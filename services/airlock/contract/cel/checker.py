"""Checks an expression against the fields that its contract declares.

The engine's own checker cannot do this: over maps it accepts a misspelt field and `amount != "5"`, and over
typed fields it refuses `amount <= 15` when amount is a double.

On the way, the tree is adjusted so that it means what its author would expect:
- `x == null` becomes `!has(x)`, because nulls are left out of what an expression sees;
- `has(facts.x)` is an error, not false, when the fact could not be read;
- comparing values of different kinds is an error, where their types are not known at load;
- arithmetic on anything but two integers is exact in decimals;
- `sum` is added.
"""

from collections.abc import Mapping

from cel_expr_python import cel

from airlock.contract.cel.arithmetic import EXACT
from airlock.contract.cel.equality import STRICT
from airlock.contract.cel.functions import FUNCTIONS
from airlock.contract.cel.syntax import (
    BadExpression,
    Node,
    Tree,
    become,
    call_ours,
    constant,
    copy,
    environment,
    kind_of,
    path_of,
    wrap,
)
from airlock.contract.fields import ANYTHING, KINDS, Field, Kind
from airlock.contract.problems import unknown

MAX_ITERATIONS = 10_000

Names = Mapping[str, Field]

_BOOLEAN = Field(type="boolean")
_TIME = Field.model_construct(format="time")
"""A timestamp or a duration. No field can be declared so, since `format` needs a type."""
_NUMBERS = {"integer", "number"}
_KEEPS_ITS_KIND = ("math.abs", "math.@min", "math.@max")
_TIME_FORMS = {"timestamp": "'2026-01-31T00:00:00Z'", "duration": "'90s', '15m' or '168h'"}
_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "object": "an object",
    "array": "a list",
}


def in_words(kind: Kind | None) -> str:
    return _WORDS[kind] if kind else "any value"


class Checker:
    def __init__(self, aliases: Mapping[str, str], *, keeps_fractions: bool = False) -> None:
        self._aliases = aliases
        self._keeps_fractions = keeps_fractions
        self.reads: set[str] = set()
        """Every path that is read, such as `facts.customer` and `facts.customer.tier`."""
        self.guards: set[str] = set()
        """The paths that are tested with has()."""
        self.wholes: set[str] = set()
        """The paths whose whole value is used, and not only a field of it."""
        self.sums: list[Node] = []
        """Those outside every loop. Their values explain a check to a person."""
        self.aliased: dict[str, Node] = {}
        """Likewise the fields of aliases, as they were written."""
        self._iterations = 1

    def shape(self, node: Node, names: Names) -> Field:
        if path := path_of(node):
            self.wholes.add(path)
        return self._shape(node, names)

    def _shape(self, node: Node, names: Names) -> Field:
        match kind_of(node):
            case "const":
                value = constant(node)
                return Field.model_construct(type=KINDS.get(type(value)), const=value)
            case "ident" if node.ident.name in self._aliases.keys() - names.keys():
                node.CopyFrom(Tree(self._aliases[node.ident.name]).root)
                return self.shape(node, names)
            case "ident":
                return self._name(node.ident.name, names)
            case "select":
                return self._select(node, names)
            case "list":
                return _list_of([self.shape(item, names) for item in node.list.elements])
            case "map":
                if node.map.message_name:
                    raise BadExpression(f"unknown type {node.map.message_name}")
                for entry in node.map.entries:
                    self.shape(entry.key, names)
                    self.shape(entry.value, names)
                return Field(type="object")
            case "loop":
                return self._loop(node, names)
            case _:
                return self._call(node, names)

    def _name(self, name: str, names: Names) -> Field:
        if name == "facts":
            raise BadExpression("name one fact, as in facts.customer")
        if name not in names:
            message = unknown("name", name, names)
            raise BadExpression(f"{message} (text needs quotes of its own, as in \"'{name}'\")")
        return names[name]

    def _select(self, node: Node, names: Names) -> Field:
        select, base = node.select, path_of(node.select.operand)
        owner = names["facts"] if base == "facts" else self._shape(select.operand, names)
        if owner.type not in ("object", None):
            raise BadExpression(f"{base or 'that'} is {in_words(owner.type)} and has no field {select.field}")
        if owner.properties is not None and select.field not in owner.properties:
            raise BadExpression(unknown("field", select.field, owner.properties, f"{base}." if base else ""))
        if path := path_of(node):
            self.reads.add(path)
        if base in self._aliases and self._iterations == 1 and not select.test_only:
            self.aliased[f"{base}.{select.field}"] = copy(node)
        if not select.test_only:
            return (owner.properties or {}).get(select.field, ANYTHING)
        self.guards.add(path or "")
        if base == "facts":
            select.operand.ident.name, select.test_only = "found", False
        return _BOOLEAN

    def _loop(self, node: Node, names: Names) -> Field:
        loop = node.loop
        items = self.shape(loop.range, names)
        if items.type != "array" or items.max_items is None:
            what = path_of(loop.range) or "this"
            raise BadExpression(f"cannot loop over {what}: only over a list that declares maxItems")
        if loop.variable in ("event", "params", "facts", "found", "dfid"):
            raise BadExpression(f"{loop.variable} is taken; give the loop's variable another name")
        outer = self._iterations
        self._iterations *= max(items.max_items, 2)
        if self._iterations > MAX_ITERATIONS:
            raise BadExpression(f"its loops could run more than {MAX_ITERATIONS:,} times; lower maxItems")
        inner = {**names, loop.variable: items.items or ANYTHING}
        inner[loop.accumulator] = Field.model_construct(type=self.shape(loop.start, names).type)
        inner[loop.accumulator] = self.shape(loop.step, inner)
        self._iterations = outer
        result = self.shape(loop.result, inner)
        return result.model_copy(update={"max_items": items.max_items}) if result.type == "array" else result

    def _call(self, node: Node, names: Names) -> Field:
        if _respell(node):
            return self.shape(node, names)
        call = node.call
        is_method = call.HasField("target")
        args = [call.target, *call.args] if is_method else list(call.args)
        shapes = [self.shape(arg, names) for arg in args]
        match call.function:
            case "_&&_" | "_||_" | "!_":
                for arg, shape in zip(args, shapes, strict=True):
                    _expect(arg, shape, ("boolean",), call.function.strip("_"))
                return _BOOLEAN
            case "_?_:_":
                _expect(args[0], shapes[0], ("boolean",), "?")
                return _either(shapes[1], shapes[2])
            case "_==_" | "_!=_":
                _comparable(args, shapes)
                _among_choices(args[0], shapes[0], [shapes[1].const])
                _among_choices(args[1], shapes[1], [shapes[0].const])
                _make_strict(node, shapes)
                return _BOOLEAN
            case "_<_" | "_<=_" | "_>_" | "_>=_":
                _comparable(args, shapes)
                _expect(args[0], shapes[0], ("integer", "number", "string"), call.function.strip("_"))
                return _BOOLEAN
            case "@in":
                _expect(args[1], shapes[1], ("array", "object"), "in")
                _comparable(args, [shapes[0], shapes[1].items or ANYTHING])
                listed = [constant(item) for item in args[1].list.elements if item.HasField("const")]
                _among_choices(args[0], shapes[0], listed)
                if (keys := shapes[1].properties) is not None and shapes[0].const not in (None, *keys):
                    raise BadExpression(unknown("field", str(shapes[0].const), keys))
                _make_strict(node, [shapes[0], shapes[1].items or ANYTHING])
                return _BOOLEAN
            case "_[_]":
                _expect(args[0], shapes[0], ("array", "object"), "[]")
                return shapes[0].items or ANYTHING
            case "-_":
                _expect(args[0], shapes[0], ("integer", "number"), "-")
                return Field.model_construct(type=shapes[0].type)
            case "_+_" | "_-_" | "_*_" | "_/_" | "_%_":
                if call.function == "_/_" and self._keeps_fractions and shapes[1].type in ("integer", None):
                    call_ours(args[1], EXACT["*"], [args[1], type(node)(const={"double": 1})])
                    shapes[1] = Field(type="number")
                return _arithmetic(node, shapes)
            case "sum":
                total = _sum(node, args, shapes)
                self.sums += [copy(node)] if self._iterations == 1 else []
                return total
            case "@segment":
                _expect(args[0].list.elements[0], shapes[0].items or ANYTHING, ("string", "integer"), "a path")
                return Field(type="string")
        return _function(f".{call.function}" if is_method else call.function, args, shapes)


def _respell(node: Node) -> bool:
    """Rewrite a call that is another spelling of something else, and say whether it was one."""
    call = node.call
    if call.HasField("target") and path_of(call.target) == "math":
        call.function = f"math.{call.function}"
        call.ClearField("target")
        return True
    if call.function == "_[_]" and call.args[1].const.HasField("string"):
        become(node, select={"operand": copy(call.args[0]), "field": call.args[1].const.string})
        return True
    if call.function == "sum" and call.HasField("target") and len(call.args) == 2 and call.args[0].HasField("ident"):
        items, term = copy(call.target), copy(call.args[1])
        call.target.CopyFrom(Tree(f"dfid.map({call.args[0].ident.name}, dfid)").root)
        call.target.loop.range.CopyFrom(items)
        call.target.loop.step.call.args[1].list.elements[0].CopyFrom(term)
        call.ClearField("args")
        return True
    if call.function in ("_==_", "_!=_"):
        for side, other in (call.args, reversed(call.args)):
            _respell(side)
            if other.const.HasField("null") and side.HasField("select"):
                is_absent = call.function == "_==_"
                node.CopyFrom(copy(side))
                node.select.test_only = True
                if is_absent:
                    wrap(node, "!_")
                return True
    return False


def _describe(node: Node, shape: Field) -> str:
    written = repr(constant(node)) if node.HasField("const") else path_of(node)
    return f"{written} ({in_words(shape.type)})" if written else in_words(shape.type)


def _expect(node: Node, shape: Field, kinds: tuple[Kind, ...], user: str) -> None:
    if kinds and shape.type and shape.type not in kinds:
        wanted = " or ".join(map(in_words, kinds))
        raise BadExpression(f"{user} takes {wanted}, not {_describe(node, shape)}")


def _comparable(args: list[Node], shapes: list[Field], verb: str = "compare") -> None:
    kinds = {shape.type for shape in shapes}
    if len(kinds) > 1 and None not in kinds and kinds != _NUMBERS:
        left, right = map(_describe, args, shapes)
        raise BadExpression(f"cannot {verb} {left} with {right}")


def _make_strict(node: Node, shapes: list[Field]) -> None:
    is_null_test = any(arg.const.HasField("null") for arg in node.call.args)
    if not is_null_test and any(shape.type in (None, "array") for shape in shapes):
        call_ours(node, STRICT[node.call.function], node.call.args)


def _among_choices(node: Node, shape: Field, values: list[object]) -> None:
    for value in values:
        if shape.enum and value is not None and value not in shape.enum:
            raise BadExpression(f"{path_of(node)}: {unknown('value', str(value), map(str, shape.enum))}")


def _either(one: Field, other: Field) -> Field:
    if _TIME in (one, other):
        return _TIME
    if one.type != other.type:
        return ANYTHING
    return one.model_copy(update={"const": None, "enum": None, "max_items": None})


def _list_of(items: list[Field]) -> Field:
    item = items[0] if items else ANYTHING
    for other in items:
        item = _either(item, other)
    return Field.model_construct(type="array", items=item, max_items=len(items))


def _arithmetic(node: Node, shapes: list[Field]) -> Field:
    operator, args = node.call.function.strip("_"), list(node.call.args)
    allowed: tuple[Kind, ...] = ("integer",) if operator == "%" else ("integer", "number")
    for arg, shape in zip(args, shapes, strict=True):
        _expect(arg, shape, (*allowed, "string", "array") if operator == "+" else allowed, operator)
    _comparable(args, shapes, "combine")
    left, right = shapes
    kinds = {left.type, right.type}
    if _TIME in shapes and kinds == {None}:
        return _TIME
    if operator in EXACT and kinds != {"integer"} and kinds <= {None, *_NUMBERS}:
        call_ours(node, EXACT[operator], args)
        return Field(type="number") if "number" in kinds else ANYTHING
    return Field.model_construct(type=left.type or right.type, items=right.items)


def _sum(node: Node, args: list[Node], shapes: list[Field]) -> Field:
    if len(args) != 1:
        raise BadExpression("write sum as event.lines.sum(line, line.cents), or as event.amounts.sum()")
    if shapes[0].type != "array" or shapes[0].max_items is None:
        raise BadExpression(f"cannot sum {path_of(args[0]) or 'this'}: only a list that declares maxItems")
    kind = (shapes[0].items or ANYTHING).type
    if kind not in (None, *_NUMBERS):
        raise BadExpression(f"sum takes numbers, and each of these is {in_words(kind)}")
    call_ours(node, "@sum", args)
    if kind == "number":
        wrap(node, "double")  # the sum of no numbers
    return Field.model_construct(type=kind)


def _function(name: str, args: list[Node], shapes: list[Field]) -> Field:
    if name not in FUNCTIONS:
        raise BadExpression(unknown("function", name, (known for known in (*FUNCTIONS, ".sum") if "@" not in known)))
    takes, gives, optional = FUNCTIONS[name]
    if not len(takes) - optional <= len(args) <= len(takes):
        raise BadExpression(f"{name} is given the wrong number of arguments")
    for arg, shape, allowed in zip(args, shapes, takes, strict=False):
        _expect(arg, shape, allowed, name)
    if name.endswith("matches"):
        _check_pattern(shapes[1].const)
    if name in _TIME_FORMS and isinstance(written := shapes[0].const, str):
        if environment().compile(f"{name}(dfid)").eval(data={"dfid": written}).type() == cel.Type.ERROR:
            raise BadExpression(f"{written!r} is not a {name}; write one like {_TIME_FORMS[name]}")
    elif name in _KEEPS_ITS_KIND and "number" in (kinds := {shape.type for shape in shapes}) and kinds <= _NUMBERS:
        for arg in args:
            wrap(arg, "double")
        gives = "number"
    return _TIME if name in _TIME_FORMS else Field.model_construct(type=gives)


def _check_pattern(pattern: str | None) -> None:
    if pattern is None:
        raise BadExpression("matches takes a pattern that is written out, so that it can be checked")
    trial = environment().compile("''.matches(dfid)").eval(data={"dfid": pattern})
    if trial.type() == cel.Type.ERROR:
        raise BadExpression(f"bad regex {pattern!r}: {trial.value().partition('regular expression: ')[2]}")

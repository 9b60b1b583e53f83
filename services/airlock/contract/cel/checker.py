"""Checks an expression against the fields that its contract declares.

The engine's own checker cannot do this: over maps it accepts a misspelt field and `amount != "5"`, and over
typed fields it refuses `amount <= 15` when amount is a double.

On the way, the tree is adjusted so that it means what its author would expect:
- `x == null` becomes `!has(x)`, because nulls are left out of what an expression sees;
- `has(facts.x)` is an error, not false, when the fact could not be read;
- comparing values of different kinds is an error, where their types are not known at load;
- dates and times compare as instants, and `timestamp` reads each of their spellings;
- arithmetic and comparisons are exact in decimals, however many digits they have, and `/` is true division;
- a quotient is cut toward zero where only a whole number will do;
- `string` writes a number with all its digits;
- `sum` and `round` are added.
"""

from collections.abc import Mapping

from cel_expr_python import cel

from airlock.contract.cel.arithmetic import ABSOLUTE, CUT, DIVIDE_AS_KEY, NEGATE, ROUND, TO_WHOLE
from airlock.contract.cel.comparisons import STRICT, is_a_time
from airlock.contract.cel.formulas import apply_step, is_formula
from airlock.contract.cel.functions import FUNCTIONS
from airlock.contract.cel.syntax import (
    BadExpression,
    Node,
    Tree,
    call_builtin,
    constant,
    copy,
    environment,
    kind_of,
    path_of,
    replace_node,
    wrap,
)
from airlock.contract.fields import ANYTHING, KINDS, Field, Kind
from airlock.contract.problems import unknown
from airlock.domain.instants import looks_like_a_time, moment_of

MAX_ITERATIONS = 10_000

Names = Mapping[str, Field]

JOB = Field.model_construct(type="string", format="name")
"""A job's name, or null. Unlike a missing value, that null is known: it differs from every name."""

_BOOLEAN = Field(type="boolean")
_TIME = Field.model_construct(format="time")
"""A timestamp or a duration. No field can be declared so, since `format` needs a type."""
_QUOTIENT = "quotient"
"""The `format` of a number that was worked out by a division."""
_NUMBERS = {"integer", "number"}
_EXTREMES = {"math.@min": "@least", "math.@max": "@greatest"}
_KEEPS_ITS_KIND = ("math.abs", *_EXTREMES)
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


def may_hold_a_quotient(shape: Field) -> bool:
    return shape.format == _QUOTIENT or shape.type in ("array", "object")


class Checker:
    def __init__(self, aliases: Mapping[str, str], *, is_key: bool = False) -> None:
        self._aliases = aliases
        self._is_key = is_key
        self.divides = False
        self.integer_divisions = 0
        """How many of its divisions may be of two integers, other than those written `int(a / b)`."""
        self.reads: set[str] = set()
        """Every path that is read, such as `facts.customer` and `facts.customer.tier`."""
        self.guards: set[str] = set()
        """The paths that are tested with has()."""
        self.wholes: set[str] = set()
        """The paths whose whole value is used, and not only a field of it."""
        self.sums: list[Node] = []
        """The sums outside any loop. Their values are shown to explain a check."""
        self.aliased: dict[str, Node] = {}
        """The fields read through an alias outside any loop, which are shown too."""
        self._last_division_was_of_integers = False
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
        if name == "facts" and name in names:
            raise BadExpression("name one fact, as in facts.customer")
        if name not in names:
            message = unknown("name", name, names)
            raise BadExpression(f"{message} (text needs quotes of its own, as in \"'{name}'\")")
        return names[name]

    def _select(self, node: Node, names: Names) -> Field:
        select, base = node.select, path_of(node.select.operand)
        owner = names[base] if base == "facts" and base in names else self._shape(select.operand, names)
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
        if _normalise_call(node):
            return self.shape(node, names)
        call = node.call
        is_method = call.HasField("target")
        args = [call.target, *call.args] if is_method else list(call.args)
        is_cut_division = call.function == "int" and len(args) == 1 and args[0].call.function == "_/_"
        shapes = [self.shape(arg, names) for arg in args]
        if is_cut_division and self._last_division_was_of_integers:
            self.integer_divisions -= 1
        match call.function:
            case "_&&_" | "_||_" | "!_":
                for arg, shape in zip(args, shapes, strict=True):
                    _expect_truth(arg, shape, call.function.strip("_"))
                return _BOOLEAN
            case "_?_:_":
                _expect_truth(args[0], shapes[0], "?")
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
                if {shape.type for shape in shapes} != {"integer"} and shapes != [_TIME, _TIME]:
                    call_builtin(node, STRICT[call.function], args)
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
                _cut_if_quotient(args[1], shapes[1])
                return shapes[0].items or ANYTHING
            case "-_":
                _expect(args[0], shapes[0], ("integer", "number"), "-")
                if shapes[0].type != "integer" or is_formula(args[0]):
                    apply_step(node, NEGATE, args)
                return _worked_out(shapes[0].type, shapes)
            case "_/_":
                return self._division(node, args, shapes)
            case "_+_" | "_-_" | "_*_" | "_%_":
                return _arithmetic(node, shapes)
            case "sum":
                total = _sum(node, args, shapes)
                self.sums += [copy(node)] if self._iterations == 1 else []
                return total
            case "@segment":
                _expect(
                    args[0].list.elements[0], shapes[0].items or ANYTHING, ("string", "integer", "number"), "a path"
                )
                return Field(type="string")
        name = f".{call.function}" if is_method else call.function
        result = _function(name, args, shapes)
        may_be_long = shapes[0].type in ("number", None) and shapes[0] != _TIME
        if name == "round":
            apply_step(node, ROUND if len(args) == 2 else TO_WHOLE["math.round"], args)
        elif name == "timestamp" and shapes[0].type in ("string", None) and shapes[0] != _TIME:
            call_builtin(args[0], "@rfc_3339", args)
        elif name in TO_WHOLE:
            apply_step(node, TO_WHOLE[name], args)
        elif name == "int" and is_formula(args[0]) and (shapes[0].type or shapes[0].format == _QUOTIENT):
            apply_step(node, CUT, args)
        elif name == "int" and may_be_long:
            call_builtin(args[0], "@whole", args)
        elif name == "string" and may_be_long:
            call_builtin(args[0], "@as_key_text" if self._is_key else "@as_text", args)
        elif name == "double":
            call_builtin(node, "@double", args)
        elif name == "math.abs":
            apply_step(node, ABSOLUTE, args)
        elif name in _EXTREMES:
            call_builtin(node, _EXTREMES[name], args)
        return result

    def _division(self, node: Node, args: list[Node], shapes: list[Field]) -> Field:
        for arg, shape in zip(args, shapes, strict=True):
            _expect(arg, shape, ("integer", "number"), "/")
        kinds = {shape.type for shape in shapes}
        self.divides = True
        self._last_division_was_of_integers = "number" not in kinds
        self.integer_divisions += "number" not in kinds
        apply_step(node, DIVIDE_AS_KEY if self._is_key else "/", args)
        return Field.model_construct(type=None if kinds in ({None}, {None, "integer"}) else "number", format=_QUOTIENT)


def _normalise_call(node: Node) -> bool:
    """Rewrite a call that is another spelling of something else, and say whether it was one."""
    call = node.call
    if call.HasField("target") and path_of(call.target) == "math":
        call.function = f"math.{call.function}"
        call.ClearField("target")
        return True
    if call.function == "_[_]" and call.args[1].const.HasField("string"):
        replace_node(node, select={"operand": copy(call.args[0]), "field": call.args[1].const.string})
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
            _normalise_call(side)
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
    if "integer" in kinds and "number" not in kinds and _cut_if_quotient(node, shape):
        return
    if kinds and shape.type and shape.type not in kinds:
        wanted = " or ".join(map(in_words, kinds))
        raise BadExpression(f"{user} takes {wanted}, not {_describe(node, shape)}")


def _expect_truth(node: Node, shape: Field, user: str) -> None:
    _expect(node, shape, ("boolean",), user)
    if shape.type is None and node.HasField("select") and not (path_of(node) or "").startswith(("event.", "params.")):
        call_builtin(node, "@truth", [node])


def _cut_if_quotient(node: Node, shape: Field) -> bool:
    if shape.format == _QUOTIENT:
        apply_step(node, CUT, [node])
    return shape.format == _QUOTIENT


def _worked_out(kind: Kind | None, operands: list[Field]) -> Field:
    """A number that comes of a quotient counts as one too."""
    is_quotient = any((shape.items or shape).format == _QUOTIENT for shape in operands)
    return Field.model_construct(type=kind, format=_QUOTIENT if is_quotient else None)


def _comparable(args: list[Node], shapes: list[Field], verb: str = "compare") -> None:
    kinds = {shape.type for shape in shapes}
    if len(kinds) > 1 and None not in kinds and kinds != _NUMBERS:
        left, right = map(_describe, args, shapes)
        raise BadExpression(f"cannot {verb} {left} with {right}")


def _make_strict(node: Node, shapes: list[Field]) -> None:
    is_null_test = any(arg.const.HasField("null") for arg in node.call.args)
    may_be_times = all(map(_may_be_a_time, node.call.args, shapes))
    if not is_null_test and (may_be_times or any(shape.type in (None, "array", "number") for shape in shapes)):
        call_builtin(node, STRICT[node.call.function], node.call.args)


def _may_be_a_time(node: Node, shape: Field) -> bool:
    written = list(node.list.elements) if node.HasField("list") else [node]
    if all(each.HasField("const") for each in written):
        return any(is_a_time(value) or looks_like_a_time(value) for value in map(constant, written))
    return shape.type == "string" and shape != JOB


def _among_choices(node: Node, shape: Field, values: list[object]) -> None:
    for value in values:
        if shape.enum and value is not None and value not in shape.enum:
            raise BadExpression(f"{path_of(node)}: {unknown('value', str(value), map(str, shape.enum))}")


def _either(one: Field, other: Field) -> Field:
    if _TIME in (one, other):
        return _TIME
    if _QUOTIENT in (one.format, other.format) and {one.type, other.type} <= {None, *_NUMBERS}:
        return _worked_out("number" if one.type and other.type else None, [one, other])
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
    if operator == "%":
        apply_step(node, operator, args)
        return Field.model_construct(type="integer" if kinds != {None} else None)
    if kinds <= {None, *_NUMBERS}:
        if kinds == {"integer"} and not any(map(is_formula, args)):
            return Field(type="integer")
        apply_step(node, operator, args)
        return _worked_out("number" if "number" in kinds else None if None in kinds else "integer", shapes)
    return Field.model_construct(type=left.type or right.type, items=right.items)


def _sum(node: Node, args: list[Node], shapes: list[Field]) -> Field:
    if len(args) != 1:
        raise BadExpression("write sum as event.lines.sum(line, line.cents), or as event.amounts.sum()")
    if shapes[0].type != "array" or shapes[0].max_items is None:
        raise BadExpression(f"cannot sum {path_of(args[0]) or 'this'}: only a list that declares maxItems")
    kind = (shapes[0].items or ANYTHING).type
    if kind not in (None, *_NUMBERS):
        raise BadExpression(f"sum takes numbers, and each of these is {in_words(kind)}")
    call_builtin(node, "@sum", args)
    if kind == "number":
        call_builtin(node, "@double", [node])  # the sum of no numbers
    return _worked_out(kind, shapes)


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
        if not (moment_of(written) if name == "timestamp" else _is_a_duration(written)):
            raise BadExpression(f"{written!r} is not a {name}; write one like {_TIME_FORMS[name]}")
    elif name in _KEEPS_ITS_KIND and "number" in (kinds := {shape.type for shape in shapes}) and kinds <= _NUMBERS:
        for arg in args:
            call_builtin(arg, "@double", [arg])
        gives = "number"
    if name in _KEEPS_ITS_KIND:
        return _worked_out(gives, shapes)
    return _TIME if name in _TIME_FORMS else Field.model_construct(type=gives)


def _is_a_duration(written: str) -> bool:
    return bool(environment().compile("duration(dfid)").eval(data={"dfid": written}).type() != cel.Type.ERROR)


def _check_pattern(pattern: str | None) -> None:
    if pattern is None:
        raise BadExpression("matches takes a pattern that is written out, so that it can be checked")
    trial = environment().compile("''.matches(dfid)").eval(data={"dfid": pattern})
    if trial.type() == cel.Type.ERROR:
        raise BadExpression(f"bad regex {pattern!r}: {trial.value().partition('regular expression: ')[2]}")

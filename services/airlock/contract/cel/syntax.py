"""The syntax tree of an expression.

The engine gives its tree only as serialised protobuf and ships no Python classes for it, so the fields that
Airlock reads are declared here. Protobuf carries the others along untouched.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

from airlock.contract.cel import builtins
from airlock.contract.cel.long_numbers import with_exact_literals

Node = Any
"""A cel.expr.Expr message."""

# Message -> "field:number:type". A leading * makes a field repeated.
_MESSAGES = {
    "Parsed": "expr:2:Expr",
    "Expr": "id:2:int64 const:3:Const ident:4:Ident select:5:Select call:6:Call list:7:List map:8:Map loop:9:Loop",
    "Const": "null:1:int32 bool:2:bool int:3:int64 uint:4:uint64 double:5:double string:6:string bytes:7:bytes",
    "Ident": "name:1:string",
    "Select": "operand:1:Expr field:2:string test_only:3:bool",
    "Call": "target:1:Expr function:2:string *args:3:Expr",
    "List": "*elements:1:Expr",
    "Map": "message_name:1:string *entries:2:Pair",
    "Pair": "key:3:Expr value:4:Expr",
    "Loop": "variable:1:string range:2:Expr accumulator:3:string start:4:Expr condition:5:Expr step:6:Expr "
    "result:7:Expr",
}


class BadExpression(ValueError):
    pass


@cache
def environment() -> Any:
    maps = ("event", "params", "facts", "found", "result", "valuation", "steps")
    names = dict.fromkeys(maps, cel.Type.Map(cel.Type.STRING, cel.Type.DYN))
    extensions = [ext_strings.ExtStrings(), ext_math.ExtMath()]
    return cel.NewEnv(
        variables=names | {"dfid": cel.Type.STRING, "job": cel.Type.DYN},
        extensions=extensions,
        functions=builtins.declarations(),
    )


@cache
def _parsed_class() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="syntax.proto", package="syntax")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for declared in fields.split():
            field_name, number, kind = declared.lstrip("*").split(":")
            label = field_type.LABEL_REPEATED if declared[0] == "*" else field_type.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".syntax.{kind}"
            else:
                field.type = field_type.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("syntax.Parsed"))


class Tree:
    """A parsed expression. Its nodes may be changed before it is turned into a program."""

    def __init__(self, text: str) -> None:
        try:
            serialised = environment().compile(with_exact_literals(text), disable_check=True).serialize()
        except RuntimeError as error:
            fault = re.sub(r"^.*?<input>:-?\d+:(-?\d+): (.*)", r"\2, at character \1", str(error).split("\n")[0])
            raise BadExpression(f"cannot read `{text}`: {fault}") from None
        self._envelope = any_pb2.Any.FromString(serialised)
        self._parsed = _parsed_class().FromString(self._envelope.value)
        self.root: Node = self._parsed.expr

    def program(self, part: Node | None = None) -> Any:
        parsed = self._parsed if part is None else _parsed_class()(expr=part)
        self._envelope.value = parsed.SerializeToString()
        return environment().deserialize(self._envelope.SerializeToString())


def kind_of(node: Node) -> str:
    return next(str(field.name) for field, _ in node.ListFields() if field.name != "id")


def constant(node: Node) -> Any:
    ((field, value),) = node.const.ListFields()
    return None if field.name == "null" else value


def path_of(node: Node) -> str | None:
    """`event.order.total`, if that is all the node is."""
    if node.HasField("ident"):
        return str(node.ident.name)
    if node.HasField("select") and (base := path_of(node.select.operand)):
        return f"{base}.{node.select.field}"
    return None


def copy(node: Node) -> Node:
    return type(node).FromString(node.SerializeToString())


def replace_node(node: Node, **fields: Any) -> None:
    """Replace the node's content in place, keeping its id."""
    node.CopyFrom(type(node)(**{"id": node.id} | fields))


def wrap(node: Node, function: str) -> None:
    replace_node(node, call={"function": function, "args": [copy(node)]})


def call_builtin(node: Node, builtin: str, operands: Iterable[Node]) -> None:
    replace_node(node, call={"function": builtin, "args": [{"list": {"elements": [copy(each) for each in operands]}}]})

"""The OpenAPI document. FastAPI describes paths and queries, and msgspec the bodies."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import FastAPI

from airlock.console.routes.declaring import Routes
from airlock.console.wire import Problem
from airlock.flow.flow import Json


def describe(parts: Sequence[Routes]) -> Json:
    app = FastAPI(title="Airlock", version="1")
    for part in parts:
        app.include_router(part.router)
    document, declared = app.openapi(), [each for part in parts for each in part.declared]
    kinds = list(dict.fromkeys([Problem, *(k for each in declared for k in (each.takes, each.gives, each.query) if k)]))
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")

    def content(kind: Any) -> Json:
        return {"content": {"application/json": {"schema": schemas[kinds.index(kind)]}}}

    for each in declared:
        operation = document["paths"][each.path][each.method.lower()]
        operation["x-roles"] = list(each.roles)
        operation["responses"] = {
            str(each.status): {"description": "Done", **content(each.gives)},
            "default": {"description": "Refused", **content(Problem)},
        }
        if each.takes:
            operation["requestBody"] = {"required": True, **content(each.takes)}
        if each.query:
            fields = components[each.query.__name__]["properties"].items()
            operation["parameters"] += [{"name": name, "in": "query", "schema": schema} for name, schema in fields]
    bearer = {"key": {"type": "http", "scheme": "bearer"}}
    return portable(document) | {
        "security": [{"key": []}],
        "components": {"schemas": portable(components), "securitySchemes": bearer},
    }


def portable(schema: Json) -> Json:
    """Python writes the ends of a text otherwise than the patterns of JSON Schema do."""
    converted: Json = json.loads(json.dumps(schema).replace(r"\\A", "^").replace(r"\\Z", "$"))
    return converted

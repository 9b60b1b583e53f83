"""How a route is declared. It cannot be without naming its roles, nor learn of a tenant but through its key."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, Query, Request, Response

from airlock.console.api import PAGE, sole_tenant
from airlock.console.operations import Operations
from airlock.console.requests import answer, parsed, refuse_nul
from airlock.console.roles import Roles, require_role
from airlock.console.wire import Unauthorized

Handler = Callable[..., Awaitable[Any]]


async def _caller(request: Request) -> Operations:
    operations: Operations = request.app.state.operations
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    key = await asyncio.to_thread(operations.access.key, secret.strip()) if scheme.lower() == "bearer" else None
    if key is None:
        raise Unauthorized(
            "send `Authorization: Bearer KEY`, with a key from `airlock keys create` that is not revoked"
        )
    refuse_nul(request)
    return replace(operations, caller=key)


Caller = Annotated[Operations, Depends(_caller)]


async def _any_tenant(api: Caller, tenant: str | None = None) -> str | None:
    return await api.permitted(tenant)


AnyTenant = Annotated[str | None, Depends(_any_tenant)]


async def _one_tenant(request: Request, api: Caller, tenant: AnyTenant) -> str:
    """From the key, the query or the server's settings. Never from an event."""
    return tenant or request.app.state.default_tenant or await sole_tenant(api, "?tenant=")


Tenant = Annotated[str, Depends(_one_tenant)]
Cursor = Annotated[int, Query(ge=0, lt=2**63)]
Number = Annotated[int | None, Query(ge=0, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=PAGE)]


class Declared(NamedTuple):
    method: str
    path: str
    roles: Roles
    status: int
    takes: Any
    gives: Any
    query: Any


@dataclass(frozen=True)
class Routes:
    """A handler's `body` is read, and its result written, by msgspec, as their annotations say."""

    router: APIRouter = field(default_factory=lambda: APIRouter(prefix="/v1"))
    declared: list[Declared] = field(default_factory=list)

    def __call__(self, line: str, roles: Roles, status: int = 200, **read_by_hand: Any) -> Callable[[Handler], Handler]:
        method, path = line.split()

        async def admit(api: Caller, _: AnyTenant) -> None:
            require_role(api.caller, roles)

        def declare(handler: Handler) -> Handler:
            signature = inspect.signature(handler)
            parameters, takes = dict(signature.parameters), read_by_hand.get("body")
            if body := parameters.get("body"):
                takes = body.annotation
                parameters["body"] = body.replace(annotation=Annotated[Any, Depends(_reader_of(takes))])

            @functools.wraps(handler)
            async def respond(**arguments: Any) -> Response:
                return answer(await handler(**arguments), status)

            respond.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
            self.router.add_api_route(
                path,
                respond,
                methods=[method],
                status_code=status,
                response_model=None,
                operation_id=handler.__name__,
                dependencies=[Depends(admit)],
            )
            gives, query = signature.return_annotation, read_by_hand.get("query")
            self.declared.append(Declared(method, f"/v1{path}", roles, status, takes, gives, query))
            return handler

        return declare


def _reader_of(kind: Any) -> Handler:
    async def read(request: Request) -> Any:
        return await parsed(request, kind)

    return read

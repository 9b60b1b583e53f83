"""A route under /v1 for every operation. Each one checks the key, then the tenant, then the role."""

import asyncio
import inspect
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from importlib import import_module
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response

from airlock import operations
from airlock.console.openapi import RouteTypes, describe
from airlock.console.requests import answer, body_of, events_in, parsed, refuse_nul, struct_in
from airlock.console.wire import SIGNED_BY, Accepted, Unauthorized
from airlock.domain.clock import parse_duration
from airlock.domain.errors import UsageError
from airlock.domain.flow import Json
from airlock.domain.tracing import TRACEPARENT, traceparent_in
from airlock.operations.api import LocalApi
from airlock.operations.decisions import wait_for_records
from airlock.operations.events import require_capacity, spend_rate, submit
from airlock.operations.operation import Operation, is_struct, operation
from airlock.operations.roles import EVERYONE, OPERATORS, Forbidden, require_role
from airlock.operations.tenants import permitted, sole_tenant
from airlock.pipeline.intake.formats import cloudevents

_LONGEST_WAIT = timedelta(minutes=1)


async def _caller(request: Request) -> LocalApi:
    api: LocalApi = request.app.state.api
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    key = await asyncio.to_thread(api.access.key, secret.strip()) if scheme.lower() == "bearer" else None
    if key is None:
        raise Unauthorized(
            "send `Authorization: Bearer KEY`, with a key from `airlock keys create` that is not revoked"
        )
    refuse_nul(request)
    return replace(api, caller=key)


Caller = Annotated[LocalApi, Depends(_caller)]


async def admit_scraper(request: Request) -> None:
    """The metrics name every tenant and agent."""
    try:
        caller = (await _caller(request)).caller
    except Unauthorized as error:
        raise Unauthorized(f"{error}; or give scrapers a port of their own, with --metrics-port") from None
    require_role(caller, OPERATORS)
    if caller.tenant:
        raise Forbidden("the metrics are of every tenant, so they take a key that is bound to none")


async def _any_tenant(api: Caller, tenant: str | None = None) -> str | None:
    return await permitted(api, tenant)


AnyTenant = Annotated[str | None, Depends(_any_tenant)]


async def _one_tenant(request: Request, api: Caller, tenant: AnyTenant) -> str:
    """From the key, the query or the server's settings. Never from an event."""
    return tenant or request.app.state.default_tenant or await sole_tenant(api, "?tenant=")


OneTenant = Annotated[str, Depends(_one_tenant)]


@operation("GET /openapi.json", EVERYONE)
def openapi(api: LocalApi) -> Json:
    """This document."""
    return description()


@cache
def description() -> Json:
    return describe(*routes())


@cache
def routes() -> tuple[APIRouter, list[RouteTypes]]:
    modules = [import_module(each.name) for each in pkgutil.walk_packages(operations.__path__, "airlock.operations.")]
    served = {each for module in modules for each in vars(module).values() if isinstance(each, Operation)}
    router = APIRouter(prefix="/v1")
    # A "{" sorts after every letter, so /decisions/records is matched before /decisions/{bulk_action}.
    return router, [_add_route(router, each) for each in sorted({*served, openapi}, key=lambda o: (o.path, o.method))]


def _add_route(router: APIRouter, served: Operation[..., Any]) -> RouteTypes:
    async def admit(api: Caller, _: AnyTenant) -> None:
        require_role(api.caller, served.declaration.roles)

    router.add_api_route(
        served.path,
        _submit if served is submit else _handler(served),
        methods=[served.method],
        status_code=served.declaration.status,
        name=served.name,
        operation_id=served.name,
        description=inspect.getdoc(served.function),
        dependencies=[Depends(admit)],
    )
    if served is submit:
        return RouteTypes(served, Json | list[Json], Accepted, None)
    types = {name: each.annotation for name, each in served.signature.parameters.items()}
    body = types.pop("body", None)
    return RouteTypes(served, body, served.signature.return_annotation, next(filter(is_struct, types.values()), None))


def _handler(served: Operation[..., Any]) -> Callable[..., Awaitable[Response]]:
    """FastAPI reads paths and queries, as the handler's signature tells it to. msgspec reads and writes bodies."""
    own = served.signature.parameters

    async def respond(api: LocalApi, **arguments: Any) -> Response:
        # An optional parameter that is empty, as in `?agent=`, counts as absent.
        given = {name: value for name, value in arguments.items() if value != "" or own[name].default is not None}
        result = await served(api, **given)
        if served.declaration.releases_flows:
            await api.carry()
        response = answer(result, served.declaration.status)
        named = getattr(given.get("body"), "by", None) or given.get("by")
        if named and not api.caller.on_behalf and named.strip() != api.caller.name:
            response.headers[SIGNED_BY] = quote(api.caller.name)
        return response

    def source_of(parameter: inspect.Parameter) -> Any:
        if parameter.name == "tenant":
            return OneTenant if served.needs_one_tenant else AnyTenant
        if parameter.name == "body":
            return Annotated[Any, Depends(partial(read_body, parameter.annotation))]
        if is_struct(parameter.annotation):
            return Annotated[Any, Depends(partial(read_query, parameter.annotation))]
        return parameter.annotation

    async def read_body(kind: Any, request: Request) -> Any:
        return await parsed(request, kind)

    async def read_query(kind: Any, request: Request) -> Any:
        return struct_in(request.query_params, kind, ignoring=own)

    caller = inspect.Parameter("api", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Caller)
    parameters = [caller, *(each.replace(annotation=source_of(each)) for each in own.values())]
    respond.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return respond


async def _submit(request: Request, api: Caller, tenant: OneTenant, wait: str | None = None) -> Response:
    """The one handler that is not derived, because events must reach intake as the bytes that were sent."""
    try:
        seconds = min(parse_duration(wait), _LONGEST_WAIT).total_seconds() if wait else 0
    except ValueError as error:
        raise UsageError(f"wait: {error}") from None
    await asyncio.to_thread(require_capacity, api, tenant)
    body, origin = await body_of(request), cloudevents.of_http(request.headers.items())
    events = [body] if origin else await asyncio.to_thread(events_in, body, request.headers.get("content-type", ""))
    await asyncio.to_thread(spend_rate, api, tenant, len(events))
    receipts = await submit(api, tenant, events, traceparent_in(request.headers.get(TRACEPARENT)), origin)
    dfids = [receipt.dfid for receipt in receipts]
    decisions = await wait_for_records(api, tenant, dfids, seconds) if seconds else None
    return answer(Accepted(dfids, [each.repeat for each in receipts], receipts, decisions), submit.declaration.status)

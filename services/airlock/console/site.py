"""Adds the API and the pages to the port of the process that runs the console."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from airlock.console.operations import Operations
from airlock.console.pages import PAGES
from airlock.console.pages.visit import refusal_page
from airlock.console.requests import misfit, refuse
from airlock.console.routes import ROUTES
from airlock.flow.errors import AirlockError


def add_console(app: FastAPI, operations: Operations, default_tenant: str | None) -> None:
    app.state.operations, app.state.default_tenant = operations, default_tenant
    for router in (*(routes.router for routes in ROUTES), *PAGES):
        app.include_router(router)
    for kind in (AirlockError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)


async def _refuse(request: Request, error: Exception) -> Response:
    error = misfit(error) if isinstance(error, RequestValidationError) else error
    return await refuse(request, error) if request.url.path.startswith("/v1/") else refusal_page(request, error)

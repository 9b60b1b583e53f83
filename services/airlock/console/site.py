"""Adds the API and the pages to the port of the process that runs the console."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from airlock.console.pages import decisions, jobs, learning, new_job, oversight, reviews, rules, sign_in
from airlock.console.pages.visit import refusal_page
from airlock.console.requests import refuse, usage_error
from airlock.console.routes import routes
from airlock.domain.errors import AirlockError
from airlock.operations.api import LocalApi

PAGES = [each.router for each in (sign_in, oversight, reviews, decisions, jobs, new_job, rules, learning)]


def add_console(app: FastAPI, api: LocalApi, default_tenant: str | None) -> None:
    app.state.api, app.state.default_tenant = api, default_tenant
    for router in (routes()[0], *PAGES):
        app.include_router(router)
    for kind in (AirlockError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)


async def _refuse(request: Request, error: Exception) -> Response:
    error = usage_error(error) if isinstance(error, RequestValidationError) else error
    return await refuse(request, error) if request.url.path.startswith("/v1/") else refusal_page(request, error)

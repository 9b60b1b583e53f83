"""Adds the API and the pages to the port of the process that runs the console."""

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from airlock.console.pages import (
    audit,
    breakers,
    dead,
    decisions,
    jobs,
    learning,
    new_job,
    oversight,
    reviews,
    rules,
    sign_in,
    timeline,
)
from airlock.console.pages.refusals import refusal_page
from airlock.console.requests import refuse, usage_error
from airlock.console.routes import admit_scraper, routes
from airlock.domain.errors import AirlockError, NotFound
from airlock.operations.api import LocalApi
from airlock.settings import Settings

_MODULES = sign_in, oversight, breakers, reviews, decisions, timeline, dead, jobs, new_job, rules, learning, audit
PAGES = [each.router for each in _MODULES]


def add_console(app: FastAPI, api: LocalApi, settings: Settings) -> None:
    app.state.api, app.state.default_tenant = api, settings.tenant
    app.state.sign_in = sign_in.SignInSetup.of(settings)
    app.state.admit_scraper = admit_scraper
    for router in (routes()[0], *PAGES):
        app.include_router(router)
    for kind in (AirlockError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)


async def _refuse(request: Request, error: Exception) -> Response:
    is_of_the_api = request.url.path.startswith("/v1/") or request.url.path == "/metrics"
    if isinstance(error, HTTPException):  # no route has this path, or none has this method
        if is_of_the_api:
            return await http_exception_handler(request, error)
        error = NotFound("there is no page at this address")
    error = usage_error(error) if isinstance(error, RequestValidationError) else error
    return await refuse(request, error) if is_of_the_api else refusal_page(request, error)

"""What every form has in common: it acts once however often it is sent, and the next page says what came of it."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.datastructures import URL
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from airlock.adapters.decision_log.liveness import someone_waiting
from airlock.adapters.store import submissions
from airlock.adapters.store.submissions import Outcome
from airlock.domain.errors import Unavailable
from airlock.operations.api import LocalApi

_T = TypeVar("_T")
_KEPT = timedelta(minutes=10)
_WAIT_FOR_THE_FIRST, _ASK_EVERY = 60, 0.1


class Redirect(RedirectResponse):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.page, 303)
        self.outcome = outcome


def go_to(page: str, notice: str = "", link: str = "", *, is_a_warning: bool = False) -> Response:
    """That page shows the notice. A form that has acted must answer with this, or a second click acts again."""
    return Redirect(Outcome(page, notice, link, is_a_warning))


def pages(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=_Page)


class _SentBefore(Exception):
    def __init__(self, form_id: str, outcome: Outcome) -> None:
        self.response = _redirect(form_id, outcome)


async def take_once(request: Request, form_id: str) -> None:
    """Returns only for the first copy of a form. A later one waits for that, and gets the same answer."""
    api: LocalApi = request.app.state.api
    deadline = time.monotonic() + _WAIT_FOR_THE_FIRST
    while not await _stored(api, submissions.begin, form_id, api.clock(), api.clock() + _KEPT):
        if outcome := await outcome_of(api, form_id):
            raise _SentBefore(form_id, outcome)
        if time.monotonic() > deadline:
            raise Unavailable("this form was sent a moment ago, and has no answer yet; look before you send it again")
        await asyncio.sleep(_ASK_EVERY)
    request.state.form_id = form_id


async def outcome_of(api: LocalApi, form_id: str) -> Outcome | None:
    def read() -> Outcome | None:
        with api.store.reading() as transaction:
            return submissions.outcome_of(transaction, form_id)

    return await asyncio.to_thread(read)


class _Page(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def respond(request: Request) -> Response:
            response = None
            try:
                with someone_waiting():
                    response = await handle(request)
            except _SentBefore as repeat:
                return repeat.response
            finally:
                noted = await _note(request, response)
            return noted or response

        return respond


async def _note(request: Request, response: Response | None) -> Response | None:
    """Keep the outcome of a form that has acted. One that was refused may be sent again."""
    api: LocalApi = request.app.state.api
    form_id: str | None = getattr(request.state, "form_id", None)
    with suppress(Unavailable):  # what it did is done all the same
        if isinstance(response, Redirect) and (form_id or response.outcome.notice):
            form_id = form_id or secrets.token_hex(16)
            await _stored(api, submissions.finish, form_id, response.outcome, api.clock() + _KEPT)
            return _redirect(form_id, response.outcome)
        if form_id:
            await _stored(api, submissions.abandon, form_id)
    return None


def _redirect(form_id: str, outcome: Outcome) -> Response:
    """The address names the notice and does not hold it, so that no link can put words on a page."""
    page = URL(outcome.page).include_query_params(done=form_id) if outcome.notice else outcome.page
    return RedirectResponse(page, 303)


async def _stored(api: LocalApi, change: Callable[..., _T], *arguments: object) -> _T:
    def run() -> _T:
        with api.store.transaction() as transaction:
            return change(transaction, *arguments)

    return await asyncio.to_thread(run)

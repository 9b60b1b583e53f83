"""Signing in and out, and choosing a tenant."""

import asyncio

from fastapi import Request, Response

from airlock.console.pages.rendering import render
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import COOKIE, SignedIn, form_of, own_page
from airlock.operations.access import LINK, SESSION_LASTS
from airlock.operations.api import LocalApi
from airlock.operations.tenants import setup

router = pages()


@router.get("/sign-in")
async def sign_in_page(request: Request, token: str = "", next: str = "") -> Response:
    if not token:
        return render("sign_in.html", next=next)
    key = await asyncio.to_thread(request.app.state.api.access.key, token)
    own = token if key and key.name == LINK else ""  # never accept a real key from a URL, since URLs get logged
    return await _sign_in(request, own, next, "This link is from a server that has stopped since.")


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    form = await form_of(request)
    key, next_page = (form.get(each, "").strip() for each in ("key", "next"))
    return await _sign_in(request, key, next_page, "That key is unknown or revoked, or it is a publisher's.")


async def _sign_in(request: Request, key: str, next_page: str, refusal: str) -> Response:
    api: LocalApi = request.app.state.api
    if not (session := await asyncio.to_thread(api.access.sign_in, key)):
        return render("sign_in.html", 401, error=refusal, next=next_page)
    response = go_to(own_page(next_page))
    lasts, is_secure = int(SESSION_LASTS.total_seconds()), request.url.scheme == "https"
    response.set_cookie(COOKIE, session.token, max_age=lasts, secure=is_secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
async def sign_out(visitor: SignedIn) -> Response:
    await asyncio.to_thread(visitor.api.access.sign_out, visitor.session)
    response = go_to("/sign-in")
    response.delete_cookie(COOKIE)
    return response


@router.get("/")
async def tenants(visitor: SignedIn) -> Response:
    names = (await setup(visitor.api)).tenants
    return go_to(f"/t/{names[0]}/") if len(names) == 1 else render("tenants.html", visitor=visitor, tenants=names)

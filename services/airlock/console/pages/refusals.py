"""The page for a request that was refused. Whoever sent a form keeps what they typed, and has a way back to it."""

from urllib.parse import urlencode

from fastapi import Request, Response

from airlock.console.pages.rendering import render
from airlock.console.pages.submissions import go_to
from airlock.console.pages.visit import address_of, entered, own_page
from airlock.console.requests import status_of
from airlock.console.wire import Unauthorized


def refusal_page(request: Request, error: Exception, way_on: tuple[str, str] | None = None) -> Response:
    """`way_on` is a button's text and its address. By default it leads back to the form."""
    form: dict[str, str] = getattr(request.state, "form", {})
    page = own_page(form.get("page", "") if request.method == "POST" else address_of(request))
    if isinstance(error, Unauthorized):
        way_on = "Sign in and go back", f"/sign-in?{urlencode({'next': page})}"
        if request.method == "GET":
            return go_to(way_on[1])
    way_on = way_on or (("Back to the form", page) if form and page != "/" else ("Back to the console", "/"))
    kept = {"fields": entered(form), "page": page, "action": request.url.path}
    return render("refused.html", status_of(error), error=error, status=status_of(error), way_on=way_on, **kept)

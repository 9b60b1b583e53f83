"""The routes under /v1. Every one needs a key."""

from functools import cache

from airlock.console.roles import EVERYONE
from airlock.console.routes import administration, decisions, events, incidents, learning, reviews
from airlock.console.routes.declaring import Routes
from airlock.console.routes.openapi import describe
from airlock.flow.flow import Json

_route = Routes()

ROUTES = (events.route, decisions.route, reviews.route, incidents.route, learning.route, administration.route, _route)


@_route("GET /openapi.json", EVERYONE)
async def openapi() -> Json:
    """This document."""
    return description()


@cache
def description() -> Json:
    return describe(ROUTES)

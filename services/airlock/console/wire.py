"""The bodies and status codes that the routes and the client agree on."""

from typing import Annotated

from msgspec import Meta, Struct

from airlock.console.api import MAX_EVENTS
from airlock.flow.errors import AirlockError, NotFound, Overloaded, Unavailable, UsageError
from airlock.flow.record import Record
from airlock.intake.stage import Receipt
from airlock.store.keys import Role

JSON_LINES = "application/x-ndjson"


class Unauthorized(UsageError):
    pass


class Forbidden(UsageError):
    pass


class TooLarge(UsageError):
    pass


STATUS_CODES: dict[type[AirlockError], int] = {
    Unauthorized: 401,
    Forbidden: 403,
    TooLarge: 413,
    UsageError: 400,
    NotFound: 404,
    Overloaded: 429,
    Unavailable: 503,
    AirlockError: 409,
}
"""The most specific error comes first."""


class Accepted(Struct, frozen=True, omit_defaults=True):
    dfids: list[str]
    repeats: list[bool]
    results: list[Receipt] = []
    decisions: list[Record | None] | None = None


class Dfids(Struct, frozen=True, forbid_unknown_fields=True):
    dfids: Annotated[list[str], Meta(max_length=MAX_EVENTS)]


class Signature(Struct, frozen=True, forbid_unknown_fields=True):
    by: str
    reason: str


class Reset(Signature, frozen=True, omit_defaults=True):
    to_review: bool = False


class KeyOrder(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    role: Role
    by: str = ""


class Revocation(Struct, frozen=True, forbid_unknown_fields=True):
    key: str
    """Its id or its name."""
    by: str = ""


class Problem(Struct, frozen=True):
    detail: str

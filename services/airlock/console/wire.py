"""The bodies and status codes that the routes and the client agree on."""

from msgspec import Struct

from airlock.domain.errors import AirlockError, InternalError, NotFound, Overloaded, Unavailable, UsageError
from airlock.domain.record import Record
from airlock.operations.roles import Forbidden
from airlock.pipeline.intake.stage import Receipt

JSON_LINES = "application/x-ndjson"
SIGNED_BY = "airlock-signed-by"
"""A header of the answer to a request whose `by` did not count: the signer's name, percent-encoded."""


class Unauthorized(UsageError):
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
    InternalError: 500,
    AirlockError: 409,
}
"""The most specific error comes first."""


class Accepted(Struct, frozen=True, omit_defaults=True):
    dfids: list[str]
    repeats: list[bool]
    results: list[Receipt] = []
    decisions: list[Record | None] | None = None


class ErrorBody(Struct, frozen=True):
    detail: str

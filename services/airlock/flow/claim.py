"""What an executor has taken on: all that a successor needs to finish the same act."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct


class Statement(Struct, frozen=True, gc=False):
    """A `sql` action with its values bound."""

    database: str
    sql: str
    values: dict[str, Any]


class Target(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a slow action goes, as the contract writes it: each ${NAME} is still to be resolved."""

    kind: Literal["webhook", "http", "topic", "python"]
    address: str
    """A URL, a connection, a topic or a function."""
    concurrency: int
    timeout: float
    idempotent: bool = False
    secret: str | None = None


class Request(Struct, frozen=True, gc=False):
    """An `http` action with its values bound."""

    method: str
    path: str
    body: Any


class Children(Struct, frozen=True, gc=False):
    agent: str
    shared: dict[str, Any]
    own: list[dict[str, Any]]
    """For each child, the fields that it has beside the shared ones."""


class Charge(Struct, frozen=True, gc=False):
    """A flow's share of one cap."""

    cap: str
    key: str
    amount: Decimal
    at_most: Decimal
    seconds: int


class Acted(Struct, frozen=True, gc=False):
    detail: str
    result: dict[str, Any] | None


class Claim(Struct, frozen=True, omit_defaults=True, gc=False):
    effect: Statement | None = None
    once_key: str | None = None
    once_within: int | None = None
    """Seconds after which another flow's use of the key no longer counts."""
    target: Target | None = None
    request: Request | None = None
    children: Children | None = None
    charges: tuple[Charge, ...] = ()
    charged_at: datetime | None = None
    is_verified: bool = False
    unclear: int = 0
    """Tries whose result is not known."""
    acted: Acted | None = None
    """The act is done, and only its `verify` is not."""
    workflow: tuple[str, str] | None = None
    """Its name and its version."""

"""A claim: an executor's stored intent to act, with all that another executor needs to finish the same action."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct

from airlock.domain.rate import Rate
from airlock.domain.tls import TlsFiles


class Statement(Struct, frozen=True, gc=False):
    """A `sql` action with its values bound."""

    database: str
    sql: str
    values: dict[str, Any]


class Target(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a slow action goes, as the contract writes it: each ${NAME} is still to be resolved."""

    kind: str
    address: str
    """A URL, a connection, a topic or a function."""
    concurrency: int
    timeout: float
    idempotent: bool = False
    secret: str | None = None
    tls: TlsFiles | None = None


class Children(Struct, frozen=True, omit_defaults=True, gc=False):
    agent: str
    shared: dict[str, Any]
    own: list[dict[str, Any]]
    """For each child, the fields that it has beside the shared ones."""
    waits: bool = False
    """The parent ends only when they have."""
    lines: tuple[str, ...] = ()
    """Their order keys, if they will keep locks that another flow in one of those lines might need."""


class Charge(Struct, frozen=True, omit_defaults=True, gc=False):
    """A flow's share of one cap."""

    cap: str
    key: str
    amount: Decimal
    at_most: Decimal
    seconds: int
    rounded_key: str | None = None
    """Its key with each long number rounded to a float, as older charges have it. Those count too."""


class Lock(Struct, frozen=True, array_like=True, gc=False):
    """On a fact, as it was read with certain values. It lasts from the claim until the act has ended."""

    key: str
    is_exclusive: bool
    """The action may change the fact. Flows that only read it share their lock."""
    name: str = ""
    """The fact's. Empty for the lock between a flow that returns from a person and those that were passing it."""


class Allowance(Struct, frozen=True, array_like=True, gc=False):
    """How many of an agent's effects may be ahead of its monitors."""

    first: int
    """For a new agent, a new revision and after a reset."""
    most: int


class Inherited(Struct, frozen=True, omit_defaults=True, gc=False):
    """The locks of a flow whose checks are about what its children or its steps do, so that those keep the locks."""

    root: str
    """The DFID of the flow that took them."""
    locks: tuple[Lock, ...]
    above: "Inherited | None" = None
    """What that flow had inherited itself."""

    def generations(self) -> "list[Inherited]":
        return [self, *(self.above.generations() if self.above else ())]


class Claimed(Struct, frozen=True, omit_defaults=True, gc=False):
    """The `once_per` key and the cap charges that a decision used. Recovery rebuilds them from its record."""

    once_key: str | None = None
    charges: tuple[Charge, ...] = ()
    charged_at: datetime | None = None
    same_key: str | None = None
    near_key: str | None = None
    is_reversal: bool = False


class Undoing(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a reversal gives back once it is executed."""

    action: str
    """The undo. A reversal that a person changes to another action gives back nothing."""
    acted_at: datetime
    claimed: Claimed | None = None
    """What the reversed decision used. None if its record is too old to say."""
    release: bool = False
    """The next flow with its `once_per` key needs no approval."""
    job: str | None = None
    """The reversed decision's. The reversal is no flow of that job, which neither counts nor stops it."""


class Acted(Struct, frozen=True, gc=False):
    detail: str
    result: dict[str, Any] | None


class Claim(Struct, frozen=True, omit_defaults=True, gc=False):
    effect: Statement | None = None
    once_key: str | None = None
    once_within: int | None = None
    """Seconds after which another flow's use of the key no longer counts."""
    target: Target | None = None
    request: dict[str, Any] | None = None
    """Further values that the action's kind has bound, in its own form. For `http`: method, path and body."""
    children: Children | None = None
    charges: tuple[Charge, ...] = ()
    charged_at: datetime | None = None
    is_verified: bool = False
    unclear: int = 0
    """The number of attempts whose result is not known."""
    acted: Acted | None = None
    """Set when the action has taken effect and its `verify` has not yet passed."""
    workflow: tuple[str, str] | None = None
    """Its name and its version."""
    needs_a_row: bool = False
    """Its statement fails if it changes no row."""
    same_key: str | None = None
    """The key of the standard spelling of its `once_per` value, if that is not `once_key`."""
    near_key: str | None = None
    """The same, also without surrounding spaces and leading zeros."""
    locks: tuple[Lock, ...] = ()
    rate: Rate | None = None
    send_at: datetime | None = None
    """The time that the rate has given the current try of a slow action."""
    rounded_keys: tuple[str, ...] = ()
    """Its `once_per` keys with each long number rounded to a float, as older keys have it. They are never taken."""
    allowance: Allowance | None = None
    """Set if it takes credit from the agent's monitors."""
    groups: tuple[str, ...] = ()
    """The keys of the groups that it is in, among those that have breakers of their own."""
    is_reversal: bool = False
    """The store has shown it to be a person's reversal, or a step of one. No breaker, monitor or cap applies to it."""

    @property
    def claimed(self) -> Claimed:
        return Claimed(self.once_key, self.charges, self.charged_at, self.same_key, self.near_key, self.is_reversal)

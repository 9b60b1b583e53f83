"""What both buses promise."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from airlock.flow.errors import Unavailable
from airlock.flow.message import Message
from airlock.flow.status import Stage

MAX_BATCH = 2_000


class NotSent(Unavailable):
    """None of the records was sent."""


class Feed(NamedTuple):
    """An upstream topic, as one tenant reads it."""

    tenant: str
    name: str
    topic: str
    start: datetime | None
    header: str | None
    """The one that names the tenant, on a topic that several share."""


class Feeding(NamedTuple):
    """Both may block."""

    feeds: Callable[[], set[Feed]]
    prepare: Callable[[Feed, list[Message], int], list[Message]]
    """Given the records, and how many more were from before the start: those to handle. Raises Unavailable."""


@dataclass(frozen=True)
class Subscription:
    stage: Stage
    handle: Callable[[list[Message]], Awaitable[None]]
    """Returning promises that each message's next step is durable. After an error they are offered again."""
    beat: Callable[[], None]
    """Called while the consumer is getting on, or has nothing to get on with."""
    turned_away: Callable[[set[str]], set[str]] | None = None
    """Of these tenants, those whose messages must stay on their topics for now. It may block."""
    linger: float = 0
    """Seconds to let messages gather after a small batch."""
    feeding: Feeding | None = None


class Position(NamedTuple):
    """Where a stage stands in one partition. Both figures are None for one that this process does not read."""

    tenant: str
    """Empty on a topic that all tenants share."""
    partition: int
    lag: int | None
    behind: timedelta | None
    """How long ago the last message that it finished was sent, or zero if it has finished them all."""


class Bus(Protocol):
    async def start(self, subscriptions: Sequence[Subscription]) -> None: ...

    async def send(self, messages: Sequence[Message]) -> None:
        """Returning promises that a crash can no longer lose these. After Unavailable, some may have been sent."""

    async def publish(self, topic: str, records: Sequence[tuple[str, bytes]]) -> str:
        """Send (DFID, value) pairs to a topic of the user's own, as durably as `send`, and say where they are."""

    async def provide(self, tenants: Iterable[str]) -> list[str]:
        """Make the topics that Airlock and these tenants need, and name those that were new."""

    async def positions(self, stage: Stage, tenants: Collection[str]) -> list[Position]:
        """In these tenants' topics, or in the stage's shared one. Empty if it does not run here."""

    async def stop(self) -> None:
        """Finish the batches in hand, within a deadline."""

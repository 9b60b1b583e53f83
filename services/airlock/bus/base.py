"""What both buses promise."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from airlock.flow.message import Message
from airlock.flow.status import Stage

MAX_BATCH = 2_000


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


class Bus(Protocol):
    async def start(self, subscriptions: Sequence[Subscription]) -> None: ...

    async def send(self, messages: Sequence[Message]) -> None:
        """Returning promises that a crash can no longer lose these. After Unavailable, some may have been sent."""

    async def provide(self, tenants: Iterable[str]) -> list[str]:
        """Make the topics that Airlock and these tenants need, and name those that were new."""

    async def stop(self) -> None:
        """Finish the batches in hand, within a deadline."""

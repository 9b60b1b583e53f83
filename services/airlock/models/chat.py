"""What a provider promises: exactly one request, and a plain account of how it ended."""

from dataclasses import dataclass
from typing import Literal, Protocol

from airlock.contract.prices import Tokens
from airlock.flow.deliberation import Outcome
from airlock.models.prompts import Prompt


@dataclass(frozen=True)
class Reply:
    text: str
    stop: Literal["finished", "cut off", "refused", "empty"]
    tokens: Tokens | None
    """None when the server did not say."""
    served_by: str | None = None


@dataclass(frozen=True)
class NoReply:
    outcome: Outcome
    cause: str
    retry_after: float | None = None
    needs_a_person: bool = False
    """A key, a quota or a setting is wrong, so trying again in a moment is pointless."""
    may_be_the_input: bool = False


class Provider(Protocol):
    async def complete(self, prompt: Prompt) -> Reply | NoReply: ...

    async def close(self) -> None: ...

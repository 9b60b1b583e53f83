"""How a call to a language model ended."""

from dataclasses import dataclass
from typing import Literal

from airlock.contract.prices import Tokens
from airlock.domain.deliberation import CallOutcome


@dataclass(frozen=True)
class Reply:
    text: str
    stop: Literal["finished", "cut off", "cut off thinking", "refused", "unusable"]
    """For the last two, `text` says why."""
    tokens: Tokens | None
    """None when the server did not say."""
    served_by: str | None = None


@dataclass(frozen=True)
class NoReply:
    outcome: CallOutcome
    cause: str
    retry_after: float | None = None
    needs_a_person: bool = False
    """A key, a quota or a setting is wrong, so trying again in a moment is pointless."""
    may_be_the_input: bool = False
    """The server rejected the request as invalid, which may be down to this one flow."""
    is_adapted: bool = False
    """The server refused a parameter, which the client will not send again."""

"""What a stage may do with a flow next. A stage only names the step; the runner makes it durable."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from airlock.flow.flow import Flow, Json
from airlock.flow.status import Refusal, Stage, Status


class Queue(StrEnum):
    """What a row of the waiting table waits for."""

    MODEL = "model"
    REVIEW = "review"
    HELD = "held"
    """A retry, when it falls due."""
    BREAKER = "breaker"
    CLAIM = "claim"
    """An executor at work, or a successor once its lease has run out."""
    ACTION = "action"
    """A worker that will send it, is sending it, or will send it again."""
    STEP = "step"
    """The end of the child flow that is its workflow's current step."""
    OUTBOX = "outbox"
    ALERT = "alert"
    """Its delivery to a webhook or to Slack."""
    DEAD = "dead"
    UNREADABLE = "unreadable"
    """An operator: these are bytes from Airlock's own topics that were not what the topic holds."""


class Forward(Struct, frozen=True, gc=False):
    flow: Flow
    to: Stage


class Wait(Struct, frozen=True, gc=False):
    """Leave the partition and wait for a worker, with no change of status."""

    flow: Flow
    queue: Queue
    until: datetime | None
    children: tuple[Flow, ...] = ()
    """They begin in the transaction that stores it, or not at all."""


class Defer(Struct, frozen=True, gc=False):
    """Try again shortly, with no change of status."""

    flow: Flow
    at_once: bool = False
    """Others made progress in its place, so there is nothing to back off from."""
    to: Stage | None = None
    """Where it starts again, if not where it is."""


class Stop(Struct, frozen=True, gc=False):
    """Take the status that the refusal's reason belongs to."""

    flow: Flow
    refusal: Refusal
    rule: str | None = None
    """The rule that stopped it without proposing anything."""
    gives_back: bool = False
    """Free its claim's `once_per` key and shares of caps, because the action provably had no effect."""
    keeps_claim: bool = False
    """The action may have taken effect, so only an executor that resumes the claim, or a person, can finish it."""
    until: datetime | None = None
    """For a hold: there is no point in trying again before this."""
    quiet_tries: int = 0
    """For a hold: how often to try again before it gets the status."""


class Done(Struct, frozen=True, gc=False):
    flow: Flow
    detail: str
    result: Json | None = None
    status: Status = Status.EXECUTED
    children: tuple[Flow, ...] = ()
    """They begin in the transaction that stores this status, or not at all."""

    @property
    def gives_back(self) -> bool:
        return self.status is Status.REJECTED


Step = Forward | Wait | Defer | Stop | Done

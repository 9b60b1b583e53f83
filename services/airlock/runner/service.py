"""What a stage hands to the runner. All of its functions may block: they run on threads."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from airlock.bus.base import Feeding
from airlock.flow.flow import Flow, latest_copies
from airlock.flow.message import Message
from airlock.flow.status import Stage
from airlock.flow.steps import Queue, Step
from airlock.store.journal import Result

Handle = Callable[[list[Message]], Result]


@dataclass(frozen=True)
class Worker:
    """Takes flows from the waiting table as they fall due, tenant by tenant in turn."""

    queue: Queue
    rows: int
    """The most to lease at once. They must be done well within one lease."""
    work: Callable[[list[Flow]], Sequence[Step]]


Job = Callable[[], Awaitable[Step | None]]
"""One flow's slow work. None means that its lease has passed to another, who will finish it."""


@dataclass(frozen=True)
class SlowWorker:
    """Works on many flows at once, each for as long as it takes. Its leases are renewed meanwhile."""

    queue: Queue
    capacity: Callable[[str], int]
    """The most flows of this line (a tenant, or one of its slow actions) that are worth having in hand."""
    prepare: Callable[[list[Flow], str], Mapping[str, Step | Job]]
    """Given newly leased flows and their owner: DFID -> the next step, or the job that will find it."""
    close: Callable[[], Awaitable[None]]
    drain: Callable[[], None] = lambda: None
    """Called as the process begins to stop. The work in hand then has `finish_within` seconds."""
    finish_within: float = 8


@dataclass(frozen=True)
class Chore:
    every: float
    run: Callable[[], object]
    """It may be a coroutine function. If it returns True there is more to do, and it is run again at once."""
    is_carried: bool = False
    """Flows or people wait for it, so a command does it too when there is no server."""
    only_when_serving: bool = False


@dataclass(frozen=True)
class Service:
    stage: Stage
    handle: Handle
    workers: Sequence[Worker | SlowWorker] = ()
    chores: Sequence[Chore] = ()
    turned_away: Callable[[set[str]], set[str]] | None = None
    linger: float = 0
    feeding: Feeding | None = None


def flows_in(messages: list[Message]) -> list[Flow]:
    return list(latest_copies(message.flow() for message in messages).values())


def on_flows(decide: Callable[[list[Flow]], Sequence[Step]]) -> Handle:
    return lambda messages: Result(decide(flows_in(messages)))

"""What a stage hands to the runner. All of its functions may block: they run on threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    is_ready: Callable[[str], bool] = lambda tenant: True


@dataclass(frozen=True)
class Chore:
    every: float
    run: Callable[[], object]


@dataclass(frozen=True)
class Service:
    stage: Stage
    handle: Handle
    workers: Sequence[Worker] = ()
    chores: Sequence[Chore] = ()
    turned_away: Callable[[set[str]], set[str]] | None = None
    linger: float = 0


def flows_in(messages: list[Message]) -> list[Flow]:
    return list(latest_copies(message.flow() for message in messages).values())


def on_flows(decide: Callable[[list[Flow]], Sequence[Step]]) -> Handle:
    return lambda messages: Result(decide(flows_in(messages)))

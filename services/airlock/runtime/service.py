"""What a stage hands to the runner. All of its functions may block: they run on threads."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from airlock.adapters.bus.base import SourceHooks
from airlock.adapters.store.batch_claims import BatchClaim
from airlock.adapters.store.journal import BatchResult
from airlock.domain.flow import Flow, latest_copies
from airlock.domain.message import Message
from airlock.domain.status import Stage
from airlock.domain.steps import Queue, Step


@dataclass(frozen=True)
class Claiming:
    """A stage needs claims before it can act. The runner makes them durable, and then calls it back."""

    request: BatchClaim
    then: Callable[[list[Flow], list[Step]], "BatchResult | Claiming"]
    """It gets the flows that were claimed, and the next steps of those that could not be."""


@dataclass(frozen=True, kw_only=True)
class PartResult(BatchResult):
    """The steps of a part of a batch. The rest can go on only once these have been committed."""

    rest: Callable[[], BatchResult | Claiming]


Handle = Callable[[list[Message]], BatchResult | Claiming]


@dataclass(frozen=True)
class Worker:
    """Takes flows from the waiting table as they fall due, each tenant's apart."""

    queue: Queue
    rows: int
    """The most to lease at once."""
    work: Callable[[list[Flow]], Sequence[Step]]


FlowTask = Callable[[], Awaitable[Step | None]]
"""One flow's slow work. None means that its lease has passed to another, who will finish it."""


@dataclass(frozen=True)
class ConcurrentWorker:
    """Works on many flows at once, each for as long as it takes. Its leases are renewed meanwhile."""

    queue: Queue
    capacity: Callable[[str], int]
    """The most flows of this line (a tenant, or one of its slow actions) to have in flight."""
    prepare: Callable[[list[Flow], str], Mapping[str, Step | FlowTask]]
    """Takes newly leased flows and their owner. Returns each DFID's next step, or the task that will find it."""
    close: Callable[[], Awaitable[None]]
    drain: Callable[[], None] = lambda: None
    """Called as the process begins to stop. The work in flight then has `finish_within` seconds."""
    finish_within: float = 8


@dataclass(frozen=True)
class Handler:
    """Takes waiting flows as they fall due, and handles them like a batch from the stage's topic."""

    queue: Queue
    rows: int
    handle: Handle


@dataclass(frozen=True, eq=False)
class PeriodicTask:
    every: float
    run: Callable[[], object]
    """It may be a coroutine function. If it returns True there is more to do, and it is run again at once."""
    is_carried: bool = False
    """Whether a command also runs it when there is no server, because flows or people wait for it."""
    only_when_serving: bool = False
    follows_batches: bool = False
    """It is also run after each of its stage's batches."""


@dataclass(frozen=True)
class Service:
    stage: Stage
    handle: Handle
    workers: Sequence[Worker | ConcurrentWorker | Handler] = ()
    tasks: Sequence[PeriodicTask] = ()
    paused_tenants: Callable[[set[str]], set[str]] | None = None
    allowance: Callable[[str, int], int] | None = None
    """How many of so many records a tenant may have now. They are counted against its rate. It may block."""
    linger: Callable[[], float] | None = None
    source_hooks: SourceHooks | None = None
    has_lanes: bool = False
    """It calls tenants' systems, so each tenant's batches run apart. Other stages save work by sharing a batch."""


def flows_in(messages: list[Message]) -> list[Flow]:
    return list(latest_copies(message.flow() for message in messages).values())


def on_flows(decide: Callable[[list[Flow]], Sequence[Step]]) -> Callable[[list[Message]], BatchResult]:
    return lambda messages: BatchResult(decide(flows_in(messages)))

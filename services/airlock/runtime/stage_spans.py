"""Wraps a service, so that each flow gets a span for the stage's work on it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from airlock.adapters import spans
from airlock.adapters.store.journal import BatchResult
from airlock.domain.errors import AirlockError
from airlock.domain.flow import Flow
from airlock.domain.message import Message
from airlock.domain.status import Stage
from airlock.domain.steps import Defer, Done, Forward, Queue, Step, Stop, Wait
from airlock.runtime.service import Claiming, ConcurrentWorker, FlowTask, Handle, Handler, PartResult, Service, Worker

_Result = BatchResult | Claiming


def traced(service: Service) -> Service:
    """Intake makes its own spans, since the API calls it too."""
    if not spans.are_on() or service.stage is Stage.INTAKE:
        return service
    workers = [_worker(service.stage, worker) for worker in service.workers]
    return replace(service, handle=partial(_handle, service.stage, service.handle), workers=workers)


def emit_steps(stage: Stage, began: int, steps: Iterable[Step]) -> None:
    ended = spans.now()
    for step in steps if spans.are_on() else ():
        # Such a flow only moves to the stage's own worker, which makes the span.
        if not (type(step) is Wait and step.queue in (Queue.MODEL, Queue.ACTION)):
            spans.emit(stage, step.flow, began, _outcome(step), ended)


def _outcome(step: Step) -> spans.Attributes:
    match step:
        case Forward(to=to):
            return {"airlock.next": to.value}
        case Wait(queue=queue):
            return {"airlock.waits_in": queue.value}
        case Defer():
            return {"airlock.waits_in": Queue.HELD.value}
        case Done(status=status):
            return {"airlock.status": status.value}
        case Stop(refusal=refusal):
            return {"airlock.status": refusal.reason.status.value, "airlock.reason": refusal.reason.name}


def _handle(stage: Stage, handle: Handle, messages: list[Message]) -> _Result:
    began = spans.now()
    try:
        result = _following(stage, began, partial(handle, messages))
    except Exception as error:
        if len(messages) == 1:  # a larger batch is split and tried again, to find the flow that is the cause
            with suppress(AirlockError):  # it may be no flow at all
                spans.emit(stage, messages[0].flow(), began, _failure(error))
        raise
    ended = spans.now()
    for record in map(Message.record, messages) if stage is Stage.MONITOR else ():
        spans.emit(stage, record, began, {"airlock.status": record.status.value}, ended)
    return result


def _following(stage: Stage, began: int, go_on: Callable[..., _Result], *arguments: object) -> _Result:
    """Follow a batch through its claims and its parts."""
    if isinstance(result := go_on(*arguments), Claiming):
        return replace(result, then=partial(_following, stage, began, result.then))
    emit_steps(stage, began, result.steps)
    return (
        replace(result, rest=partial(_following, stage, began, result.rest)) if type(result) is PartResult else result
    )


def _worker(stage: Stage, worker: Worker | ConcurrentWorker | Handler) -> Worker | ConcurrentWorker | Handler:
    if isinstance(worker, Handler):
        return replace(worker, handle=partial(_handle, stage, worker.handle))
    if isinstance(worker, Worker):
        return replace(worker, work=partial(_work, stage, worker))
    return replace(worker, prepare=partial(_prepare, stage, worker))


def _work(stage: Stage, worker: Worker, flows: list[Flow]) -> list[Step]:
    began = spans.now()
    emit_steps(stage, began, steps := list(worker.work(flows)))
    return steps


def _prepare(stage: Stage, worker: ConcurrentWorker, flows: list[Flow], owner: str) -> Mapping[str, Step | FlowTask]:
    began, by_dfid = spans.now(), {flow.dfid: flow for flow in flows}
    plans = worker.prepare(flows, owner)
    emit_steps(stage, began, (plan for plan in plans.values() if not callable(plan)))
    return {
        dfid: partial(_task, stage, began, by_dfid[dfid], plan) if callable(plan) else plan
        for dfid, plan in plans.items()
    }


async def _task(stage: Stage, began: int, flow: Flow, task: FlowTask) -> Step | None:
    try:
        step = await task()
    except Exception as error:
        spans.emit(stage, flow, began, _failure(error))
        raise
    emit_steps(stage, began, [step] if step else [])
    return step


def _failure(error: Exception) -> spans.Attributes:
    """Only the error's kind, since its message may quote the event."""
    return {"error.type": type(error).__name__}

"""`python` actions. Each call has a thread of its own, which cannot keep the process from stopping."""

import asyncio
import inspect
import json
import pkgutil
import threading
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from airlock.executor.targets.results import NotTaken, Refused, Result, Taken, Unclear, as_result, body_of
from airlock.flow.claim import Target
from airlock.flow.errors import NoEffect, first_line
from airlock.flow.flow import Flow


class Functions:
    def __init__(self) -> None:
        self._running: dict[tuple[str, str], set[str]] = defaultdict(set)
        """A thread cannot be stopped, so one that has timed out still counts."""

    async def call(self, flow: Flow, target: Target) -> Result:
        running = self._running[flow.tenant, target.address]
        if flow.dfid in running:
            return Unclear("an earlier call for it is still running")
        if len(running) >= target.concurrency:
            return NotTaken(f"{len(running)} calls of {target.address} are still running")
        ended: Future[Result] = Future()
        ended.set_running_or_notify_cancel()

        def run() -> None:
            result = _call(target.address, json.loads(body_of(flow)))  # its own copy
            running.discard(flow.dfid)
            ended.set_result(result)

        running.add(flow.dfid)
        threading.Thread(target=run, daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(ended), target.timeout)
        except TimeoutError:
            return Unclear(f"it had not returned after {target.timeout:g} s, and may still be running")


def _call(name: str, decision: dict[str, Any]) -> Result:
    try:
        function = pkgutil.resolve_name(name)
    except BaseException as error:  # importing runs the module, which may do anything
        return NotTaken(f"{name} cannot be imported from the executor's PYTHONPATH ({_described(error)})")
    try:
        with suppress(ValueError):  # some built-in functions do not tell
            inspect.signature(function).bind(decision)
    except TypeError:
        return NotTaken(f"{name} is not a function of one argument")
    try:
        returned = function(decision)
        returned = asyncio.run(returned) if inspect.iscoroutine(returned) else returned
    except NoEffect as error:
        return Refused(first_line(error))
    except BaseException as error:
        return Unclear(f"it raised {_described(error)}")
    with suppress(Exception):
        return Taken("it returned", None if returned is None else as_result(json.loads(msgspec.json.encode(returned))))
    return Taken("it returned something that is not JSON data")


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"

"""`python` actions. Each call has a thread of its own, which cannot keep the process from stopping."""

import asyncio
import inspect
import json
import pkgutil
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from airlock.executor.targets.results import NotTaken, Refused, Result, Taken, Unclear, as_result, body_of
from airlock.flow.claim import Target
from airlock.flow.errors import NoEffect, first_line
from airlock.flow.flow import Flow


async def call(flow: Flow, target: Target) -> Result:
    ended: Future[Result] = Future()
    ended.set_running_or_notify_cancel()
    decision = json.loads(body_of(flow))  # its own copy
    threading.Thread(target=lambda: ended.set_result(_call(target.address, decision)), daemon=True).start()
    try:
        return await asyncio.wait_for(asyncio.wrap_future(ended), target.timeout)
    except TimeoutError:
        return Unclear(f"it had not returned after {target.timeout:g} s")


def _call(name: str, decision: dict[str, Any]) -> Result:
    try:
        function = pkgutil.resolve_name(name)
    except BaseException as error:  # importing runs the module, which may do anything
        return NotTaken(f"{name} cannot be imported ({_described(error)}); is it on the executor's PYTHONPATH?")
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
    with suppress(TypeError, ValueError, RecursionError):
        return Taken("it returned", None if returned is None else as_result(json.loads(msgspec.json.encode(returned))))
    return Taken("it returned something that is not JSON data")


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"

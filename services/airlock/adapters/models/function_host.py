"""The main program of a `python` model's process. It imports the function, and calls it for each batch of events.

It reads and writes one line of JSON at a time, on a socket. It imports little, so that it starts quickly.
"""

import inspect
import math
import pkgutil
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

from airlock.domain.codec import decode, encode
from airlock.domain.errors import first_line
from airlock.domain.numbers import number_of
from airlock.domain.values import MAX_DEPTH, UnsafeValue, guarded

_GRACE_SECONDS = 5
_KEYS = ("action", "params", "confidence", "reason")


def main() -> None:
    name, descriptor = sys.argv[1:]
    with suppress(ConnectionError), socket.socket(fileno=int(descriptor)) as parent:
        parent.set_inheritable(False)
        function = None
        reply: dict[str, object]
        for line in parent.makefile("rb"):
            seconds, events = decode(line)
            # The parent ends this process at the time-out. The alarm does so if the parent has died.
            signal.alarm(math.ceil(seconds) + _GRACE_SECONDS)
            try:
                function = function or _imported(name)
                reply = {"results": [] if events is None else _results(function, events)}
            except _Unusable as unusable:
                reply = {"fault": str(unusable)}
            except BaseException as error:  # the function may do anything, sys.exit() included
                reply = {"fault": f"raised {_place_of(error)}", "quote": first_line(error).replace("\0", "")}
            signal.alarm(0)
            parent.sendall(encode(reply) + b"\n")


class _Unusable(Exception):
    pass


def _imported(name: str) -> Callable[[Any], Any]:
    function: Callable[[Any], Any] = pkgutil.resolve_name(name)
    try:
        with suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(function).bind([])
    except TypeError:
        raise _Unusable("is not a function of one argument") from None
    return function


def _results(function: Callable[[Any], Any], events: list[Any]) -> list[Any]:
    count, returned = len(events), function(events)
    if inspect.iscoroutine(returned):
        import asyncio

        returned = asyncio.run(returned)
    returned = returned.tolist() if hasattr(returned, "tolist") else returned
    returned = list(returned) if inspect.isgenerator(returned) or isinstance(returned, map) else returned
    if not isinstance(returned, list | tuple):
        raise _Unusable(f"returned {type(returned).__name__}, and not a list with one result for each event")
    if len(returned) != count:
        raise _Unusable(f"returned a list of {len(returned)} for a list of {count}")
    return list(map(_result, returned))


def _result(returned: object) -> object:
    """None, the keys of an answer, or a sentence on why it is neither."""
    if not isinstance(returned, Mapping):
        return None if returned is None else f"it is {type(returned).__name__}, and not a dict or None"
    try:
        # Guard before encoding, which would turn NaN into null.
        return {key: guarded(_as_json(returned[key], key), key) for key in _KEYS if key in returned}
    except UnsafeValue as unsafe:
        return str(unsafe)


def _as_json(value: Any, where: str, depth: int = 0) -> Any:
    """Takes the types of numpy and pandas too."""
    if depth > MAX_DEPTH:
        raise UnsafeValue(f"{where} is nested too deeply")
    value = value.tolist() if hasattr(value, "tolist") else value.value if isinstance(value, Enum) else value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {str(key): _as_json(each, where, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each, where, depth + 1) for each in value]
    if isinstance(value, Decimal):
        return number_of(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise UnsafeValue(f"{where} holds a {type(value).__name__}, which is not JSON data")


def _place_of(error: BaseException) -> str:
    """Its type, and the first line of the user's code that led to it."""
    library = (__file__, "<", str(Path(inspect.__file__).parent))
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(library)]
    own = [each for each in frames if each.filename == frames[0].filename]
    return type(error).__name__ + (f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else "")

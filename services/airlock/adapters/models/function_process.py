"""A `python` model runs in a process of its own.

A thread could not be stopped at its time-out, and one that holds the GIL or crashes would stop every tenant.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from airlock.adapters.models import function_host
from airlock.domain.codec import decode, encode
from airlock.domain.flow import Json

SECONDS_TO_IMPORT = 60
_STDERR = 2


class FunctionFailed(Exception):
    """Its text holds no event data. `quote` is the function's own message, which may."""

    def __init__(self, cause: str, quote: str = "") -> None:
        super().__init__(cause)
        self.quote = quote

    @property
    def in_full(self) -> str:
        return f"{self}: {self.quote}" if self.quote else str(self)


class CallFailed(FunctionFailed):
    """The call raised an exception, or did not return one result for each event. The process lives on."""


class FunctionLost(FunctionFailed):
    """The call timed out, or its process died. Any of its events may be the cause."""


class FunctionProcess:
    """It is started when it is first needed, and again after it has ended. Calls block, and must not overlap."""

    def __init__(self, name: str, timeout: float) -> None:
        self._name, self._timeout = name, timeout
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def load(self) -> None:
        """Import the function without calling it. Raises FunctionFailed."""
        if self._running and self._running[0].poll() is None:
            return
        self._stop()
        try:
            self._start()
            self._exchange(None, max(self._timeout, SECONDS_TO_IMPORT))
        except FunctionFailed as failure:
            self._stop()
            raise FunctionFailed(f"it cannot be imported from PYTHONPATH: {failure}", failure.quote) from None

    def call(self, events: list[Json]) -> list[Any]:
        """One result for each event, as `function_host` gives them. Raises FunctionFailed."""
        self.load()
        return self._exchange(events, self._timeout)

    def close(self) -> None:
        """Any thread may call it. A call in progress then fails."""
        self._is_closed = True
        self._stop()

    def _start(self) -> None:
        program = f"from {function_host.__name__} import main; main()"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with self._lock:
            if self._is_closed:
                raise FunctionFailed("the model has been changed or closed")
            ours, theirs = socket.socketpair()
            with theirs:
                try:
                    child = subprocess.Popen(
                        [sys.executable, "-P", "-c", program, self._name, str(theirs.fileno())],
                        stdin=subprocess.DEVNULL,
                        stdout=_STDERR,  # what it prints must not mix with a command's output
                        env=environment,
                        pass_fds=[theirs.fileno()],
                        start_new_session=True,  # so that whatever it starts ends with it
                    )
                except OSError as error:
                    ours.close()
                    raise FunctionFailed(f"no process could be started ({error.strerror})") from None
            self._running = child, ours

    def _exchange(self, events: list[Json] | None, seconds: float) -> list[Any]:
        line = b""
        try:
            if running := self._running:
                running[1].settimeout(seconds)
                running[1].sendall(encode([seconds, events]) + b"\n")
                with running[1].makefile("rb") as replies:
                    line = replies.readline()
        except TimeoutError:
            self._stop()
            raise FunctionLost(f"{self._name} had not returned after {seconds:g} s") from None
        except OSError:
            pass
        if not line.endswith(b"\n"):
            raise FunctionLost(f"the process of {self._name} ended with status {self._stop()}")
        if "fault" in (reply := decode(line)):
            raise CallFailed(f"{self._name} {reply['fault']}", reply.get("quote", ""))
        return list(reply["results"])

    def _stop(self) -> int | None:
        with self._lock:
            running, self._running = self._running, None
        if not running:
            return None
        child, connection = running
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        connection.close()
        return child.wait()

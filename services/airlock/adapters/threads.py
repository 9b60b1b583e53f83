"""Work on a thread of its own. A pool refuses work once the main thread has ended, while a publisher may go on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

_T = TypeVar("_T")


def on_own_thread(name: str, function: Callable[..., _T], /, *arguments: Any, **keywords: Any) -> Future[_T]:
    """The future cannot be cancelled, so several callers may wait for it."""
    ended: Future[_T] = Future()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            ended.set_result(function(*arguments, **keywords))
        except Exception as error:
            ended.set_exception(error)

    try:
        threading.Thread(target=run, name=name, daemon=True).start()
    except RuntimeError:  # from Python 3.12, no thread can start while the interpreter exits
        run()
    return ended

"""Waiting, with a limit."""

import time


def wait_until(predicate, what, seconds=30, every=0.05):
    """Return the first true result of `predicate`, or raise a TimeoutError that names `what`."""
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(every)
    return result

"""Polling with a timeout."""

import inspect
import time
from collections.abc import Callable


def wait_until[T](condition: Callable[[], T], description: str = "", *, timeout: float = 90) -> T:
    """Poll `condition` and return its first true result. Fail after `timeout` seconds.

    The failure message contains `description`, which defaults to the source code of `condition`.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() >= deadline:
            description = description or inspect.getsource(condition).strip()
            raise AssertionError(f"Timed out after {timeout} s waiting for: {description}")
        time.sleep(0.02)
    return result

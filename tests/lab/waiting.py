"""Waiting for a condition, never for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(check: Callable[[], T], what: str, timeout: float = 120, interval: float = 0.5) -> T:
    """Call `check` until it returns something true without failing, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := check():
                return last
        except (AssertionError, OSError) as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}; last: {last}")
        time.sleep(interval)

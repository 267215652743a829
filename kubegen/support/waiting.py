"""Do one thing on many machines at once, and wait for what takes time."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def parallel_map(
    action: Callable[[T], R],
    items: Iterable[T],
    at_once: int = 8,
    interrupt: Callable[[], None] | None = None,
) -> list[R]:
    """Map in threads. By default they are few enough for a jump host's sshd to drop no connection.

    What has begun is waited for. After Ctrl-C, `interrupt` should make that end soon.
    """
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(action, items))
    except KeyboardInterrupt:
        if interrupt:
            interrupt()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def wait(problems: Callable[[], list[str]], timeout: float, *, rounds: int = 1) -> list[str]:
    """Poll until `rounds` rounds in a row have no problem. Return the problems left at the timeout."""
    deadline, quiet = time.monotonic() + timeout, 0
    while True:
        asked = time.monotonic()
        left = problems()
        quiet = 0 if left else quiet + 1
        if quiet == rounds or (left and time.monotonic() >= deadline):
            return left
        time.sleep(max(1, rest_after(time.monotonic() - asked)))


def rest_after(seconds: float) -> float:
    """Return how long to leave alone a machine that answered so slowly, since questions slow it more."""
    return min(4 * seconds - 2, 20)

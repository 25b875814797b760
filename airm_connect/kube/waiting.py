"""The one way to wait."""

import time
from collections.abc import Callable, Iterator


def polls(seconds: float, pause: float = 0.5) -> Iterator[float]:
    """Yield the time that is left: immediately, and again after each pause until it has run out."""
    deadline = time.monotonic() + seconds
    yield seconds
    while time.monotonic() < deadline:
        time.sleep(pause)
        yield max(deadline - time.monotonic(), 0)


def until(condition: Callable[[], object], seconds: float, pause: float = 0.5) -> bool:
    """Wait for a condition, and tell whether it came true in time."""
    return any(condition() for _ in polls(seconds, pause))

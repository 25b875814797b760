"""The one way to wait."""

import time
from collections.abc import Callable, Iterator


def polls(seconds: float, pause: float = 0.5) -> Iterator[float]:
    """Yields the time that is left: once at once, and again after each pause until it has run out."""
    deadline = time.monotonic() + seconds
    yield seconds
    while time.monotonic() < deadline:
        time.sleep(pause)
        yield max(deadline - time.monotonic(), 0)


def until(condition: Callable[[], object], seconds: float, pause: float = 0.5) -> bool:
    """Whether the condition came true in time."""
    return any(condition() for _ in polls(seconds, pause))

"""Work that mostly waits, for the API server or for Helm, done side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def parallel_map(function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = 4) -> list[_Result]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


class lazy(cached_property[_Result]):
    """A `cached_property` without the one lock that, in Python 3.11, would let only one object work at a time."""

    def __init__(self, function: Callable[[Any], _Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()

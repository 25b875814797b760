"""Work that mostly waits, for the API server or for Helm, done side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def parallel_map(function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = 4) -> list[_Result]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))

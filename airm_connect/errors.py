"""Failures that a user can act on. They are shown without a traceback, and never hold a secret."""

from collections.abc import Iterable
from typing import NamedTuple


class ConnectError(Exception):
    """The message says what is wrong and what to do."""


class Unreachable(ConnectError):
    """A cluster gives no answer, or there is no kubeconfig to ask it with."""


class Problem(NamedTuple):
    """What is wrong with one config key, and the fix."""

    key: str
    message: str

    def __str__(self) -> str:
        return f"{self.key}: {self.message}"


class ConfigError(ConnectError):
    """Every problem of a stack's config at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n  - ".join(["The stack's config needs fixing:", *map(str, self.problems)]))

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
    """Every problem of a stack's config, or of a command's flags, at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        only_flags = all(problem.key.startswith("--") or problem.key in ("DIR", "REF") for problem in self.problems)
        heading = "The command's flags need fixing:" if only_flags else "The stack's config needs fixing:"
        super().__init__("\n  - ".join([heading, *map(str, self.problems)]))

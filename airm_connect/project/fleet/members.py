"""Which stacks there are, and whether they can stand side by side."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from airm_connect.config.fields import is_placeholder, reveal
from airm_connect.errors import ConfigError, ConnectError, Problem
from airm_connect.kube.client.api import Api, cluster_uid
from airm_connect.project import stacks
from airm_connect.validation import stackfile


def every(project: Path) -> list[str]:
    """The project's stack files. Pulumi.dev.yaml counts once its broker is no longer the example's."""
    return [name for name in stackfile.names(project) if not _is_example(project, name)]


def _is_example(project: Path, name: str) -> bool:
    host = stackfile.read(project, name).values.get("airm-connect:rabbitmqHost") if name == "dev" else None
    return isinstance(host, str) and is_placeholder(host)


def select(project: Path, patterns: Sequence[str]) -> list[str]:
    """A pattern with a slash is for the organisation too."""
    names = every(project)

    def matches(name: str, pattern: str) -> bool:
        return fnmatch.fnmatchcase(stacks.qualified(project, name) if "/" in pattern else name, pattern)

    if unmatched := [pattern for pattern in patterns if not any(matches(name, pattern) for name in names)]:
        raise ConfigError(
            Problem("--stack", f"{pattern} matches no stack. There are: {', '.join(names) or 'none'}")
            for pattern in unmatched
        )
    return [name for name in names if not patterns or any(matches(name, pattern) for pattern in patterns)]


def require_distinct(project: Path, selected: Sequence[str], parallel: int) -> None:
    """Against every stack, selected or not. One that is not selected and cannot be read holds nothing up."""
    names = every(project)
    with ThreadPoolExecutor(parallel) as pool:
        futures = {name: pool.submit(_identities, project, name) for name in names}
    problems: list[Problem] = []
    holders: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, future in futures.items():
        try:
            for identity in future.result():
                holders[identity].append(name)
        except ConnectError as error:
            found = map(str, error.problems) if isinstance(error, ConfigError) else [str(error)]
            problems += [Problem(name, message) for message in found if name in selected]
    for (what, _), sharing in holders.items():
        if len(sharing) > 1 and set(sharing) & set(selected):
            problems.append(Problem(" and ".join(sharing), f"have the same {what}. Give each stack its own"))
    if problems:
        raise ConfigError(problems)


def _identities(project: Path, name: str) -> list[tuple[str, str]]:
    def found() -> Iterator[tuple[str, str]]:
        config = stacks.config(project, name)
        yield "clusterName, ignoring case", config.cluster_name.lower()
        if config.rabbitmq_username:
            yield "cluster id", reveal(config.rabbitmq_username)
        uid = None
        with suppress(ConnectError):  # A cluster that is down fails its own stack later, and no other.
            uid = cluster_uid(Api.of(config))
        yield (
            "cluster",
            uid or stacks.outputs(project, name).get("clusterUid") or f"{config.kubeconfig} {config.context}",
        )

    return list(found())

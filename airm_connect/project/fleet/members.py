"""Which stacks there are, and whether they can stand side by side."""

import fnmatch
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from airm_connect.config.fields import is_placeholder, reveal
from airm_connect.errors import ConfigError, ConnectError, Problem
from airm_connect.kube.client.api import Api, cluster_uid
from airm_connect.project import git, stacks
from airm_connect.validation import stackfile


def every(project: Path) -> list[str]:
    """List the project's stacks. Pulumi.dev.yaml counts once its broker is no longer the example's."""
    return [name for name in stackfile.names(project) if not _is_example(project, name)]


def _is_example(project: Path, name: str) -> bool:
    with suppress(ConfigError):  # The stack's own run reports a file that cannot be read, and the others go on.
        host = stackfile.read(project, name).values.get("airm-connect:rabbitmqHost") if name == "dev" else None
        return isinstance(host, str) and is_placeholder(host)
    return False


def full_name(project: Path, name: str) -> str:
    """Return the stack's name with its organisation, or without if the stack's file cannot be read."""
    with suppress(ConfigError):
        return stacks.qualified(project, name)
    return name


def has_esc(project: Path, name: str) -> bool:
    with suppress(ConfigError):
        return bool(stackfile.read(project, name).environments)
    return False


def select(project: Path, patterns: Sequence[str], since: str | None = None) -> list[str]:
    """List the stacks that match, or all if no pattern is given. A pattern with a slash covers the organisation too.

    With `since`, list only those that have been touched since that git revision.
    """
    names = every(project)
    matches = {pattern: _matching(project, names, pattern) for pattern in patterns}
    if unmatched := [pattern for pattern in patterns if not matches[pattern]]:
        raise ConfigError(
            Problem("--stack", f"{pattern} matches no stack. There are: {', '.join(names) or 'none'}")
            for pattern in unmatched
        )
    selected = sorted(set[str]().union(*matches.values()), key=names.index) if patterns else names
    return git.touched(project, since, selected) if since else selected


def _matching(project: Path, names: Sequence[str], pattern: str) -> list[str]:
    # The name first, since finding the organisation means reading the stack's file.
    found = [name for name in names if fnmatch.fnmatchcase(name, pattern.rpartition("/")[2])]
    return [name for name in found if "/" not in pattern or fnmatch.fnmatchcase(full_name(project, name), pattern)]


def require_distinct(project: Path, selected: Sequence[str], parallel: int) -> None:
    """Refuse a selected stack that shares its cluster, name or id with any other stack, selected or not.

    A stack that is not selected and cannot be read holds nothing up.
    """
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
    """List what must be the stack's alone, as pairs of a description and a value."""
    config = stacks.config(project, name)
    identities = [("clusterName, ignoring case", config.cluster_name.lower())]
    if config.rabbitmq_username:
        identities.append(("cluster id", reveal(config.rabbitmq_username)))
    uid = None
    with suppress(ConnectError):  # A cluster that is down fails its own stack later, and no other.
        uid = cluster_uid(Api.of(config))
    cluster = uid or stacks.outputs(project, name).get("clusterUid") or f"{config.kubeconfig} {config.context}"
    return [*identities, ("cluster", cluster)]

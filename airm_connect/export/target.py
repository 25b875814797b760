"""The place that an export is delivered from: the command's flags, over what its folder remembers."""

import re
from collections.abc import Iterator, Mapping

from airm_connect.config import fields
from airm_connect.errors import ConfigError, Problem
from airm_connect.export.lock import ExportTarget

_NAMESPACES = {"flux": "flux-system", "argocd": "argocd"}
_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"


def of(flags: Mapping[str, str | None], earlier: ExportTarget | None, default_path: str) -> ExportTarget:
    """Merge the flags, which are named as a target's fields, over the earlier target, and check the result."""
    given = {name: value.strip() for name, value in flags.items() if value and value.strip()}
    if earlier and given.get("tool", earlier.tool) != earlier.tool:
        raise ConfigError([Problem("--format", f"differs from this folder's, {earlier.tool}. Choose another folder")])
    remembered = earlier.model_dump() if earlier else {}
    if given.keys() & {"repo", "source"}:
        remembered |= {"repo": "", "source": ""}
    tool = (remembered | given).get("tool")
    if not tool:
        raise ConfigError([Problem("--format", "is required for a new export. Pass flux or argocd")])
    values = {"path": default_path, "namespace": _NAMESPACES[tool]} | remembered | given
    values["namespace"] = fields.checked("--namespace", fields.Namespace, values["namespace"])
    values["path"] = values["path"].replace("\\", "/").removeprefix("./").strip("/") or "."
    # Flux takes only URLs, and Git hosts show user@host:path.
    values["repo"] = re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", values.get("repo", ""))
    target = ExportTarget.model_validate(values)
    if problems := list(_problems(target)):
        raise ConfigError(problems)
    return target


def _problems(target: ExportTarget) -> Iterator[Problem]:
    if target.tool == "argocd" and target.source:
        yield Problem("--source", "is for Flux. Argo CD finds a repository's login by its URL, so pass --repo")
    elif bool(target.repo) == bool(target.source):
        yield Problem("--repo", "or, for Flux, --source is required, and not both. Pass one of them")
    if re.match(r"https?://[^/]*@|\w+://[^/@]*:[^/]*@|.*[?#]", target.repo):
        yield Problem(
            "--repo",
            "holds a login or a query, which would end up in Git. "
            "Remove it; `airm-connect docs gitops` says where it goes",
        )
    elif target.repo and not re.fullmatch(r"(https?|ssh)://\S+", target.repo):
        yield Problem("--repo", "must be a URL. Start it with https:// or ssh://")
    if target.source and not re.fullmatch(f"({_NAME}/)?{_NAME}", target.source):
        yield Problem("--source", "must name a GitRepository. Write NAME or NAMESPACE/NAME")
    if ".." in target.path.split("/"):
        yield Problem("--path", "must lead from the repository's root to the folder. Remove the ..")

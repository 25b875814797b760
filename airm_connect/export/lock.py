"""What an export's folder remembers: how it is delivered, what was decided, and which files are the export's."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

import yaml
from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic.alias_generators import to_camel

from airm_connect.errors import ConfigError, Problem
from airm_connect.kube import manifests
from airm_connect.parts.kit.record import Record

NAME = "airm-connect-export.lock"
Tool = Literal["flux", "argocd"]


class _LockModel(BaseModel, frozen=True, alias_generator=to_camel, validate_by_name=True):
    pass


class ExportTarget(_LockModel, frozen=True):
    tool: Tool
    path: str
    """The folder's path, from the repository's root."""
    namespace: str
    repo: str = ""
    branch: str = "main"
    source: str = ""
    """An existing GitRepository, in place of `repo`."""
    argocd_project: str = "default"


class Observed(_LockModel, frozen=True):
    """The facts that the objects depend on, beyond the decisions. The defaults are for an empty cluster."""

    kubernetes: str = ""
    apis: tuple[str, ...] = ()
    """The APIs that the charts look for and the cluster serves."""
    theirs: tuple[str, ...] = ()
    """The namespaces and CRDs that are someone else's, and so are left out."""


def _inside(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError
    return path


class ExportLock(_LockModel, frozen=True):
    format: Literal[1]
    stack: str
    target: ExportTarget
    observed: Observed = Observed()
    record: Record = Record()
    files: tuple[Annotated[str, AfterValidator(_inside)], ...] = ()

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Read a folder's lock. Return None for a folder that is empty, or is not there."""
        if not (folder / NAME).is_file():
            if folder.is_dir() and any(entry.name != ".git" for entry in folder.iterdir()):
                raise ConfigError([Problem("DIR", f"{folder} holds files, and no export. Choose an empty folder")])
            return None
        try:
            return cls.model_validate(yaml.safe_load((folder / NAME).read_bytes()))
        except (yaml.YAMLError, ValidationError):
            message = f"{folder / NAME} is damaged, or is from a newer airm-connect. Restore it from Git, or upgrade"
            raise ConfigError([Problem("DIR", message)]) from None

    def text(self) -> str:
        return manifests.dump(self.model_dump(mode="json", by_alias=True, exclude_defaults=True))

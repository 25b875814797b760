"""A mirror's lock file: the digest of each file, and the images that they name."""

import hashlib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from airm_connect.errors import ConfigError, Problem

NAME = "airm-connect.lock"


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class ChartLock(BaseModel):
    format: Literal[1] = 1
    files: dict[str, str]
    images: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError, ValidationError):
            message = f"{path} is missing, or is no lock file that this release can read. Copy it again"
            raise ConfigError([Problem("chartLock", message)]) from None

    def require(self, filename: str, content: bytes) -> None:
        if filename not in self.files:
            message = f"{filename} is not in the lock file. Run `airm-connect mirror` again"
            raise ConfigError([Problem("chartMirror", message)])
        if self.files[filename] != digest(content):
            message = f"{filename} does not match the lock file. Copy it again, as binary, from `airm-connect mirror`"
            raise ConfigError([Problem("chartMirror", message)])

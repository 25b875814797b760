"""The address at which a publisher keeps a chart or a manifest, and the file's name in a mirror."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chart:
    repository: str
    name: str

    def filename(self, version: str) -> str:
        return f"{self.name}-{version}.tgz"


@dataclass(frozen=True)
class Manifest:
    url: str
    name: str

    def filename(self, version: str) -> str:
        return f"{self.name}-{version}.yaml"


Source = Chart | Manifest

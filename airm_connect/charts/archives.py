"""Chart archives, in memory."""

import gzip
import io
import json
import tarfile
from collections.abc import Mapping


def pack(name: str, version: str, description: str, files: Mapping[str, bytes]) -> bytes:
    """Pack files as a chart. The same input gives the same bytes."""
    chart = {"apiVersion": "v2", "name": name, "version": version, "description": description}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in {"Chart.yaml": json.dumps(chart).encode(), **files}.items():
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(archive.getvalue(), mtime=0)


def unpack(archive: bytes) -> dict[str, bytes]:
    """Read every file, by its path inside the top-level chart."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name.partition("/")[2]: file.read() for member in tar if (file := tar.extractfile(member))}


def read(archive: bytes, path: str) -> bytes:
    """Read one file of the top-level chart, and unpack no further. Return no bytes if the chart has no such file."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        file = next((tar.extractfile(member) for member in tar if member.name.partition("/")[2] == path), None)
        return file.read() if file else b""

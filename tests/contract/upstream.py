"""What the real charts hold: from the mirror in AIRM_CHARTS, or else from the data in ../shared/contracts."""

import gzip
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

from airm_connect.charts.sources import Chart
from airm_connect.kube import manifests
from airm_connect.parts.kit.part import Part
from airm_connect.parts.registry import PARTS
from tests.needs import SHARED
from tests.support import REAL_CHARTS, helm_template

CONTRACTS = SHARED / "contracts"
COMMITS = {"330f608": "2.0.0"}
"""The release for which a chart's source stands, where the data is named after a commit."""


def crd_in(folder, name):
    return json.loads(gzip.decompress((folder / "crds" / f"{name}.json.gz").read_bytes()))


def rendered(chart, part):
    values = {"crds": {"enabled": True}} if part.key == "certManager" else {}
    return helm_template(chart, part.name, part.namespace, values, "--include-crds")


@dataclass
class Upstream:
    part: Part
    version: str
    path: Path

    def _read(self, name, name_in_archive=None):
        if self.path.is_dir():
            return (self.path / name).read_bytes() if (self.path / name).exists() else None
        with tarfile.open(self.path) as archive:
            found = [member for member in archive if member.name.partition("/")[2] == (name_in_archive or name)]
            return archive.extractfile(found[0]).read() if found else None

    def values(self):
        [values] = manifests.parse(self._read("values.yaml"))
        for name in ("kmm", "node-feature-discovery"):
            if subchart := self._read(f"values.{name}.yaml", f"charts/{name}/values.yaml"):
                values[name] = manifests.merge(manifests.parse(subchart)[0], values[name])
        return values

    def values_schema(self):
        return json.loads(self._read("values.schema.json") or "{}")

    def names(self):
        if self.path.is_dir():
            return {(obj["kind"], obj["name"]) for obj in map(json.loads, self._read("objects.jsonl").splitlines())}
        return {(obj["kind"], obj["metadata"]["name"]) for obj in rendered(self.path, self.part)}

    def crd(self, name):
        if self.path.is_dir():
            return crd_in(self.path, name)
        return next(obj for obj in rendered(self.path, self.part) if obj["metadata"]["name"] == name)


def charts(*keys):
    """Each version of the parts' charts that is held. A chart of which none is held fails its tests."""
    folder, suffix = (REAL_CHARTS, ".tgz") if REAL_CHARTS else (CONTRACTS, "")
    found = []
    for part in (PARTS[key] for key in keys or PARTS):
        if not isinstance(part.controller, Chart):
            continue
        name = part.controller.name
        held = sorted(folder.glob(f"{name}-[v0-9]*{suffix}")) or [folder / f"{name}-{part.versions[0]}{suffix}"]
        for path in held:
            version = path.name.removeprefix(f"{name}-").removesuffix(suffix)
            found.append(pytest.param(Upstream(part, COMMITS.get(version, version), path), id=path.name))
    return found


def assert_fits(obj, crd):
    """Valid, and with no field that the API server would silently drop."""
    version = next(each for each in crd["spec"]["versions"] if each["name"] == obj["apiVersion"].split("/")[1])
    assert version["served"]
    jsonschema.Draft4Validator(_closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])).validate(
        obj["spec"]
    )


def _closed(schema):
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: _closed(inner) for name, inner in schema["properties"].items()}
        schema.setdefault("additionalProperties", schema.get("x-kubernetes-preserve-unknown-fields", False))
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _closed(schema[key])
    return schema

"""AMD's guide as a shell script: a stack's charts, values and objects through `helm` and `kubectl`, one by one."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import SecretStr

from airm_connect.charts.sources import Chart, Manifest, Source
from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json
from airm_connect.kube.namespaces import namespace_object
from airm_connect.parts.kaiwo import PART as KAIWO
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import installs
from airm_connect.plan.graph import Plan


def script(config: StackConfig, folder: Path) -> str:
    """Return the script, and write the files that it needs to `folder`. Running it again is the repeat by hand."""
    guide = _Guide(Path(str(config.chart_mirror)), folder)
    plan = Plan.of(installs.of(installs.on_empty_cluster(config)), Staging(folder, "by-hand", config))
    in_order = sorted(plan.installs, key=lambda install: EVERY_PART.index(install.part))
    lines = [line for install in in_order for line in guide.steps(install)]
    return "\n".join(["set -euo pipefail", *lines])


class _Guide:
    def __init__(self, mirror: Path, folder: Path) -> None:
        self.mirror, self.folder = mirror, folder

    def steps(self, install: Install) -> Iterator[str]:
        part = install.part
        # A manifest, and a chart's crds/ folder, come with their controller.
        if part.crds and part.crds != part.controller:
            yield self._crds(install, part.crds)
        if install.in_phase(Phase.BEFORE):
            namespaces = [namespace_object(home.namespace, home.pod_security) for home in install.homes]
            yield from self.apply(f"{part.name}-before", [*namespaces, *install.in_phase(Phase.BEFORE)])
        match part.controller:
            case Chart():
                values = self._file(f"{part.name}-values", [install.values])
                yield f"{self._helm(install, part.name, part.controller)} --values {values}"
            case Manifest():
                yield f"kubectl apply --server-side -f {self._source(install, part.controller)}"
                yield f"kubectl wait deployments --all --for condition=Available --namespace {install.namespace}"
        yield from self.apply(f"{part.name}-after", (*install.in_phase(Phase.AFTER), *install.in_phase(Phase.KEPT)))

    def apply(self, name: str, objects: Iterable[Json]) -> Iterator[str]:
        if objects:
            yield f"kubectl apply -f {self._file(name, objects)}"

    def _crds(self, install: Install, source: Source) -> str:
        if isinstance(source, Manifest):
            return f"kubectl apply --server-side -f {self._source(install, source)}"
        if install.part is KAIWO:  # They are too large for a Helm release.
            return f"helm template {self._source(install, source)} | kubectl apply --server-side -f -"
        return self._helm(install, source.name, source)

    def _helm(self, install: Install, release: str, chart: Source) -> str:
        where = f"--namespace {install.namespace} --create-namespace"
        return f"helm upgrade --install {release} {self._source(install, chart)} {where} --wait"

    def _source(self, install: Install, source: Source) -> str:
        return shlex.quote(str(self.mirror / source.filename(install.version)))

    def _file(self, name: str, documents: Iterable[Json]) -> str:
        path = self.folder / f"{name}.yaml"
        path.write_text(manifests.dump_all(manifests.map_secrets(list(documents), SecretStr.get_secret_value)))
        return shlex.quote(str(path))
